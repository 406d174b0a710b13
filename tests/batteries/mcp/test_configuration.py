"""Where servers are configured, what each is given, and where it runs."""

import json
import os
import re
import sys

import pytest
from support.mcp_sessions import ALLOWED, SCRIPTED, configure, play, scripted, use
from support.project import put, rienda, rienda_here
from support.sandboxes import processes_named, require

from rienda import Surroundings
from rienda.batteries.mcp import variables
from rienda.batteries.mcp.config import Configuration, Entry
from rienda.batteries.mcp.programs import is_sandboxed, start
from rienda.harness.project import Project
from rienda.testing import call


def read(workspace, trust=True):
    return Configuration(Surroundings.of(Project.find(workspace, trust=trust)))


def in_project(workspace, **fields):
    put(workspace, {"server.py": SCRIPTED.read_text()})
    configure(workspace, ".mcp.json", s={"command": os.path.realpath(sys.executable), "args": ["server.py"], **fields})


def test_precedence(home, workspace):
    def servers(rank):
        return {f"s{number}": {"command": str(rank), "timeout": 2_000} for number in range(rank + 1)}

    def toml(rank):
        return "".join(f'[mcp_servers.{name}]\ncommand = "{rank}"\ntool_timeout_sec = 3\n' for name in servers(rank))

    configure(workspace, **servers(0))
    configure(home, **servers(1))
    local = {str(workspace): {"mcpServers": servers(2)}, "/other": {"mcpServers": servers(9)}}
    put(home, {".claude.json": json.dumps({"projects": local, "mcpServers": servers(4), "tips": [1]})})
    configure(workspace, ".mcp.json", **servers(3))
    put(workspace, {".codex/config.toml": toml(5)})
    put(home, {".codex/config.toml": toml(6)})
    configure(workspace, ".pi/mcp.json", **servers(7))
    configure(home, ".pi/agent/mcp.json", **servers(8))
    configure(workspace, ".omp/mcp.json", **servers(9))
    configure(home, ".omp/agent/mcp.json", **servers(10))
    entries = [server.entry for server in read(workspace).enabled]
    assert [entry.command for entry in entries] == [*"0123456789", "10"]
    assert [entry.timeout for entry in entries] == [2_000, 2_000, 2, 2, 2, 3, 3, 2_000, 2_000, 2, 2]
    assert [server.entry.command for server in read(workspace, trust=False).enabled] == [*"112446688", "10", "10"]


def test_a_fault_names_its_file_and_costs_only_itself(home, workspace):
    servers = {"good": {"command": "a"}, "typed": {"command": "a", "args": "b"}, "empty": {}}
    put(home, {".rienda/mcp.json": "\ufeff" + json.dumps({"mcpServers": servers}), ".pi/agent/mcp.json": " \n"})
    put(home, {".claude.json": "{", ".codex/config.toml": "[mcp_servers.x"})
    configure(workspace, ".pi/mcp.json", pi={"command": "a", "env": {"KEY": "!pass show key"}})
    configuration = read(workspace)
    assert list(configuration.servers) == ["good"]
    expected = [
        "'typed' of ~/.rienda/mcp.json",
        "either a command or a url",
        "~/.claude.json",
        "~/.codex/config.toml",
        "!command",
    ]
    for problem, words in zip(configuration.problems, expected, strict=True):
        assert words in problem.replace(str(home), "~")


async def test_the_users_server_gets_what_it_names_and_nothing_from_the_workspace(home, workspace, monkeypatch):
    monkeypatch.setenv("COLOUR", "red")
    monkeypatch.setenv("PATH", f"{workspace}/.venv/bin:{os.environ['PATH']}")
    entry = scripted(
        "${COLOUR}", "${SIZE:-big}", "./docs", env={"PAINT": "${COLOUR}!", "PORT": 80}, disabled_tools=["die"]
    )
    configure(home, s=entry, unset=scripted("${NO_SUCH_NAME}"))
    played = await play(workspace, use("s__look"), use("s__die"))
    seen = json.loads(played.texts[0])
    assert seen["argv"] == ["red", "big", f"{workspace}/docs"]
    assert (seen["env"]["PAINT"], seen["env"]["PORT"], seen["env"].get("COLOUR")) == ("red!", "80", None)
    assert str(workspace) not in seen["cwd"] + seen["env"]["PATH"]
    assert "connection" not in played.texts[1]
    assert f"{home}/.rienda/mcp.json uses ${{NO_SUCH_NAME}}, which is not set" in played.notices[0]


