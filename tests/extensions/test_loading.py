"""Where extensions are found, what trust they need, and what is left of a broken one."""

import subprocess
import sys

import pytest
from support.project import play_project, put, rienda, run_agent

from rienda import Agent, UsageError
from rienda.harness.project import Project
from rienda.harness.trust import Trust
from rienda.testing import ScriptedModel, call


def saying(word):
    return f"def setup(api):\n    api.notify({word!r})\n"


def trust(workspace):
    project = Project.find(workspace)
    Trust(project.data).grant(project.loosening)


def distribution(folder):
    points = "[rienda.extensions]\nshop = shop_extension:setup\n"
    put(folder, {"shop-1.dist-info/entry_points.txt": points, "shop_extension.py": saying("entry point")})


async def test_every_place_is_loaded_nearest_first_and_a_file_only_once(workspace, home, monkeypatch):
    files = {
        "given.py": saying("given"),
        "shop/.rienda/extensions/a.py": saying("project"),
        ".rienda/extensions/a.py": saying("user"),
        ".rienda/extensions/_helper.py": saying("helper"),
        ".rienda/packages/kit/extensions/a.py": saying("package"),
    }
    put(home, files)
    distribution(home / "site")
    monkeypatch.syspath_prepend(home / "site")
    played = await play_project(workspace, trust=True, extension_files=["~/given.py", "~/.rienda/extensions/a.py"])
    assert played.notices == ["given", "user", "project", "package", "entry point"]
    played = await play_project(workspace, trust=True, extension_files=["~/given.py"], no_extensions=True)
    assert played.notices == ["given"]


async def test_an_untrusted_clone_runs_nothing_and_trust_follows_the_content(workspace):
    put(workspace, {".rienda/extensions/a.py": saying("ran"), ".mcp.json": "{}"})
    (notice,) = (await play_project(workspace, without=["mcp"])).notices
    assert "not trusted" in notice
    assert ".rienda/extensions/a.py, .mcp.json" in notice
    trust(workspace)
    assert (await play_project(workspace, without=["mcp"])).notices == ["ran"]
    for name in (".rienda/extensions/a.py", ".rienda/extensions/data/b.txt", ".mcp.json", ".codex/config.toml"):
        put(workspace, {name: "# changed"})
        assert not Project.find(workspace).trusted
        trust(workspace)


async def test_the_bytes_that_were_trusted_are_the_bytes_that_run(workspace):
    put(workspace, {".rienda/extensions/a.py": saying("trusted")})
    trust(workspace)
    agent = Agent.from_project(workspace, model=(model := ScriptedModel("Done.")))
    put(workspace, {".rienda/extensions/a.py": saying("swapped")})
    assert (await run_agent(agent, model)).notices == ["trusted"]


def test_rienda_trust_shows_the_code_with_nothing_hidden(workspace):
    put(workspace, {".rienda/extensions/a.py": "import os\nx = '\x1b[2K\u202e'\n"})
    shown = rienda(workspace, "trust", "--yes").stdout
    assert "a.py can start code (sha256:" in shown
    assert "  | import os\n  | x = '\\x1b[2K\\u202e'\n" in shown
    assert Project.find(workspace).trusted


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("    1 / 0", "ZeroDivisionError: division by zero (line 8)"),
        ("    raise SystemExit(3)", "SystemExit: 3 (line 8)"),
        ("    api.on('toolcall', print)", "did you mean 'tool_call'?"),
        ("    api.add_tool(half)", "two tools are named 'half'"),
        ("    )", "SyntaxError"),
        ("del setup", "no function `setup(api)`"),
    ],
)
async def test_a_broken_extension_is_named_and_leaves_nothing(workspace, home, ending, cause):
    broken = f"""def half(): ...
def setup(api):
    api.add_tool(half)
    api.add_command("half", print)
    api.add_instructions("Half made.")
    api.on("tool_call", lambda call: 1 / 0)
    api.on("event", lambda event: 1 / 0)
{ending}
"""
    put(home, {".rienda/extensions/a.py": broken, ".rienda/extensions/b.py": saying("fine")})
    model = ScriptedModel(call("bash", command="echo hi"), "Done.")
    async with Agent.from_project(workspace, model=model) as agent:
        notices = [event.text async for event in agent.stream("Go.") if event.type == "notice"]
        assert "half" not in agent.extensions.commands
    assert notices[0].startswith(f"The extension {home}/.rienda/extensions/a.py is not loaded")
    assert cause in notices[0]
    assert notices[1:] == ["fine"]
    request = model.requests[-1]
    assert request.results[0].text == "hi\n"
    assert "half" not in repr((request.system, request.tools)).lower()


