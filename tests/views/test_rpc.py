import asyncio
import base64
import io
import json
import os
import signal
import subprocess
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.project import put, rienda, start_rienda
from support.protocols import hold_to_schema, rpc
from support.provider import Call, Fail, Hold

from rienda import UsageError
from rienda.testing import ModelError, ScriptedModel, call
from rienda.views import feed, inlet
from rienda.views.rpc.requests import RpcCommand

ASK = {"policy": {"mode": "ask"}}


def picture():
    from PIL import Image

    Image.new("RGB", (4, 4)).save(data := io.BytesIO(), "PNG")
    return base64.b64encode(data.getvalue()).decode()


def said(request):
    return [message.text for message in request.messages if message.type == "user" and message.source == "person"]


async def test_a_client_approves_declines_and_answers_and_all_traffic_fits_the_schema(workspace):
    def asker(api):
        api.add_command("pick", lambda _: api.ask("Which?", ["red", "blue"]), "pick a colour")

    model = ScriptedModel(
        call("write", path="a.txt", content="one\n"), call("bash", command="touch b.txt"), "Done.", "Blue it is."
    )
    async with rpc(workspace, model, settings=ASK, extensions=[asker]) as client:
        image = {"type": "image", "data": picture(), "mimeType": "image/png"}
        assert await client.ask("prompt", message="Go.", images=[image]) == {"disposition": "started"}
        first = await client.until("approval_request")
        state = await client.ask("get_state")
        assert (state["busy"], state["mode"], state["waiting"]) == (True, "ask", [first])
        for refused in ({"type": "prompt", "message": "More."}, {"type": "new_session"}, {"type": "compact"}):
            assert not (await client.respond(**refused))["success"]
        await client.ask("approve", request=first["id"], allowed=True)
        second = await client.until("approval_request")
        assert "not waiting" in (await client.respond("approve", request=first["id"], allowed=False))["error"]
        await client.ask("approve", request=second["id"], allowed=False, note="Not that.")
        assert (await client.until("run_end"))["changed"] == ["a.txt"]
        await client.until("agent_settled")
        assert "+one" in (await client.ask("get_diff"))["diff"]
        assert {"name": "pick", "description": "pick a colour"} in (await client.ask("get_commands"))["commands"]
        assert await client.ask("prompt", message="/pick") == {"disposition": "handled"}
        await client.ask("answer", request=(await client.until("question"))["id"], answer="blue")
        await client.until("agent_settled")
    assert not (workspace / "b.txt").exists()
    assert "Not that." in model.requests[2].results[-1].text
    assert model.requests[0].messages[0].images
    assert said(model.requests[-1]) == ["Go.", "blue"]
    validator, diff = (
        hold_to_schema(client.seen, "Output"),
        {"type": "response", "command": "get_diff", "success": True},
    )
    assert not any(map(validator.is_valid, [{"type": "run_end"}, diff | {"data": {"diff": 1}}]))


async def test_steering_follow_ups_and_abort(workspace):
    entered, release = asyncio.Queue(), asyncio.Queue()

    async def slowly(_):
        entered.put_nowait(None)
        return await release.get()

    model = ScriptedModel(slowly, "Steered.", "Followed.", slowly, slowly)
    async with rpc(workspace, model) as client:
        assert await client.ask("steer", message="Go.") == {"disposition": "started"}
        await entered.get()
        await client.ask("follow_up", message="Never.")
        assert await client.ask("clear_queue") == {"unsent": ["Never."]}
        assert await client.ask("prompt", message="Later.", streamingBehavior="followUp") == {"disposition": "queued"}
        await client.ask("steer", message="Now.")
        release.put_nowait("First.")
        await client.until("agent_settled")
        assert said(model.requests[2]) == ["Go.", "Now.", "Later."]

        await client.ask("prompt", message="Again.")
        await entered.get()
        await client.ask("follow_up", message="Queued.")
        assert await client.ask("abort") == {"unsent": ["Queued."]}
        assert (await client.until("run_end"))["status"] == "aborted"
        await client.until("agent_settled")

        await client.ask("prompt", message="Once more.")
        await entered.get()
        await client.ask("follow_up", message="Kept.")
        release.put_nowait(ModelError("no credit"))
        assert (await client.until("agent_settled"))["unsent"] == ["Kept."]