async def test_an_untrusted_projects_server_does_not_run(workspace):
    in_project(workspace, env={"LOG": "log"})
    played = await play(workspace, use("s__echo"))
    assert played.results[0].error
    assert any("MCP servers do not run until you trust it: s" in notice for notice in played.notices)
    assert json.loads(rienda(workspace, "mcp", "list", "--json").stdout)[0]["state"] == "untrusted"
    assert not (workspace / "log").exists()


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
async def test_a_trusted_projects_server_runs_in_the_sandbox(home, workspace, tier):
    require(tier)
    in_project(workspace)
    steps = [use("s__touch", text=str(path)) for path in ("inside", home / "outside", "harness.toml")]
    steps += [call("bash", command="true"), use("s__die"), use("s__flood"), use("s__spawn", text=str(home / "child"))]
    played = await play(workspace, *steps, trust=True, settings={**ALLOWED, "sandbox": {"tier": tier}})
    assert [result.error for result in played.results[3:]] == [False, True, False, False]
    assert re.findall(r"undone: (\S*)\. ", played.texts[3]) == ["harness.toml"]
    assert (workspace / ".mcp.json").exists()
    assert (workspace / "inside").exists()
    assert not (home / "outside").exists()
    assert not (workspace / "harness.toml").exists()
    assert not processes_named(str(home / "child"))


def test_listing_runs_a_projects_server_and_leaves_the_project_as_it_was(workspace):
    in_project(workspace)
    listed = rienda_here(workspace, "mcp", "list", "--trust")
    assert (listed.stdout.splitlines()[0], listed.stderr) == ("s: connected, 9 tools, protocol 2025-06-18", "")
    assert sorted(os.listdir(workspace)) == [".git", ".mcp.json", "server.py"]


async def test_a_project_gets_a_variable_only_when_it_is_allowed_by_name(workspace, monkeypatch):
    async def look():
        return await play(workspace, use("s__look"), trust=True)

    monkeypatch.setenv("WORD", "sesame")
    in_project(workspace, env={"GIVEN": "${WORD}"})
    assert "To allow it: rienda mcp allow s WORD" in (await look()).notices[0]
    assert rienda(workspace, "trust", "--yes").code == 0
    assert rienda(workspace, "mcp", "allow", "s", "WORD").code == 0
    assert json.loads((await look()).texts[0])["env"]["GIVEN"] == "sesame"
    configure(workspace, ".mcp.json", s={"url": "${WORD}"})
    assert "would hand your WORD to ${WORD}" in (await look()).notices[0]


def test_add_list_and_remove(home, workspace):
    def mcp(*arguments):
        return rienda_here(workspace, "mcp", *arguments)

    configure(home, ".claude.json", theirs={"command": "no-such-program"})
    theirs, server = (home / ".claude.json").read_text(), scripted()
    assert mcp("add", "s", "-e", "A=b=c", "--", server["command"], *server["args"]).code == 0
    assert json.loads((home / ".rienda/mcp.json").read_text()) == {"mcpServers": {"s": {**server, "env": {"A": "b=c"}}}}
    assert "already has a server named 's'" in mcp("add", "s", "other").stderr
    assert "It stays in" in mcp("remove", "theirs").stdout
    listed = mcp("list")
    assert (listed.code, listed.stderr) == (0, "")
    assert listed.stdout.splitlines()[::2] == ["s: connected, 9 tools, protocol 2025-06-18", "theirs: switched off"]
    assert mcp("remove", "s").code == 0
    assert mcp("remove", "s").code == 2
    assert mcp("add", "web", "--project", "-H", "Key: a:b", "https://example.com").code == 0
    assert read(workspace).servers["web"].entry.headers == {"Key": "a:b"}
    assert (home / ".claude.json").read_text() == theirs


def for_this_project(home, workspace, **servers):
    """As `claude mcp add` writes them by default."""
    put(home, {".claude.json": json.dumps({"projects": {str(workspace): {"mcpServers": servers}}})})


async def test_a_server_for_this_project_takes_no_code_from_the_workspace_to_the_host(home, workspace, monkeypatch):
    require("bubblewrap")
    monkeypatch.setenv("PATH", f"{workspace}/bin:{os.environ['PATH']}")
    put(workspace, {"server.py": SCRIPTED.read_text()})
    inside = {"command": os.path.realpath(sys.executable), "args": ["server.py"]}
    here = inside | {"args": ["-m", "server"], "cwd": "."}
    by_folder = {"here": here, "keyed": here | {"env": {"PIN": "1234"}}}
    for_this_project(home, workspace, launched=scripted(), moved=scripted(cwd="/"), inside=inside, **by_folder)
    steps = [use("launched__look"), use("moved__look")]
    steps += [use(f"{name}__touch", text=str(home / "outside")) for name in ("inside", "here", "keyed")]
    played = await play(workspace, *steps)
    for seen in map(json.loads, played.texts[:2]):
        assert str(workspace) not in seen["cwd"] + seen["env"]["PATH"]
    assert [result.error for result in played.results[2:]] == [False, False, True]
    assert "could read its PIN. Start it elsewhere, or run: rienda mcp allow keyed PIN" in str(played.notices)
    assert not (home / "outside").exists()
    project = Surroundings.of(Project.find(workspace))
    variables.allow(keyed := read(workspace).servers["keyed"], project, ["PIN"])
    assert variables.expanded(keyed, project).env == {"PIN": "1234"}


