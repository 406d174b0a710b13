"""`lsp` at the gate, and with servers that are missing, broken or not to be believed."""

import asyncio

import pytest
from support.language_servers import heard, lsp, mark, scripted, texts
from support.project import play, play_project, put
from support.sandboxes import SECRET, bash, processes_named

from rienda import Agent
from rienda.testing import ScriptedModel, call

HOVER = lsp("hover", "a.toy", 1, "word")
SPAN = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 4}}


def toy(workspace, script, **settings):
    put(workspace, {"a.toy": "word\nBAD old\n"})
    entry = {"command": scripted(workspace, script), "files": {".toy": "toy"}, "settings": {"toy": {"deep": 1}}}
    return {"tools": ["+lsp"], "settings": {"lsp": {"toy": entry}, **settings}}


async def test_what_cannot_be_served_is_named(workspace):
    put(workspace, {"a.py": "", "a.txt": "", "a.toy": "", ".env": SECRET, "wide.py": "a".encode("utf-16")})
    table = {"ty": {"command": ["no-ty"]}, "pyright": {"enabled": False}}
    played = await play(
        workspace,
        *(lsp("diagnostics", name) for name in ("a.py", "a.txt", "b.py", "wide.py", ".env")),
        lsp("hover", "a.py"),
        tools=["+lsp"],
        settings={"lsp": table},
    )
    assert texts(played)[:4] == [
        "No language server for a.py is installed. It takes no-ty.",
        "No language server is known for a.txt. The user can add one under [lsp.NAME].",
        "b.py: No such file or directory.",
        "wide.py is binary or UTF-16.",
    ]
    assert ".env is hidden" in texts(played)[4]
    assert texts(played)[5] == "hover needs line and symbol."


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ({"initialize": "crash"}, "toy ended unexpectedly. Its last words:\nout of cheese"),
        ({"textDocument/hover": "crash"}, "toy ended unexpectedly. Its last words:\nout of cheese"),
        ({"initialize": {"raw": "Content-Length: 99999999999\r\n\r\n"}}, "99,999,999,999 bytes, and the most is 32 MB"),
        ({"initialize": {"result": 7}}, "toy gave an answer that its protocol does not allow"),
    ],
)
async def test_a_broken_server_gives_a_clear_result_and_leaves_nothing(workspace, script, told):
    left = []
    played = await play(
        workspace, HOVER, lambda _: left.extend(processes_named(mark(workspace))) or "Done.", **toy(workspace, script)
    )
    assert told in texts(played)[0]
    assert played.results[-1].error
    assert left == []


@pytest.mark.parametrize("method", [pytest.param("initialize", marks=pytest.mark.exhaustive), "textDocument/hover"])
async def test_a_hanging_server_is_stopped_and_other_jobs_are_not(workspace, method):
    job, left = f"job-of:{workspace}", {}

    def look(_):
        left.update(server=processes_named(mark(workspace)), job=processes_named(job))
        return "Done."

    steps = [lsp("start", "a.toy")] * (method != "initialize")
    steps += [bash(f"nohup bash -c 'sleep 300; :' {job} >/dev/null 2>&1 &")]
    played = await play(
        workspace, *steps, lsp("hover", "a.toy", 1, "word", timeout=0.5), look, **toy(workspace, {method: "hang"})
    )
    assert "[Timed out after 0.5 s, and was stopped.]" in texts(played)[-1]
    assert "toy had not answered" in texts(played)[-1]
    assert left["server"] == []
    assert left["job"]


async def test_esc_ends_the_wait(workspace):
    options = toy(workspace, {"textDocument/hover": "hang"})
    async with Agent(ScriptedModel(HOVER), workspace=workspace, **options) as agent:
        running = asyncio.create_task(agent.run("Look."))
        while not (workspace / "reached").exists():
            await asyncio.sleep(0.01)
        agent.abort()
        assert (await running).status == "aborted"
        assert processes_named(mark(workspace)) == []


async def test_pushed_diagnostics_follow_an_edit_and_a_slow_server_holds_none_up(workspace, monkeypatch):
    def edit(text):
        return call("edit", path="a.toy", old="word", new=f"word\n{text}")

    def then_hurried(_):
        monkeypatch.setattr("rienda.batteries.lsp.feedback.PATIENCE_SECONDS", 0)
        return edit("BAD late")

    monkeypatch.setattr("rienda.batteries.lsp.feedback.PATIENCE_SECONDS", 60)
    asking = lsp("diagnostics", "a.toy")  # it takes its turn after the check
    played = await play(workspace, asking, edit("BAD new"), then_hurried, asking, asking, **toy(workspace, {}))
    assert texts(played)[0] == "a.toy:2:1: error: bad"
    assert texts(played)[1].endswith("\nNew problems, says toy:\na.toy:2:1: error: bad")
    assert texts(played)[2].endswith("[toy is still checking this. You will be told if it finds new problems.]")
    (late,) = [message.text for message in played.of("user") if "earlier edit" in message.text]
    assert late.endswith("Of an earlier edit of a.toy: New problems, says toy:\na.toy:2:1: error: bad")

    monkeypatch.setattr("rienda.batteries.lsp.feedback.PATIENCE_SECONDS", 60)
    monkeypatch.setattr("rienda.batteries.lsp.feedback.HUNG_SECONDS", 0.05)
    played = await play(workspace, HOVER, edit("BAD"), **toy(workspace, {"textDocument/didChange": {"raw": ""}}))
    assert texts(played)[1].endswith("[toy did not check it within 0.05 s, so it was stopped.]")