async def test_a_bad_line_gets_an_error_and_the_session_goes_on(workspace, monkeypatch):
    monkeypatch.setattr(inlet, "LONGEST_LINE", 1 << 20)
    cases = [
        (b"hello", "parse", None, "not JSON"),
        (b'{"type":"prompt","message":"\xff"}', "parse", None, "UTF-8"),
        (b"[" * 100_000, "parse", None, "nested more than 100"),
        (b"[1]", "parse", None, "JSON object"),
        (b'{"id":"x"}', "parse", "x", 'needs a "type"'),
        (b'{"id":7,"type":"promt"}', "promt", 7, "did you mean 'prompt'"),
        (b'{"id":8,"type":"prompt"}', "prompt", 8, "`message`"),
        (b'{"type":"prompt","message":"a","mesage":1}', "prompt", None, "unknown field `mesage`"),
        (b'{"type":"prompt","message":" "}', "prompt", None, "empty"),
        (b'{"type":"prompt","message":"a","images":[{"data":"YQ=="}]}', "prompt", None, "image"),
        (b'{"type":"fork","entryId":"nope"}', "fork", None, "nope"),
        (b'{"type":"switch_session","sessionPath":"nope"}', "switch_session", None, "no session"),
        (b'{"type":"set_mode","mode":"auto"}', "set_mode", None, "cannot be 'auto'"),
        (b"x" * (3 << 20), "parse", None, "over 1 MB"),
    ]
    model = ScriptedModel("a\u2028b")
    async with rpc(workspace, model, settings=ASK) as client:
        for line, command, number, cause in cases:
            client.writer.write(line + b"\n\n")
            response = await client.until("response")
            assert (response["command"], response.get("id"), response["success"]) == (command, number, False)
            assert cause in response["error"]
        client.writer.write('\ufeff{"type":"prompt","message":"one\u2028two\x85 \\ud83d"}\r\n'.encode())
        assert (await client.until("run_end"))["text"] == "a\u2028b"
    assert said(model.requests[0]) == ["one\u2028two\x85 \ufffd"]


@settings(max_examples=40)
@given(st.lists(st.binary(max_size=30).map(lambda data: data.replace(b"\n", b""))), st.integers(1, 40))
def test_lines_are_the_same_however_the_input_is_cut(lines, size):
    async def read():
        reading, writing = os.pipe()
        source, data, found = inlet.Inlet(reading), b"\n".join(lines), []

        async def write():
            for at in range(0, len(data), size):
                os.write(writing, data[at : at + size])
                await asyncio.sleep(0)
            os.close(writing)

        writer = asyncio.create_task(write())
        while line := await source.line():
            found.append(line)
        await writer
        os.close(reading)
        return found

    assert asyncio.run(read()) == [kept for line in lines if (kept := line.removeprefix(b"\xef\xbb\xbf").strip())]


async def test_the_tree_rewind_fork_and_sessions(workspace):
    model = ScriptedModel("One.", call("write", path="a.txt", content="a"), "Two.", "Other.")
    async with rpc(workspace, model) as client:
        await client.run("First.")
        await client.run("Second.")
        await client.ask("set_session_name", name="mine")
        original = await client.ask("get_state")
        second = next(point for point in (await client.ask("get_tree"))["points"] if point["text"] == "Second.")
        forked = await client.ask("fork", entryId=second["id"])
        assert forked["text"] == "Second."
        assert (await client.ask("get_state"))["session"] == forked["session"] != original["session"]
        await client.ask("new_session")
        assert await client.ask("get_messages") == {"messages": []}
        await client.ask("switch_session", sessionPath=original["session"])
        assert (await client.ask("get_state"))["name"] == "mine"
        moved = await client.ask("rewind", entryId=second["id"], files=True)
        assert (moved["text"], moved["written"]) == ("Second.", ["a.txt"])
        assert await client.ask("bash", command="echo mine; exit 3") == {"output": "mine\n[Exit code 3]", "exitCode": 3}
        assert await client.ask("set_mode", mode="read-only") == {"mode": "read-only"}
        await client.run("Third.")
    assert said(model.requests[-1]) == ["First.", "Third."]
    assert any("echo mine" in message.text for message in model.requests[-1].messages)
    assert not (workspace / "a.txt").exists()


