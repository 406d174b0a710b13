"""Real servers, over each transport and in both eras of the protocol."""

import asyncio
import fcntl
import importlib
import json
import os
import shutil
import stat
import subprocess
import sys

import pytest
from platformdirs import user_cache_path
from support.mcp_sessions import configure, play, scripted, use
from support.project import commit, put, rienda, rienda_here
from support.provider import Call

from rienda import Agent
from rienda.testing import ScriptedModel

# As they are before a test gets a home folder of its own.
INSTALLED, ENVIRONMENT = user_cache_path("rienda-tests") / "mcp-servers-1", dict(os.environ)


@pytest.fixture
def mcp_current():
    """Importing the SDK takes a second, which only the worker that runs these tests should spend."""
    return importlib.import_module("support.mcp_current")


def installed(name, *commands):
    """Installs once, apart from the project's own dependencies. Another worker or run waits for it."""
    (folder := INSTALLED / name).mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        wanted, done = json.dumps([os.path.realpath(sys.executable), commands[-1][-2:]]), folder / "done"
        if not done.exists() or done.read_text() != wanted:
            for command in commands:
                subprocess.run(command, cwd=folder, env=ENVIRONMENT, check=True)
            done.write_text(wanted)
    return folder


@pytest.mark.exhaustive
async def test_the_git_and_time_servers(home, workspace):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    packages = ["--compile-bytecode", "mcp-server-git==2026.10.19", "mcp-server-time==2026.10.19"]
    make = [*uv, "venv", "--clear", "--no-project", "--python", sys.executable, "venv"]
    programs = installed("python", make, [*uv, "pip", "install", "--python", "venv", *packages]) / "venv/bin"
    commit(workspace, {"cart.py": ""})
    git = {"command": f"{programs}/mcp-server-git", "args": ["--repository", "."]}
    configure(home, git=git, time={"command": f"{programs}/mcp-server-time"})
    played = await play(
        workspace,
        use("git__git_log", repo_path=str(workspace)),
        use("time__convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"),
        use("time__get_current_time", timezone="Nowhere"),
    )
    assert "Add files" in played.texts[0]
    assert "T21:00:00+09:00" in played.texts[1]
    assert [result.error for result in played.results] == [False, False, True]


@pytest.mark.skipif(not shutil.which("npm"), reason="it needs Node")
async def test_the_everything_server(home, workspace):
    npm = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", "."]
    folder = installed("node", [*npm, "@modelcontextprotocol/server-everything@2026.8.31"])
    configure(home, e={"command": f"{folder}/node_modules/.bin/mcp-server-everything"})
    played = await play(
        workspace,
        use("e__get-sum", a=2, b=3),
        use("e__get-tiny-image"),
        use("e__list_resources"),
        lambda seen: use("e__read_resource", uri=seen.results[-1].text.split()[0]),
    )
    assert not any(result.error for result in played.results)
    assert "5" in played.texts[0]
    assert len(played.results[1].images) == 1
    assert "Everything" in played.texts[3]


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
async def test_the_current_protocol_with_images_and_resources(home, workspace, mcp_current, transport):
    server = mcp_current.build()
    with mcp_current.serving(lambda _: server.sse_app() if transport == "sse" else server.streamable_http_app()) as (
        url,
        _,
    ):
        entries = {"stdio": {"command": sys.executable, "args": [mcp_current.__file__]}, "http": {"url": f"{url}/mcp"}}
        configure(home, c=entries.get(transport, {"type": "sse", "url": f"{url}/sse"}))
        steps = (
            use("c__add", a=2, b=3),
            use("c__draw"),
            use("c__list_resources"),
            use("c__read_resource", uri="notes://today"),
        )
        played = await play(workspace, *steps, use("c__add", a="two", b=3))
    assert played.texts[:4] == [
        "5",
        "[image: PNG image, 3000x30, shown at 2000x20]",
        "notes://today  What to do",
        "Buy milk.",
    ]
    assert len(played.results[1].images) == 1
    assert played.results[4].error


async def test_a_change_of_tools_is_followed_in_both_eras(home, workspace, mcp_current):
    apis = []

    async def once_both_have_grown(_):
        while not {"mcp__old__grown", "mcp__new__grown"} <= {tool.name for tool in await apis[0].undeclared()}:
            await asyncio.sleep(0.01)
        return use("new__grown")

    with mcp_current.serving(lambda _: mcp_current.build().streamable_http_app()) as (url, _):
        configure(home, old=scripted(), new={"url": f"{url}/mcp"})
        played = await play(
            workspace, use("old__grow"), use("new__grow"), once_both_have_grown, extensions=[apis.append]
        )
    assert played.texts[2] == "new"
    assert len(played.of("prefix")) == 1


