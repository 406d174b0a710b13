import asyncio
import base64
import io
import json
import os
import shutil
import subprocess
import sys

import pytest
from support.mcp_sessions import ALLOWED, configure, scripted, use
from support.project import RIENDA, commit, put, wait_until
from support.protocols import editor, editor_process
from support.provider import Call, Say

from rienda.testing import ModelError, Reply, ScriptedModel, call
from rienda.views import feed

ASK = {"policy": {"mode": "ask"}}
BROKEN, FIXED = "# cart\ndef total(a, b):\n    return a - b\n", "# cart\ndef total(a, b):\n    return a + b\n"
FIX = {"path": "cart.py", "edits": [{"old": "a - b", "new": "a + b"}]}
CHECK = "grep -q 'a + b' cart.py"
SLOW = "echo begun; touch begun; sleep 100"


def statuses(home):
    lines = (line for journal in home.glob(".rienda/**/sessions/*.jsonl") for line in journal.read_bytes().splitlines())
    return [entry["status"] for entry in map(json.loads, lines) if entry["type"] == "run_end"]


async def test_the_sdks_client_drives_a_fix_with_an_approval_and_a_cancel(workspace, provider, home):
    commit(workspace, {"cart.py": BROKEN})
    path, reading = str(workspace / "cart.py"), Say("Looking.", [Call("read", {"path": "cart.py", "offset": 2})])
    provider.play(reading, Call("edit", FIX), "Fixed.", Call("bash", {"command": SLOW}))
    async with editor_process(workspace, "--approval", "ask", "--check", CHECK) as zed:
        zed.answers = ["once"] * 5
        session = await zed.new()
        assert await zed.say(session, "Fix the total.") == "end_turn"
        assert (workspace / "cart.py").read_text() == FIXED
        (read, edit, *_, check), (asked, options) = zed.calls(), zed.asked[0]
        assert (read["kind"], read["status"], read["locations"]) == ("read", "completed", [{"path": path, "line": 2}])
        assert (asked.tool_call_id, asked.title) == (edit["toolCallId"], "edit cart.py")
        assert (asked.content[0].old_text, asked.content[0].new_text) == ("    return a - b\n", "    return a + b\n")
        assert [option.kind for option in options] == ["allow_once", "allow_always", "reject_once"]
        assert edit["content"] == [{"type": "diff", "path": path, "oldText": BROKEN, "newText": FIXED}]
        assert (edit["kind"], edit["locations"]) == ("edit", [{"path": path, "line": 3}])
        assert (check["kind"], check["status"]) == ("execute", "completed")
        assert zed.text().startswith("Looking.Fixed.")
        assert "verified\n  modified cart.py +1 -1" in zed.text()
        assert zed.of("usage_update")[-1]["size"] == 128_000
        menu = (await zed.until(lambda: zed.of("config_option_update")))[-1]["configOptions"][1]
        assert "anthropic/scripted" in [option["value"] for option in menu["options"]]
        await zed.agent.set_config_option(session_id=session, config_id="model", value="anthropic/scripted")
        chosen = await zed.agent.set_config_option(session_id=session, config_id="thinking", value="low")
        assert [option.current_value for option in chosen.config_options] == ["ask", "anthropic/scripted", "low"]

        turn = asyncio.create_task(zed.say(session, "Now run it."))
        await zed.until(
            lambda: zed.calls()[-1]["status"] == "in_progress" and "begun" in str(zed.calls()[-1].get("content"))
        )
        await zed.agent.cancel(session_id=session)
        assert await turn == "cancelled"
        assert zed.calls()[-1]["status"] == "failed"
    assert statuses(home) == ["verified", "aborted"]


async def test_only_an_offered_yes_allows_and_a_dismissed_dialog_stops_the_turn(workspace):
    writes = [call("write", path=name, content="x") for name in "abcd"]
    model = ScriptedModel(*writes[:3], "Done.", writes[3], "Never.")
    async with editor(workspace, model, settings=ASK) as zed:
        zed.answers = ["decline", "made-up", "always", None]
        session = await zed.new()
        assert await zed.say(session, "Go.") == "end_turn"
        assert await zed.say(session, "Again.") == "cancelled"
        assert [shown["status"] for shown in zed.calls()] == ["failed", "failed", "completed", "failed"]
    assert (zed.asked[0][0].content[0].old_text, zed.asked[0][0].content[0].new_text) == ("", "x\n")
    assert sorted(os.listdir(workspace)) == [".git", "c"]
    assert model.steps == ["Never."]