async def test_a_server_reaches_nothing_through_the_host(workspace, home):
    put(home, {"diary.toy": SECRET})
    put(workspace, {".env": SECRET})
    (workspace / "link.toy").symlink_to(home / "diary.toy")
    own = (workspace / "a.toy").as_uri()
    barred = [path.as_uri() for path in (home / "diary.toy", workspace / ".env", workspace / "link.toy")]
    edit = {"changes": {uri: [{"range": SPAN, "newText": "gone"}] for uri in (own, barred[0])}}
    requests = [
        {"id": "a", "method": "workspace/applyEdit", "params": {"edit": edit}},
        {"id": "b", "method": "window/showDocument", "params": {"uri": own, "external": True}},
        {"id": "c", "method": "workspace/configuration", "params": {"items": [{"section": "toy.deep"}]}},
    ]
    places = [{"uri": uri, "range": SPAN} for uri in (own, *barred, "untitled:a", "file:///%00")]
    script = {"textDocument/references": {"first": requests, "result": places}, "textDocument/rename": {"result": edit}}
    played = await play(
        workspace,
        lsp("references", "a.toy", 1, "word"),
        lsp("rename", "a.toy", 1, "word", new_name="gone"),
        **toy(workspace, script),
    )
    assert texts(played)[0] == "a.toy:1:1: word\n[5 in files that cannot be read here]"
    assert texts(played)[1].startswith("Nothing was renamed: toy would change a file that cannot be read here")
    assert (workspace / "a.toy").read_text().startswith("word")
    assert (home / "diary.toy").read_text() == SECRET
    applied, shown, setting = heard(workspace)
    assert (applied["result"]["applied"], shown["error"]["code"], setting["result"]) == (False, -32601, [1])


@pytest.mark.parametrize(
    "policy", [{"deny": ["bash(* server.py *)"]}, {"ask": ["bash"]}, {"mode": "listed", "allow": ["read(**)"]}]
)
async def test_a_start_is_judged_as_its_command(workspace, policy):
    played = await play(workspace, HOVER, **toy(workspace, {"initialize": "crash"}, policy=policy))
    assert "server.py" in texts(played)[0]
    assert played.result.denied
    assert not (workspace / "reached").exists()


async def test_only_the_start_is_asked_about_and_read_only_holds_the_server_too(workspace):
    script = {"textDocument/hover": {"result": {"contents": "a word"}}, "textDocument/definition": "crash"}
    options = toy(workspace, script, policy={"mode": "ask"})
    played = await play(workspace, HOVER, HOVER, approver=lambda _: True, **options)
    assert texts(played) == ["a word"] * 2
    assert len(played.of("approval_request")) == 1

    def switch(_):
        agent.set_mode("read-only")
        return bash("true")

    steps = HOVER, switch, HOVER, lsp("rename", "a.toy", 1, "word", new_name="b"), lsp("definition", "a.toy", 1, "word")
    async with Agent(model := ScriptedModel(*steps, "Done."), workspace=workspace, **toy(workspace, script)) as agent:
        await agent.run("Look.")
    _, _, hover, rename, writing = (result.text for result in model.requests[-1].results)
    assert hover == "a word"
    assert "this run is read-only" in rename
    assert "toy ended unexpectedly" in writing
    assert not (workspace / "reached").exists()


async def test_a_read_only_child_gets_a_server_that_cannot_write(workspace):
    def setup(api):
        async def look(_):
            async with api.child("looker", read_only=True) as child:
                await child.run("Look.")

        api.add_command("look", look)

    model = ScriptedModel(lsp("start", "a.toy"), "Started.", HOVER, "Done.")
    options = toy(workspace, {"textDocument/hover": "crash"})
    async with Agent(model, workspace=workspace, extensions=[setup], **options) as agent:
        await agent.run("Start it.")
        await agent.extensions.run("look", "")
        assert processes_named(mark(workspace))  # the parent's was not the one that crashed
    assert "toy ended unexpectedly" in model.requests[-1].results[0].text
    assert not (workspace / "reached").exists()


async def test_a_projects_own_entry_needs_trust(workspace):
    entry = f'[lsp.toy]\ncommand = {scripted(workspace, {})!r}\nfiles = {{ ".toy" = "toy" }}\n'
    put(workspace, {"harness.toml": entry, "a.toy": "BAD"})
    ask = lsp("diagnostics", "a.toy")
    assert texts(await play_project(workspace, ask, tools=["+lsp"]))[0].startswith("No language server is known")
    assert texts(await play_project(workspace, ask, tools=["+lsp"], trust=True)) == ["a.toy:1:1: error: bad"]