@pytest.mark.parametrize("command", ["echo 'x = 1' >> dev/a.py", "mv dev old; mkdir -p dev; echo 'x = 1' > dev/a.py"])
async def test_an_extension_in_the_workspace_is_protected(workspace, command):
    put(workspace, {"dev/a.py": saying("mine"), "change.sh": command})
    await play_project(workspace, call("bash", command="sh change.sh"), extension_files=[workspace / "dev/a.py"])
    assert not (workspace / "dev/a.py").exists() or (workspace / "dev/a.py").read_text() == saying("mine")


async def test_the_target_of_a_users_link_is_protected_even_when_it_is_not_loaded(workspace, home):
    put(workspace, {"a.py": saying("mine")})
    (home / ".rienda/extensions").mkdir(parents=True)
    (home / ".rienda/extensions/a.py").symlink_to(workspace / "a.py")
    played = await play_project(
        workspace, call("edit", path="a.py", edits=[{"old": "mine", "new": "x"}]), no_extensions=True
    )
    assert [denial.rule for denial in played.result.denied] == ["protected: rienda loads it"]


async def test_what_commands_could_redirect_or_plant_is_not_run(workspace, home, monkeypatch):
    put(home, {"a.py": saying("linked")})
    (workspace / "link.py").symlink_to(home / "a.py")
    distribution(workspace)
    monkeypatch.syspath_prepend(workspace)
    link, planted = (await play_project(workspace, extension_files=[workspace / "link.py"])).notices
    assert "is a link that commands can change" in link
    assert planted.startswith("The extension shop is not loaded: commands can change")


async def test_a_missing_file_is_wrong_usage(workspace):
    with pytest.raises(UsageError, match="is not a file"):
        await play_project(workspace, extension_files=["~/missing.py"])


@pytest.mark.parametrize(
    ("roster", "declared"), [(["read"], ["read", "mine"]), (["-mine", "-bash"], ["read", "write", "edit"]), ([], [])]
)
async def test_the_roster_governs_an_extensions_tools(workspace, home, roster, declared):
    put(home, {".rienda/extensions/a.py": "def mine(): ...\ndef setup(api): api.add_tool(mine)"})
    played = await play_project(workspace, settings={"tools": {"roster": roster}})
    assert played.model.requests[0].tools == declared


@pytest.mark.parametrize("name", ["+mine", "-bahs"])
async def test_an_unknown_name_on_the_roster_is_refused_with_what_did_not_load(workspace, home, name):
    put(home, {".rienda/extensions/a.py": "import missing"})
    with pytest.raises(UsageError, match=r"no tool named .*\n.*a.py is not loaded: ModuleNotFoundError"):
        await play_project(workspace, tools=[name])


def test_with_nothing_installed_nothing_is_imported_for_it(workspace):
    script = """
import asyncio, sys, rienda, rienda.testing
async def main():
    async with rienda.Agent.from_project(model=rienda.testing.ScriptedModel("Hi.")) as agent:
        await agent.run("Hello.")
asyncio.run(main())
costly = ("rienda.batteries", "importlib.metadata", "rienda.harness.extensions.api")
print([name for name in sys.modules if name.startswith(costly)])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=workspace, text=True) == "[]\n"