async def test_a_loaded_session_shows_what_the_live_one_did(workspace):
    from acp import RequestError

    commit(workspace, {"cart.py": BROKEN})
    steps = Reply("Looking.", [call("read", path="cart.py"), call("nothing")]), call("edit", **FIX), "Fixed."
    async with editor(workspace, ScriptedModel(*steps)) as live:
        await live.say(session := await live.new(), "Fix it.")
    async with editor(workspace, model := ScriptedModel("Yes.")) as zed:
        (listed,) = (await zed.agent.list_sessions(cwd=zed.folder)).sessions
        assert (listed.session_id, listed.title) == (session, "Fix it.")
        for wrong in (session[:6], "../x.jsonl"):
            with pytest.raises(RequestError, match="not found"):
                await zed.agent.load_session(cwd=zed.folder, session_id=wrong, mcp_servers=[])
        await zed.agent.load_session(cwd=zed.folder, session_id=session, mcp_servers=[])
        assert (zed.calls(), zed.text()) == (live.calls(), live.text())
        assert [update["content"]["text"] for update in zed.of("user_message_chunk")] == ["Fix it."]
        await zed.agent.close_session(session_id=session)
        zed.updates.clear()
        await zed.agent.resume_session(cwd=zed.folder, session_id=session)
        await zed.say(session, "Sure?")
        assert (zed.calls(), zed.text()) == ([], "Yes.")
    assert model.requests[0].messages[0].text == "Fix it."


async def test_sessions_run_side_by_side_each_in_its_own_folder(workspace, home):
    (other := home / "other").mkdir()
    entered = asyncio.Event()

    async def stall(_):
        entered.set()
        await asyncio.Future()

    async with editor(workspace, ScriptedModel(stall, call("write", path="b", content=""), "Written.")) as zed:
        first, second = await zed.new(), await zed.new(other)
        stalled = asyncio.create_task(zed.say(first, "Wait."))
        await entered.wait()
        assert await zed.say(second, "Write.") == "end_turn"
        await zed.agent.cancel(session_id=first)
        assert await stalled == "cancelled"
        assert (zed.text(first), zed.text(second)[:8]) == ("", "Written.")
        known = [message.get("result", {}).get("sessionId") == first for message in zed.messages].index(True)
        assert first not in str(zed.messages[:known])
    assert (other / "b").exists()


async def test_images_embedded_files_links_and_slash_commands_reach_the_model(workspace):
    from PIL import Image

    Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    put(workspace, {".env": "KEY=hidden"})
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png.getvalue()).decode()}
    unsaved = {"type": "resource", "resource": {"uri": "file:///my%20shop/a.py#L1:2", "text": "/unsaved"}}
    link = {"type": "resource_link", "name": ".env", "uri": (workspace / ".env").as_uri()}

    def greeter(api):
        api.add_command("greet", lambda name: f"Greet {name}", "greet someone")
        api.add_command("note", api.notify)

    model = ScriptedModel("One.", "Two.")
    async with editor(workspace, model, extensions=[greeter]) as zed:
        await zed.say(session := await zed.new(), "Compare", unsaved, " with ", link, ".", image)
        await zed.say(session, "/greet ", unsaved)
        assert await zed.say(session, "/note ``` ![x](y)") == "end_turn"
        assert zed.text().endswith("Two.````\n``` ![x](y)\n````\n")
        offered = zed.of("available_commands_update")[0]["availableCommands"]
        assert {"greet", "compact"} <= {command["name"] for command in offered}
    first, _, second = model.requests[-1].messages
    attached = '<file path="/my shop/a.py#L1:2">\n/unsaved\n</file>\n\n'
    assert first.text == f"{attached}Compare @/my shop/a.py#L1:2 with @{workspace}/.env."
    assert (len(first.images), second.text) == (1, f"{attached}Greet @/my shop/a.py#L1:2")


@pytest.mark.parametrize("forms", [True, False])
async def test_questions_reach_an_editor_with_or_without_forms(workspace, forms):
    def interview(api):
        async def ask(_):
            return f"{await api.ask('Colour?', ['red', 'blue'])} {await api.ask('Name?')}"

        api.add_command("interview", ask)

    model = ScriptedModel("Noted.")
    async with editor(workspace, model, {"elicitation": {"form": {}}} if forms else {}, extensions=[interview]) as zed:
        zed.answers = ["blue", "Ana"] if forms else ["option-2"]
        session = await zed.new()
        assert await zed.say(session, "/interview") == "end_turn"
        if not forms:
            assert "Name?" in zed.text()
            assert [shown["status"] for shown in zed.calls()] == ["completed"]
            await zed.say(session, "Ana")
        assert zed.text().endswith("Noted.")
    assert model.requests[0].messages[0].text == "blue Ana"