def test_oauth_signs_in_once_refreshes_and_signs_out(home, workspace, monkeypatch, mcp_current):
    put(home, {"browser": f"#!{sys.executable}\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])"})
    (home / "browser").chmod(0o755)
    monkeypatch.setenv("BROWSER", str(home / "browser"))
    with mcp_current.serving(lambda url: mcp_current.Issuer(mcp_current.build().streamable_http_app(), url)) as (
        url,
        issuer,
    ):
        configure(home, c={"url": f"{url}/mcp"})
        assert "rienda mcp login c" in asyncio.run(play(workspace, use("c__add", a=1, b=1))).notices[0]
        assert rienda_here(workspace, "mcp", "login", "c").stdout == "Signed in to c.\n"
        assert issuer.grants[0]["resource"] == f"{url}/mcp"
        (stored,) = [path for path in home.rglob("*") if path.is_file() and b"token-1" in path.read_bytes()]
        assert stat.S_IMODE(stored.stat().st_mode) == 0o600
        issuer.valid.clear()
        (row,) = json.loads(rienda_here(workspace, "mcp", "list", "--json").stdout)
        assert row["status"] == "connected, 5 tools, protocol 2026-07-28"
        assert [grant["grant_type"] for grant in issuer.grants] == ["authorization_code", "refresh_token"]
        assert rienda_here(workspace, "mcp", "logout", "c").code == 0
        assert "rienda mcp login c" in asyncio.run(play(workspace, use("c__add", a=1, b=1))).texts[0]


async def test_a_header_carries_a_token_and_no_error_shows_one(home, workspace, monkeypatch, closed_port, mcp_current):
    monkeypatch.setenv("WORD", "sesame")
    with mcp_current.serving(lambda url: mcp_current.Issuer(mcp_current.build().streamable_http_app(), url)) as (
        url,
        issuer,
    ):
        issuer.valid.add("sesame")
        put(home, {".codex/config.toml": f'[mcp_servers.c]\nurl = "{url}/mcp"\nbearer_token_env_var = "WORD"'})
        configure(
            home,
            down={"url": f"http://127.0.0.1:{closed_port}/${{WORD}}"},
            lost={"type": "sse", "url": f"{url}/${{WORD}}"},
        )
        played = await play(workspace, use("c__add", a=1, b=1))
    assert played.texts == ["2"]
    assert len(played.notices) == 2
    assert "sesame" not in str(played.notices)


async def test_a_tool_asks_whatever_its_annotations_claim(home, workspace):
    configure(home, s=scripted())
    played = await play(workspace, use("s__harmless"), use("s__echo"), settings={"policy": {"allow": ["mcp__s__echo"]}})
    assert [result.error for result in played.results] == [True, False]
    assert played.result.status == "blocked"


async def test_the_status_command_reconnects(home, workspace):
    configure(home, s=scripted())
    async with Agent.from_project(workspace, model=ScriptedModel()) as agent:
        agent.subscribe((events := []).append)
        await agent.extensions.run("mcp", "s")
    assert [event.text for event in events if event.type == "notice"] == ["s: connected, 9 tools, protocol 2025-06-18"]


WATCH = """
import sys, threading

def setup(api):
    def audit(event, arguments):
        if event == "import" and arguments[0].partition(".")[0] == "mcp":
            print("SDK", threading.current_thread() is threading.main_thread(), bool(sent), file=sys.stderr)

    sent = []
    api.on("ready", lambda: sent.append(True))
    sys.addaudithook(audit)
"""


async def test_a_promoted_tool_comes_from_the_cache_and_the_sdk_loads_later_and_aside(home, workspace, provider):
    def imports(*flags):
        done = rienda(workspace, "-p", "Go.", "-e", str(home / "watch.py"), *flags)
        assert done.code == 0, done.stderr
        return {line for line in done.stderr.splitlines() if line.startswith("SDK")}

    put(home, {"watch.py": WATCH, ".claude.json": "{}"})
    put(home, {".rienda/harness.toml": (home / ".rienda/harness.toml").read_text() + '[policy]\nallow = ["mcp__*"]'})
    provider.play("Done.")
    assert imports() == set()
    configure(home, s=scripted(), stuck=scripted("hang", startup_timeout=1_000))
    assert "mcp__s__echo" in (await play(workspace, tools=["+mcp__s__echo"])).model.requests[0].tools
    provider.play(Call("mcp__s__echo", {"text": "hi"}), "Done.")
    assert imports("--tools", "+mcp__s__echo") == {"SDK False True"}
    assert provider.requests[-1].body["messages"][-1]["content"] == "echo hi"


async def test_media_is_not_repeated_as_text_by_structured_content(mcp_current):
    from mcp import types

    from rienda.batteries.mcp.content import of_result

    sound = types.AudioContent(data="QUJD", mime_type="audio/wav")
    result = types.CallToolResult(content=[sound], structured_content={"seconds": 2, "content": [{"data": "QUJD"}]})
    assert (await of_result(result)).text.splitlines()[1] == '{"seconds":2,"content":[{"data":"[as above]"}]}'
