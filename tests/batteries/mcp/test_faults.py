"""How servers fail, and what it costs: no more than that server, or that tool."""

import asyncio
import re

import msgspec
from hypothesis import given
from hypothesis import strategies as st
from support.mcp_sessions import configure, play, scripted, use
from support.project import wait_until
from support.sandboxes import processes_named

from rienda.batteries.mcp.catalogue import prefix, public_name
from rienda.testing import call


async def test_a_faulty_tool_is_dropped_alone_and_odd_names_are_mapped(home, workspace):
    configure(home, s=scripted("odd"))
    kept = ["x" * 100, "x" * 101, "a.b", "a_b", "ok"]
    played = await play(workspace, *(call("toolbox", call=public_name("s", name), arguments={}) for name in kept))
    assert [text.strip() for text in played.texts] == kept
    dropped = re.findall(r"left out: (\w+), because", "\n".join(played.notices))
    assert sorted(dropped) == ["a_b", "bare", "remote", "text"]


names = st.text("ab_.-é ", max_size=5) | st.text("a_", min_size=30, max_size=70)


@given(names, names, names, names)
def test_names_are_valid_and_never_collide(server, tool, other_server, other_tool):
    assert re.fullmatch(r"mcp__[A-Za-z0-9_-]{1,59}", name := public_name(server, tool))
    assert (name == public_name(other_server, other_tool)) == ((server, tool) == (other_server, other_tool))
    assert name.startswith(prefix(other_server)) == (server == other_server)


async def test_a_server_that_hangs_or_crashes_at_the_start_is_named_and_the_others_work(home, workspace, tmp_path):
    mark = str(tmp_path / "hanging")
    broken = {"stuck": scripted("hang", mark, startup_timeout=0.3), "bad": scripted("crash")}
    configure(home, good=scripted(), absent={"command": "no-such-program"}, **broken)
    played = await play(workspace, use("good__echo", text="hi"))
    assert played.texts == ["echo hi"]
    notices = "\n".join(played.notices)
    assert "stuck did not connect: it did not answer in 0.3 s" in notices
    assert re.search("bad did not connect: .*the token is missing", notices)
    assert "absent did not connect: no-such-program: No such file" in notices
    assert not processes_named(mark)


async def test_a_run_ends_while_a_server_still_hangs(home, workspace, tmp_path):
    log = tmp_path / "log"
    configure(home, stuck=scripted("hang", str(log), env={"LOG": str(log)}, startup_timeout=1_000))

    async def once_it_runs(_):
        await asyncio.to_thread(wait_until, log.exists)
        return call("bash", command="echo usable")

    played = await play(workspace, once_it_runs)
    assert played.texts[0].strip() == "usable"
    assert not processes_named(str(log))


async def test_a_call_is_not_replayed_after_a_death_or_a_timeout(home, workspace, tmp_path):
    log = tmp_path / "log"
    configure(home, s=scripted(env={"LOG": str(log)}), slow=scripted(env={"LOG": f"{log}2"}, timeout=0.5))
    played = await play(workspace, use("s__die"), use("s__echo", text="again"), use("slow__stall"), use("slow__echo"))
    assert [result.error for result in played.results] == [True, False, True, False]
    assert "may have had its effect" in played.texts[0]
    assert [line for line in log.read_text().split() if "/" not in line] == ["started", "die", "started", "echo"]
    assert (tmp_path / "log2").read_text().split()[-3:] == ["stall", "notifications/cancelled", "echo"]


async def test_what_a_server_started_ends_with_the_session(home, workspace, tmp_path):
    """The launcher exits at once and leaves the server behind, whose own child ignores SIGTERM."""
    mark, server = str(tmp_path / "child"), scripted()
    configure(
        home, s={"command": "sh", "args": ["-c", 'exec 3<&0; "$@" <&3 &', "sh", server["command"], *server["args"]]}
    )
    alive = []
    await play(workspace, use("s__spawn", text=mark), lambda _: alive.extend(processes_named(mark)) or "Done.")
    assert alive
    wait_until(lambda: not processes_named(mark))


async def test_a_flood_is_drained_and_capped(home, workspace):
    configure(home, s=scripted())
    played = await play(workspace, use("s__flood"), use("s__echo", text="still here"))
    assert played.texts[0].startswith("start xxx")
    assert len(played.texts[0]) < 25_000
    assert played.texts[1] == "echo still here"


async def test_two_hundred_tools_over_pages_cost_the_prefix_under_a_kilobyte(home, workspace):
    def size(played):
        (declared,) = played.of("prefix")
        return len(declared.system.encode()) + len(msgspec.json.encode(declared.tools))

    without = await play(workspace)
    configure(home, s=scripted("many"), **{f"server-{n}": {"url": "${UNSET}"} for n in range(50)})
    played = await play(workspace, use("s__tool_199"), call("toolbox", describe="mcp__s__tool_30"))
    assert played.texts[0].strip() == "tool_199"
    assert "Any text at all." in played.texts[1]
    assert 0 < size(played) - size(without) <= 1_000