async def test_modes_plan_mode_and_the_plan_panel(workspace):
    from acp import RequestError

    def planner(api):
        items = [{"id": 1, "text": "Test", "status": "in_progress"}]
        api.add_command("list", lambda _: api.record("todo", {"version": 1, "items": items}))
        api.add_command("odd", lambda _: api.record("todo", ["of another extension"]))

    model = ScriptedModel(call("write", path="a", content=""), "# Plan\n1. Write a\n   - with care\n2. Test it")
    async with editor(workspace, model, settings=ASK, extensions=[planner]) as zed:
        opened = await zed.agent.new_session(cwd=zed.folder, mcp_servers=[])
        session, modes = opened.session_id, [mode.id for mode in opened.modes.available_modes]
        assert (opened.modes.current_mode_id, modes) == ("ask", ["ask", "listed", "read-only", "plan"])
        with pytest.raises(RequestError, match="cannot be 'auto'"):
            await zed.agent.set_session_mode(session_id=session, mode_id="auto")
        await zed.agent.set_session_mode(session_id=session, mode_id="plan")
        zed.answers = ["decline"]
        await zed.say(session, "Plan it.")
        assert [entry["content"] for entry in zed.of("plan")[-1]["entries"]] == ["Write a", "Test it"]
        chosen = await zed.agent.set_config_option(session_id=session, config_id="mode", value="read-only")
        assert chosen.config_options[0].current_value == "read-only"
        assert [update["currentModeId"] for update in zed.of("current_mode_update")] == ["plan", "read-only"]
        await zed.say(session, "/list")
        await zed.say(session, "/odd")
        assert zed.of("plan")[-1]["entries"] == [{"content": "Test", "status": "in_progress", "priority": "medium"}]
    assert not (workspace / "a").exists()


async def test_an_approved_plan_shows_the_mode_that_it_is_carried_out_in_and_no_command_is_a_task(workspace):
    from acp import RequestError

    async with editor(workspace, model := ScriptedModel("# Plan\n1. Rest", "Done.")) as zed:
        zed.answers = ["option-2"]
        await zed.say(session := await zed.new(), "/plan it")
        assert [update["currentModeId"] for update in zed.of("current_mode_update")] == ["plan", "auto"]
        with pytest.raises(RequestError, match="no command /undo here"):
            await zed.say(session, "/undo")
    assert len(model.requests) == 2


async def test_a_session_that_starts_in_plan_mode_still_says_that_the_project_is_not_trusted(workspace):
    put(workspace, {"harness.toml": '[policy]\nallow = ["bash(git push *)"]\n'})
    async with editor(workspace, ScriptedModel(), plan=True) as zed:
        assert (await zed.agent.new_session(cwd=zed.folder, mcp_servers=[])).modes.current_mode_id == "plan"
        await zed.until(lambda: "rienda trust" in zed.text())


async def test_the_editors_servers_join_the_configured_ones_and_are_taken_literally(workspace, home):
    from acp import schema

    configure(home, same=scripted("crash"), own=scripted())
    log = schema.EnvVariable(name="LOG", value=str(home / "${UNSET}.log"))
    model = ScriptedModel(use("same__echo", text="editor"), use("own__echo", text="file"), "Done.")
    async with editor(workspace, model, settings=ALLOWED) as zed:
        await zed.say(await zed.new(servers=[schema.McpServerStdio(name="same", env=[log], **scripted())]), "Go.")
        assert zed.text() == "Done."
    assert [(result.error, result.text) for result in model.requests[-1].results] == [
        (False, "echo editor"),
        (False, "echo file"),
    ]
    assert (home / "${UNSET}.log").exists()


async def test_the_editors_http_server_gets_its_headers_and_pydantic_is_as_it_was(workspace):
    import pydantic
    from support import mcp_current

    from rienda.views.acp.server import schema

    def noting(_):
        app = mcp_current.build().streamable_http_app()

        async def note(scope, receive, send):
            keys.add(dict(scope.get("headers", ())).get(b"x-key"))
            await app(scope, receive, send)

        return note

    keys, model = set(), ScriptedModel(use("far__add", a=2, b=3), "Done.")
    with mcp_current.serving(noting) as (url, _):
        headers = [schema.HttpHeader(name="X-Key", value="${literal}")]
        far = schema.HttpMcpServer(type="http", name="far", url=f"{url}/mcp", headers=headers)
        async with editor(workspace, model, settings=ALLOWED) as zed:
            await zed.say(await zed.new(servers=[far]), "Go.")
    assert "5" in model.requests[-1].results[-1].text
    assert keys - {None} == {b"${literal}"}
    holders = {name: vars(module).get("ConfigDict") for name, module in [*sys.modules.items()] if module}
    overruled = {name.split(".")[0] for name, held in holders.items() if getattr(held, "__name__", "") == "<lambda>"}
    assert overruled <= {"acp"}
    assert pydantic.ConfigDict is pydantic.config.ConfigDict