async def test_compact_answers_when_it_is_done_and_can_be_aborted_meanwhile(workspace):
    entered = asyncio.Event()

    async def stall(_):
        entered.set()
        await asyncio.Future()

    async with rpc(workspace, model := ScriptedModel(*["word " * 20_000] * 3, stall, "The summary.")) as client:
        for number in range(3):
            await client.run(f"Step {number}.")
        client.send("compact", id="first")
        await entered.wait()
        await client.ask("abort")
        assert (await client.until("response", id="first"))["error"] == "it was aborted"
        compaction = await client.ask("compact", customInstructions="Keep the numbers.")
    assert "The summary." in compaction["text"]
    assert compaction["tokens_after"] < compaction["tokens_before"]
    assert "Keep the numbers." in str(model.requests[-1])


async def test_a_client_that_comes_back_gets_exactly_what_it_missed(workspace):
    async with rpc(workspace, ScriptedModel("One.", "Two.")) as client:
        await client.run("First.")
        await client.ask("rewind", entryId=client.of("user")[0]["id"])
        await client.run("Second.")
    entries, session = [event for event in client.seen if "seq" in event], client.of("run_end")[0]["session"]
    assert [entry["seq"] for entry in entries] == list(range(1, len(entries) + 1))
    async with rpc(workspace, ScriptedModel(), session) as client:
        for since in range(len(entries) + 2):
            assert await client.ask("get_entries", since=since) == {"entries": entries[since:]}


async def test_a_client_that_does_not_read_loses_no_entry_and_holds_up_nothing(workspace, monkeypatch):
    monkeypatch.setattr(feed, "MOST_UNREAD", 10_000)
    ended, words = asyncio.Event(), "word " * 10_000
    model = ScriptedModel(*[words] * 20)

    def watcher(api):
        api.on("event", lambda event: event.type == "run_end" and ended.set())

    async with rpc(workspace, model, extensions=[watcher]) as client:
        for number in range(20):
            client.send("follow_up", message=f"Step {number}.")
        await ended.wait()
        assert len(model.requests) == 20
        assert client.outlet.unread < 10_000 + 2 * len(words)
        await client.until("agent_settled")
    assert [event["seq"] for event in client.seen if "seq" in event] == list(
        range(1, client.of("run_end")[0]["seq"] + 1)
    )
    assert [event["parts"][0]["text"] for event in client.of("assistant")] == [words] * 20
    assert len(client.of("response")) == 20 > len(client.of("text_delta"))


async def test_starting_in_plan_mode_loses_no_entry(workspace):
    async with rpc(workspace, ScriptedModel(), plan=True) as client:
        assert (await client.ask("get_state"))["mode"] == "read-only"
    assert [(entry["seq"], entry["name"]) for entry in client.of("custom")] == [(1, "plan")]


async def test_the_end_of_input_denies_what_is_open_and_the_run_ends(workspace):
    model = ScriptedModel(call("write", path="a", content=""), call("write", path="b", content=""), "I could not.")
    async with rpc(workspace, model, settings=ASK) as client:
        client.send("prompt", message="Go.")
        await client.until("approval_request")
        client.writer.close()
        end = await client.until("run_end")
    assert (end["status"], end["changed"], len(end["denied"])) == ("blocked", [], 2)


async def test_a_level_and_a_model_are_changed_apart_also_during_an_outage(workspace, provider):
    provider.play(Fail(503), "Stood in.")
    async with rpc(workspace, "openai/a:low", settings={"fallback": {"openai/a": ["openai/b"]}}) as client:

        async def after(type, **fields):
            await client.ask(type, **fields)
            state = await client.ask("get_state")
            return state["model"], state["thinking"]

        await client.run("Go.")
        assert await after("get_state") == ("openai/b", "low")
        assert await after("set_thinking_level", level="high") == ("openai/a", "high")
        assert await after("set_model", modelId="openai/c") == ("openai/c", "high")
        assert await after("set_model", modelId="openai/d:off") == ("openai/d", "off")
        assert await after("set_thinking_level", level=None) == ("openai/d", None)


