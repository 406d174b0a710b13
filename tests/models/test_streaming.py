"""What holds for a stream on every wire: cuts, silence, odd text, bad calls and aborts."""

import asyncio
import json
import random

import pytest
from models.wires import CHAT, GEMINI, agent, as_bytes, ask, until
from support.provider import Call, Hold, Say, Stream

from rienda.models.anthropic import _MessagesReader
from rienda.models.chat import _ChatReader
from rienda.models.contract import Draft, ModelError
from rienda.models.gemini import _GeminiReader
from rienda.models.responses import _ResponsesReader
from rienda.models.sse import EventSplitter

READERS = {"chat": _ChatReader, "messages": _MessagesReader, "responses": _ResponsesReader, "gemini": _GeminiReader}
RICH = Say("Añadido 日本語 😀\u2028\r\n\ndata: x", [Call("note", {"text": "é\n\n"}, "x"), Call("note", {}, "y")])


def read(wire, chunks):
    said = []
    draft = Draft(lambda: None, said.append, said.append)
    reader, splitter = READERS[wire.name](draft), EventSplitter()
    for data in (*chunks, b""):
        reader.feed(splitter.feed(data))
    reader.finish()
    return draft.parts, draft.stop, draft.usage, draft.received, "".join(said)


def split(data, seed):
    chance = random.Random(seed)
    cuts = sorted(chance.sample(range(1, len(data)), chance.choice([1, 5, 50, len(data) - 1])))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def in_utf8(frames, newline):
    events = (f if isinstance(f, bytes) else f"data: {json.dumps(f, ensure_ascii=False)}\n\n".encode() for f in frames)
    return b"".join(events).replace(b"\n", newline)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_any_split_into_chunks_gives_the_same_reply(wire, newline):
    data = in_utf8(wire.frames(RICH), newline)
    whole = read(wire, [data])
    assert (whole[-1], len(whole[0])) == (RICH.text, 3)
    for seed in range(100):
        assert read(wire, split(data, seed)) == whole, seed


def test_a_stream_cut_at_any_byte_gives_the_whole_reply_or_a_retry(wire):
    data = as_bytes(wire.frames(RICH))
    outcomes = set()
    for end in range(1, len(data) + 1):
        try:
            outcomes.add(repr(read(wire, [data[:end]])[0]))
        except ModelError as error:
            outcomes.add(error.kind)
    assert outcomes == {"transient", repr(read(wire, [data])[0])}


async def test_reasoning_is_shown_as_it_comes_and_kept_apart(provider, wire):
    provider.play(Stream(wire.thoughtful))
    played = await ask(wire.model)
    assert ("".join(delta.text for delta in played.of("reasoning_delta")), played.result.text) == (
        "Let me think.",
        "Yes.",
    )


async def test_a_reply_that_trickles_in_over_the_socket_is_the_same(provider, wire):
    pieces = split(in_utf8(wire.frames(Say(RICH.text)), b"\r\n"), seed=5)
    provider.play(Stream([frame for piece in pieces for frame in (piece, 0.0001)]))
    assert (await ask(wire.model)).result.text == RICH.text


async def test_a_stream_cut_mid_arguments_is_retried_and_nothing_runs_twice(provider, wire):
    cut = Stream(wire.frames(Say(calls=[Call("note", '{"text": "b"')]))[: 2 if wire is GEMINI else 3], complete=False)
    provider.play(Call("note", {"text": "a"}), cut, Call("note", {"text": "b, whole"}), "Done.")
    assert (await ask(wire.model)).texts == ["noted a", "noted b, whole"]
    assert provider.requests[1].raw == provider.requests[2].raw


@pytest.mark.parametrize(
    "say",
    [
        Say(calls=[Call("note", '{"text": "half')]),
        Say(calls=[Call("note", '{"text": "a"}')], truncated=True),
        Say(calls=[Call("note", "[1]")]),
        Say(calls=[Call("note", {"text": 5})]),
        Say(calls=[Call("nothing", {})]),
    ],
    ids=["cut but said to be whole", "at the output limit", "no object", "against the schema", "unknown tool"],
)
async def test_a_bad_call_gets_an_error_and_the_run_goes_on(provider, wire, say):
    provider.play(say, "Done.")
    played = await ask(wire.model)
    assert (played.result.status, played.results[0].error, played.of("call_start")) == ("unverified", True, [])
    assert [type(given) for given in provider.requests[1].arguments] == [dict]


async def test_the_same_failing_call_over_and_over_ends_the_run(provider, wire):
    provider.play(*(Call("nothing", {}) for _ in range(20)))
    assert ((await ask(wire.model)).result.status, len(provider.requests)) == ("limit", 5)


@pytest.mark.parametrize(
    ("pieces", "text"),
    [(("a\ud83d", "\ude00b"), "a😀b"), (("a\ud83d", "b"), "a\ufffdb"), (("\ude00", "a\ud83d"), "\ufffda\ufffd")],
    ids=["split", "lone", "lone at both ends"],
)
async def test_surrogates_are_paired_or_replaced(provider, wire, tmp_path, pieces, text):
    provider.play(Stream([step for frame in wire.pieces(*pieces) for step in (frame, 0.005)]), "Done.")
    played = await ask(wire.model, journal=tmp_path / "journal")
    assert played.result.text == "".join(delta.text for delta in played.of("text_delta")) == text
    await ask(wire.model, journal=tmp_path / "journal")
    assert text in provider.requests[1].raw.decode()


async def test_lone_surrogates_in_a_prompt_and_a_call_still_encode(provider, wire):
    provider.play(Call("note", '{"text": "\\ud83d"}', "id\ud83d"), Call("no\ud83d", {}), "Done.")
    played = await ask(wire.model, "caf\udce9")
    assert (played.result.status, played.texts[0]) == ("unverified", "noted \ufffd")
    assert provider.requests[-1].user_texts == ["caf\ufffd"]


@pytest.mark.parametrize("frames", [0, 1], ids=["before the headers", "mid-stream"])
async def test_a_silent_connection_is_closed_and_tried_again(provider, wire, frames):
    provider.play(silent := Hold(wire.pieces("Half")[:frames]), *["Whole."] * 6)
    played = await ask(wire.model, limits={"idle_seconds": 0.15})
    assert played.result.text == "Whole."
    assert "limits.idle_seconds" in played.of("request_failed")[0].error
    await until(silent.hung_up.is_set)


async def test_a_slow_stream_outlives_the_idle_timeout(provider):
    provider.play(Stream([*[b": alive\n\n", 0.05] * 22, *CHAT.pieces("At last.")]))
    assert (await ask(CHAT.model, limits={"idle_seconds": 1, "retries": 0})).result.text == "At last."


@pytest.mark.parametrize("begun", [False, True], ids=["before the first byte", "mid-stream"])
async def test_an_abort_closes_the_connection_at_once(provider, wire, begun):
    provider.play(held := Hold(wire.pieces("So far")[:-2] if begun else []))
    async with agent(wire.model) as running:
        events = []
        running.subscribe(events.append)
        run = asyncio.create_task(running.run("Go."))
        await until(lambda: any(e.type == "text_delta" for e in events) if begun else provider.requests)
        running.abort()
        assert (await run).status == "aborted"
        await until(held.hung_up.is_set)  # while the agent is still open
    assert [e.text for e in events if e.type == "assistant"] == ["So far"] * begun
    assert (run.result().usage.cost > 0) == begun