async def test_a_review_shows_its_progress_its_approval_and_its_answer(workspace):
    commit(workspace, {"cart.py": BROKEN})
    put(workspace, {"cart.py": FIXED})
    model = ScriptedModel(call("bash", command="cat cart.py"), "It is right.")
    async with editor(workspace, model, settings={"policy": {"ask": ["bash(cat *)"]}}) as zed:
        zed.answers = ["once"]
        assert await zed.say(await zed.new(), "/review") == "end_turn"
    (reviewer,) = (shown for shown in zed.calls() if shown["title"] == "task reviewer")
    assert (reviewer["status"], len(zed.asked)) == ("completed", 1)
    assert "bash cat cart.py" in reviewer["content"][0]["content"]["text"]
    assert zed.text().endswith("It is right.")


async def test_failures_name_their_cause_and_the_connection_goes_on(workspace):
    from acp import RequestError

    model = ScriptedModel(ModelError("no credit"), call("read", path=7, offset=-1), call("read"), "Fine.")
    async with editor(workspace, model, settings={"limits": {"turns": 2}}) as zed:
        zed.writer.write(b"not json\n[]\n")
        session = await zed.new()
        assert [message["error"]["code"] for message in zed.messages if "error" in message] == [-32700, -32600]
        for attempt, cause in (
            (zed.new("relative"), "absolute"),
            (zed.new(workspace / "missing"), "missing"),
            (zed.say("unknown", "Go."), "not found"),
            (zed.say(session, " "), "empty"),
            (zed.say(session, {"type": "audio", "data": "", "mimeType": "audio/wav"}), "not audio"),
            (zed.say(session, "/compact"), "compact|summar"),
            (zed.say(session, "Go."), "no credit"),
        ):
            with pytest.raises(RequestError, match=cause):
                await attempt
        assert await zed.say(session, "Go.") == "max_turn_requests"
        assert await zed.say(session, "Go.") == "end_turn"


async def test_an_editor_that_leaves_aborts_the_run_and_still_gets_its_responses(workspace, home):
    async with editor(workspace, ScriptedModel(call("write", path="a", content="")), settings=ASK) as zed:

        async def leave():
            zed.writer.close()
            await asyncio.Future()

        zed.answers = [leave]
        assert await zed.say(await zed.new(), "Go.") == "cancelled"
    assert statuses(home) == ["aborted"]
    assert not (workspace / "a").exists()


async def test_an_editor_that_falls_behind_still_gets_every_word_once(workspace, monkeypatch):
    monkeypatch.setattr(feed, "MOST_UNREAD", 1_000)
    pieces = [f"{number} " * 500 for number in range(200)]

    class Streaming(ScriptedModel):
        async def respond(self, request, draft):
            show, draft.on_text = draft.on_text, lambda _: [show(piece) for piece in pieces]
            await super().respond(request, draft)

    async with editor(workspace, Streaming("".join(pieces))) as zed:
        await zed.say(await zed.new(), "Talk.")
        assert zed.text() == "".join(pieces)
        assert 1 < len(zed.of("agent_message_chunk")) < len(pieces)


@pytest.mark.exhaustive
@pytest.mark.skipif(not shutil.which("acpx"), reason="needs acpx on PATH: npm install --global acpx")
def test_acpx_drives_a_fix_with_an_approval_and_a_cancel(workspace, provider, home):
    commit(workspace, {"cart.py": BROKEN})
    provider.play(Call("read", {"path": "cart.py"}), Call("edit", FIX), "Fixed.", Call("bash", {"command": SLOW}))
    command = [
        "acpx",
        "--agent",
        f"{RIENDA} --mode acp --approval ask",
        "--approve-all",
        "--format",
        "json",
        "--ttl",
        "20",
    ]

    def acpx(*arguments):
        return subprocess.run(
            [*command, *arguments], cwd=workspace, input="", capture_output=True, text=True, check=True
        )

    acpx("sessions", "new")
    try:
        fixed = acpx("prompt", "Fix the total.").stdout
        assert (workspace / "cart.py").read_text() == FIXED
        assert "session/request_permission" in fixed
        assert "end_turn" in fixed
        with subprocess.Popen([*command, "prompt", "Run it."], cwd=workspace, stdout=subprocess.PIPE) as slow:
            wait_until((workspace / "begun").exists, 60)
            acpx("cancel")
            assert b"cancelled" in slow.stdout.read()
    finally:
        acpx("sessions", "close")
    assert statuses(home) == ["unverified", "aborted"]