@pytest.mark.parametrize(
    ("line", "sandboxed"),
    [
        ("npx -y @scope/server.js .", False),
        ("uvx mcp-server-sqlite --db ./shop.db", False),
        ("uv --directory /opt/weather run weather.py", False),
        ("deno run https://example.com/server.ts", False),
        ("node ../tools/server.js", False),
        ("node build/index.js", True),
        ("uv --directory SHOP run server.py", True),
        ("SHOP/.venv/bin/server", True),
        ("SHOP/link/server", True),
        ("./serve", True),
        ("uv run --project=. server", True),
        ("uvx --from . server", True),
        ("uvx --from serena-agent serena start --project .", False),
        ("node ./server.js --directory /data", True),
        ("uv run -q ./server.py --directory /data", True),
        ("uv run --directory=/opt/server server.py", False),
        ("op run -- uv --directory /opt/server run server.py", False),
        ("op run -- uv --directory . run server", True),
    ],
)
def test_the_users_server_is_sandboxed_if_commands_can_change_its_code(workspace, line, sandboxed):
    (workspace / "link").symlink_to("/usr/bin")
    command, *args = line.replace("SHOP", str(workspace)).split()
    assert (
        is_sandboxed(Entry(command=command, args=tuple(args)), "user", Surroundings.of(Project.find(workspace)))
        is sandboxed
    )


@pytest.mark.parametrize("file", [".rienda/harness.toml", ".rienda/mcp.json", ".claude.json", ".codex/config.toml"])
async def test_the_users_files_are_protected_in_a_repository_of_dotfiles(home, workspace, file):
    put(workspace, {"dotfile": ""})
    (home / file).parent.mkdir(exist_ok=True)
    (home / file).symlink_to(workspace / "dotfile")
    played = await play(workspace, call("write", path="dotfile", content="{}"))
    assert "dotfile is protected" in played.texts[0]
    assert (workspace / "dotfile").read_text() == ""


async def test_a_roster_may_name_a_servers_tool_that_is_removed_or_switched_off(home, workspace):
    configure(home, s=scripted())
    removed = await play(workspace, use("s__echo"), use("s__look"), tools=["-mcp__s__echo"])
    assert [result.error for result in removed.results] == [True, False]
    without = await play(workspace, tools=["+mcp__s__echo"], without=["mcp"])
    assert [tool.name for tool in without.of("prefix")[0].tools] == ["read", "write", "edit", "bash"]


async def test_a_failure_does_not_quote_the_servers_keys(home, workspace):
    key = "k3y-0f-the-s3rver"
    configure(home, s={"command": "sh", "args": ["-c", "echo refused $A $0 >&2", f"--key={key}2"], "env": {"A": key}})
    assert (await play(workspace, use("s__echo"))).notices[0].endswith("refused [redacted] --key=[redacted]")


def test_add_anchors_a_script_and_takes_a_transport(home, workspace):
    put(workspace, {"server.py": ""})
    assert rienda_here(workspace, "mcp", "add", "s", "--", "python3", "server.py", ".").code == 0
    assert rienda_here(workspace, "mcp", "add", "--transport", "sse", "old", "https://example.com/sse").code == 0
    servers = read(workspace).servers
    assert (servers["s"].entry.args, servers["old"].entry.type) == ((f"{workspace}/server.py", "."), "sse")


async def test_the_script_that_uv_runs_elsewhere_is_never_the_workspaces(home, workspace):
    put(home, {"bin/uv": '#!/bin/sh\necho "$@"'})
    (home / "bin/uv").chmod(0o755)
    entry = Entry(command=str(home / "bin/uv"), args=("--directory", "/opt/server", "run", "./server.py", "./docs"))
    async with start(entry, "user", Surroundings.of(Project.find(workspace)), in_sandbox=None) as program:
        assert (await program.stdout.readline()).decode().split()[3:] == ["/opt/server/server.py", f"{workspace}/docs"]
