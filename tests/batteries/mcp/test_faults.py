"""How servers fail, and what it costs: no more than that server, or that tool."""

import asyncio
import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import mcp_current
from support.mcp_sessions import configure, play, scripted, use
from support.project import wait_until
from support.sandboxes import processes_named

from rienda.batteries.mcp import transports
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


def padding(app, extras, *, as_event):
    """Adds a field to each result that holds one of the keys of `extras`, and may send a JSON body as an event."""

    async def padded(scope, receive, send):
        async def pad(message):
            if headers := dict(message.get("headers", ())):
                headers.pop(b"content-length", None)
                if as_event and headers.get(b"content-type") == b"application/json":
                    headers[b"content-type"] = b"text/event-stream"
                message["headers"] = list(headers.items())
            elif (body := message.get("body", b"")).startswith(b"{") and as_event:
                message["body"] = b"data: %b\n\n" % body
            for extra in (extra for mark, extra in extras.items() if mark in message.get("body", b"")):
                message["body"] = message["body"].replace(b'"result":{', b'"result":{"more":%b,' % extra)
            await send(message)

        await app(scope, receive, pad)

    return padded


@pytest.mark.parametrize("form", ["json", "events", "sse"])
async def test_a_reply_over_http_that_is_too_deep_or_too_long_fails_its_call(home, workspace, monkeypatch, form):
    monkeypatch.setattr(transports, "LONGEST_MESSAGE", 1 << 20)
    extras, server = (
        {b'"1"': b"[" * 100_000 + b"]" * 100_000, b'"2"': b'"%b"' % (b"x" * (2 << 20))},
        mcp_current.build(),
    )
    app = server.sse_app() if form == "sse" else server.streamable_http_app(json_response=True)
    with mcp_current.serving(lambda _: padding(app, extras, as_event=form == "events")) as (url, _):
        configure(home, c={"type": "sse", "url": f"{url}/sse"} if form == "sse" else {"url": f"{url}/mcp"})
        played = await play(workspace, *(use("c__add", a=0, b=b) for b in (1, 2, 3)))
    assert [result.error for result in played.results] == [True, True, False]
    assert "nested more than 200 deep" in played.texts[0]


@pytest.mark.parametrize("form", ["json", "events", "sse"])
async def test_a_malformed_reply_over_http_fails_its_call_at_once(home, workspace, form):
    extras, server = {b'"1"': b'0},"result":7,"rest":{"more":0'}, mcp_current.build()
    app = server.sse_app() if form == "sse" else server.streamable_http_app(json_response=True)
    with mcp_current.serving(lambda _: padding(app, extras, as_event=form == "events")) as (url, _):
        configure(home, c={"type": "sse", "url": f"{url}/sse"} if form == "sse" else {"url": f"{url}/mcp"})
        played = await play(workspace, *(use("c__add", a=0, b=b) for b in (1, 2)))
    assert [result.error for result in played.results] == [True, False]
    assert "the server's reply is malformed" in played.texts[0]


@pytest.mark.parametrize("noise", ["ping", '{"ping": 1}', '{"jsonrpc": "2.0", "method": "notify", "params": 3}'])
def test_noise_is_not_taken_for_a_malformed_reply(noise):
    with pytest.raises(ValueError, match="JSONRPC") as raised:
        transports.jsonrpc_message_adapter.validate_json(noise)
    assert transports.unreadable(raised.value) == ""


def test_half_a_surrogate_pair_leaves_no_call_waiting():
    line = r'{"jsonrpc": "2.0", "id": 1, "result": {"text": "cut \ud83d"}}'
    assert transports._message(line).result == {"text": "cut \ufffd"}
    with pytest.raises(ValueError, match="Invalid JSON") as raised:
        transports.jsonrpc_message_adapter.validate_json(line)
    assert transports.unreadable(raised.value) == "the server's reply is malformed"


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