def test_piped_commands_get_their_events_and_nothing_else_reaches_stdout(workspace, provider, tmp_path):
    noisy = "import os\ndef setup(api):\n    print('noise')\n    os.system('echo more noise; cat')\n"
    put(tmp_path, {"noisy.py": noisy})
    provider.play(Call("bash", {"command": "echo hi"}), "Done.")
    commands = [
        {"type": "set_model", "provider": "anthropic", "modelId": "scripted"},
        {"type": "set_thinking_level", "level": "low"},
        {"type": "new_session"},
        {"type": "get_available_models", "id": "models"},
        {"type": "prompt", "message": "Go."},
    ]
    script = "\n".join(map(json.dumps, commands)).encode()
    done = rienda(workspace, "--mode", "rpc", "-e", str(tmp_path / "noisy.py"), stdin=script)
    assert done.code == 0
    assert set(done.stderr.splitlines()) == {"more noise", "noise"}
    start = next(event for event in done.events if event["type"] == "run_start")
    assert (start["model"], start["thinking"]) == ("anthropic/scripted", "low")
    models = next(event for event in done.events if event.get("id") == "models")["data"]["models"]
    assert "anthropic/scripted" in [model["name"] for model in models]
    events = [event for event in done.events if event["type"] != "response"]
    assert [(event["type"], event.get("text")) for event in events[-2:]] == [
        ("run_end", "Done."),
        ("agent_settled", None),
    ]
    assert not hold_to_schema(commands, "Command").is_valid({"type": "prompt"})


@pytest.mark.parametrize("ending", ["signal", "reader gone"])
def test_a_run_closes_its_record_when_the_client_ends_it_rudely(workspace, provider, home, ending):
    provider.play(Hold())
    with start_rienda(workspace, "--mode", "rpc", stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b'{"type":"prompt","message":"Go."}\n')
        while json.loads(process.stdout.readline())["type"] != "user":
            pass
        if ending == "signal":
            process.send_signal(signal.SIGTERM)
        else:
            process.stdout.close()
            process.stdin.write(b'{"type":"get_state"}\n')
        assert (process.wait(), process.stderr.read()) == (130, b"")
    (journal,) = home.glob(".rienda/**/sessions/*.jsonl")
    assert json.loads(journal.read_bytes().splitlines()[-1])["status"] == "aborted"


def test_json_mode_ends_with_run_end_after_a_command_that_sends_no_prompt(workspace, provider, tmp_path):
    source = """
def setup(api):
    async def stamp(name):
        assert name
        await api.call("write", {"path": name, "content": ""})
        await api.run("touch by-shell")
    api.add_command("stamp", stamp)
"""
    put(tmp_path, {"stamp.py": source})
    done, failed = (
        rienda(workspace, "--mode", "json", "-e", str(tmp_path / "stamp.py"), typed) for typed in ("/stamp a", "/stamp")
    )
    assert (done.code, done.end["type"], done.end["status"], done.end["warnings"]) == (0, "run_end", "unverified", [])
    assert done.end["changed"] == ["a", "by-shell"]
    assert (failed.code, failed.end["type"], failed.end["status"]) == (1, "run_end", "error")


@pytest.mark.parametrize("arguments", [["rpc", "Go."], ["rpc", "-r"], ["acp", "-c"]])
def test_flags_that_a_protocol_has_no_use_for_are_refused(arguments):
    from rienda.cli.run import main

    with pytest.raises(UsageError, match=f"--mode {arguments[0]}"):
        main(["--mode", *arguments])


def test_a_closed_stream_is_refused(monkeypatch):
    from rienda.cli.run import main

    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(UsageError, match="must all be open"):
        main(["--mode", "rpc"])


def test_the_printed_schema_and_the_manual_have_every_command(capsys):
    from rienda.cli.schema import main

    assert main([]) == 0
    printed, manual = json.loads(capsys.readouterr().out), Path(__file__).parents[2] / "docs/rpc.md"
    for kind in get_args(RpcCommand):
        assert printed["$defs"][kind.__name__]["properties"]["type"] == {"enum": [name := kind.__struct_config__.tag]}
        assert f"`{name}`" in manual.read_text()
