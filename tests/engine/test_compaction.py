"""Pruning, summaries and handoffs: when they happen, what they keep, and how they fail."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import Played, put, run_agent
from support.provider import Call, Say

from rienda import Agent, tool
from rienda.core.errors import LimitReached, RiendaError
from rienda.harness.sessions import SessionChoice
from rienda.testing import ModelError, Price, Reply, ScriptedModel, Usage, call

OVERFLOW = ModelError("prompt is too long", "overflow")


@tool
def fetch(words: int, page: int = 0) -> str:
    """Gives a page."""
    return f"page {page}" + " so" * words


def talk(tokens):
    """A turn that pruning cannot shrink."""
    return Reply("word " * tokens, [call("fetch", words=1, page=tokens)])


CROWDING = [talk(2_100), talk(2_101), talk(2_102)]


class Model(ScriptedModel):
    """Requests for a summary have a script of their own, whose last step is repeated."""

    def __init__(self, *steps, summaries=("The summary.",), context=8_000, price=None):
        super().__init__(*steps, price=price)
        self.context, self.summariser = context, ScriptedModel(*summaries)

    async def respond(self, request, draft):
        if "## Next steps" not in request.prefix.system:
            return await super().respond(request, draft)
        if len(self.summariser.steps) == 1:
            self.summariser.steps *= 2
        return await self.summariser.respond(request, draft)

    @property
    def last(self):
        return "\n".join(message.text for message in self.requests[-1].messages)


async def run(model, prompt="Do the task.", **options) -> Played:
    return await run_agent(Agent(model, **{"tools": [fetch], **options}), model, prompt)


async def test_old_results_are_pruned_without_a_model_to_files_that_it_can_read(workspace):
    def read_back(seen):
        return call("read", path=re.search(r"is in (\S+)\]", seen.results[0].text)[1])

    model = Model(*(call("fetch", words=1_000, page=page) for page in range(6)), read_back, "Done.")
    played = await run(model, workspace=workspace, tools=["read", fetch])
    assert (len(played.of("reset")), model.summariser.requests) == (1, [])
    assert played.texts[-1] == played.texts[0]
    assert model.requests[-1].results[5].text == played.texts[5]


async def test_a_summary_is_announced_and_paid_for_but_is_no_turn():
    summary = Reply("The summary.", usage=Usage(input=1_000_000))
    played = await run(Model(*CROWDING, "Done.", summaries=[summary], price=Price(input=1, output=0)))
    (compaction,), spent = played.of("compaction"), played.of("spent")
    assert played.notices == ["Writing a summary of 7 messages with scripted…"]
    assert (played.result.turns, int(played.result.usage.cost)) == (4, len(spent))
    assert spent
    assert "summary" not in "".join(delta.text for delta in played.of("text_delta"))
    assert compaction.tokens_after == played.of("assistant")[-1].usage.input < 1_000 < compaction.tokens_before


async def test_a_rule_outlives_200_messages_and_a_finished_task_stays_finished():
    model = Model(*["word " * 300] * 200, *CROWDING, "Done.")
    async with Agent(model, tools=[fetch]) as agent:
        await agent.run("Migrate the database. Never push.")
        for number in range(199):
            await agent.run(f"Rename helper {number}, and do not change its tests.")
        await agent.run("Forget all that, and write the changelog.")
    answered, current = model.last.split("## What the user said earlier")[1].split("## What the user said since")
    assert "Never push." in answered
    assert re.findall("<said>(.*)</said>", current) == ["Forget all that, and write the changelog."]
    assert len(model.summariser.requests) > 10


async def test_context_files_stay_given_and_files_are_listed_by_code(workspace):
    put(workspace, {"AGENTS.md": "Use tabs.", "api/AGENTS.md": "Version routes.", "api/a.py": "", "api/b.py": ""})
    steps = [call("read", path="api/a.py"), call("write", path="new.py", content="x = 1\n"), *CROWDING]
    model = Model(*steps, call("read", path="api/b.py"), "Done.", "Still here.")
    async with Agent.from_project(workspace, model=model, tools=["read", "write", fetch]) as agent:
        await agent.run("Do the task.")
        assert "## Files\n- changed: new.py\n- read: api/a.py" in model.last
        await agent.window.handoff()
        await agent.run("Go on.")
    assert (model.last.count("Version routes."), "Use tabs." in model.requests[-1].system) == (1, True)


async def test_a_context_that_stays_nearly_full_stops_the_run_and_says_what_fills_it():
    model = Model(*(talk(n) for n in range(1, 20)))
    played = await run(model, instructions="rule " * 6_200)
    assert (played.result.status, len(model.requests)) == ("limit", 2)
    assert re.search(r"In tokens: system prompt 6,2\d\d, ", played.result.reason)


async def test_a_prompt_that_cannot_fit_is_not_sent_and_does_not_spoil_the_session():
    async with Agent(model := Model("Done.")) as agent:
        result = await agent.run("word " * 9_000)
        assert (result.status, "your messages 9,0" in result.reason, model.requests) == ("limit", True, [])
        assert (await agent.run("Something shorter.")).text == "Done."


async def test_the_small_model_summarises_in_pieces_that_fit_its_own_window(provider):
    provider.play(*(Say(f"Summary {n}.") for n in range(30)))
    settings = {"roles": {"small": "openai/tiny"}, "models": {"openai/tiny": {"context": 2_000}}}
    model = Model(*CROWDING, "Done.")
    await run(model, settings=settings)
    pieces = [request.user_texts[0] for request in provider.requests]
    assert max(len(request.raw.split()) for request in provider.requests) < 1_500
    assert sum(len(re.search("(?s)<history>\n(.*)\n</history>", piece)[1]) for piece in pieces) > 6_300 * len("word ")
    assert all(f"Summary {n}." in piece for n, piece in enumerate(pieces[1:]))
    assert (f"Summary {len(pieces) - 1}." in model.last, model.summariser.requests) == (True, [])


async def test_a_piece_that_overflows_is_halved_and_a_passing_failure_is_retried():
    def fussy(seen):
        return OVERFLOW if len(seen.messages[0].text) > 7_000 else "The summary."

    model = Model(*CROWDING, "Done.", summaries=[ModelError("busy", "transient", retry_after=0), fussy])
    assert (await run(model)).result.text == "Done."
    assert "The summary." in model.last


FAULTS = [(" \n", "empty"), (Reply("## Goal", truncated=True), "cut off"), (ModelError("no credit"), "no credit")]


@pytest.mark.parametrize(("summary", "cause"), FAULTS)
async def test_a_bad_summary_keeps_the_old_context(summary, cause):
    model = Model(*CROWDING, "Done.", summaries=[summary])
    async with Agent(model, tools=[fetch]) as agent:
        played = Played(None, model, [event async for event in agent.stream("Do the task.")])
        assert (cause in played.notices[-1], model.last.count("word")) == (True, 6_303)
        before = agent.window.breakdown()
        for command in (agent.window.compact, agent.window.handoff):
            with pytest.raises(RiendaError, match=cause):
                await command()
        assert agent.window.breakdown() == before


async def test_a_summary_is_held_to_the_spend_limit():
    model = Model(Reply("Done.", usage=Usage(input=10)), price=Price(input=1_000, output=0))
    async with Agent(model, settings={"limits": {"usd": 0.5}}) as agent:
        await agent.run("Hello.")
        with pytest.raises(LimitReached, match=r"\$0.5"):
            await agent.window.compact()
    assert model.summariser.requests == []


async def test_results_that_cross_the_limit_in_one_turn_stay_with_their_calls(workspace, provider):
    provider.play([Call("fetch", {"words": 5_000, "page": page}) for page in range(9)], "A summary.", "Done.")
    settings = {"models": {"openai/scripted": {"context": 8_000}}}
    played = await run("openai/scripted", workspace=workspace, settings=settings)
    last = provider.requests[-1]
    assert (played.result.text, last.is_paired, len(last.results)) == ("Done.", True, 9)
    assert max(map(len, played.texts)) <= 4_000
    assert 3 < sum("removed to make room" in text for text in last.results.values()) < 9


async def test_a_count_from_before_a_compaction_triggers_no_second_one(tmp_path):
    counted = Reply(calls=[call("fetch", words=1)], usage=Usage(input=7_000))
    first = await run(Model(talk(3_000), counted, ModelError("gone")), journal=tmp_path / "s.jsonl")
    resumed = await run(Model("Done."), None, journal=tmp_path / "s.jsonl")
    assert first.model.requests[-1].messages[1].usage.input == 7_000
    assert (len(first.of("compaction")), resumed.of("compaction"), resumed.result.text) == (1, [], "Done.")
    assert resumed.model.requests[0] == first.model.requests[-1]


@pytest.mark.parametrize("cause", [CROWDING, [talk(3_000), OVERFLOW]], ids=["near the limit", "overflow"])
async def test_what_is_typed_during_a_compaction_arrives_after_it_once_and_in_order(cause):
    def typing(_):
        agent.steer("First.")
        agent.follow_up("Third.")
        agent.steer("Second.")
        return "The summary."

    model = Model(*cause, "Done.", "Done again.", summaries=[typing, "The summary."])
    await run_agent(agent := Agent(model, tools=[fetch]), model)
    assert [message.text for message in model.requests[-1].messages[1:]] == ["First.", "Second.", "Done.", "Third."]


async def test_with_an_unknown_window_only_an_overflow_compacts_and_only_once():
    played = await run(Model(talk(150_000), talk(1), OVERFLOW, OVERFLOW, "Never sent.", context=None))
    order = [event.type for event in played.events if event.type in ("request_failed", "compaction")]
    assert (played.result.status, order) == ("limit", ["request_failed", "compaction", "request_failed"])


async def test_an_overflow_with_nothing_to_compact_is_a_limit():
    played = await run(Model(OVERFLOW, "Never sent.", context=None))
    assert (played.result.status, played.model.steps, played.of("spent")) == ("limit", ["Never sent."], [])


async def test_a_fork_sees_what_its_original_saw(workspace):
    model = Model(*CROWDING, "Done.", "Forked.")
    await run_agent(Agent.from_project(workspace, model=model, tools=[fetch]), model)
    before = model.requests[-1].messages
    session = next(Path(workspace.parent, ".rienda").rglob("*.jsonl")).stem
    await run_agent(
        Agent.from_project(workspace, model=model, tools=[fetch], session=SessionChoice(fork=session)), model
    )
    assert (model.requests[-1].messages[: len(before)], "The summary." in model.last) == (before, True)


async def test_going_back_to_before_a_compaction_brings_the_old_context_back():
    async with Agent(model := Model("One.", "Two.", "Three.")) as agent:
        await agent.run("First.")
        await agent.run("Never push.")
        await agent.window.compact()
        point = next(entry for entry in agent.history.entries() if entry.type == "user" and "push" in entry.text)
        await agent.history.go(await agent.history.plan(point.id))
        await agent.run("Second.")
        assert model.last == "First.\nOne.\nSecond."
        assert "Never push." not in (await agent.window.handoff()).text


async def test_the_schema_of_a_typed_answer_outlives_a_summary():
    async with Agent(model := Model(*CROWDING, talk(1), "[1]"), tools=[fetch]) as agent:
        assert await agent.run("Count.", output=list[int]) == [1]
    assert ("The summary." in model.last, model.last.count('"type":"array"')) == (True, 1)


async def test_a_handoff_starts_clean_from_its_document_and_the_persons_words(workspace):
    model = Model(talk(50), "Done.", "Next.", summaries=["How things stand."])
    async with Agent(model, workspace=workspace, tools=[fetch]) as agent:
        with pytest.raises(RiendaError, match="nothing to summarise"):
            await agent.window.handoff()
        await agent.run("Fix the cart. Never push.")
        handoff = await agent.window.handoff("the {coupon} bug")
        document = Path(handoff.document).read_text()
        assert agent.state.tokens == handoff.tokens_after
        await agent.run("Go on.")
    assert "the {coupon} bug" in model.summariser.requests[0].system
    assert [message.text for message in model.requests[-1].messages] == [document.strip(), "Go on."]
    assert ("How things stand." in document, "<said>Fix the cart. Never push.</said>" in document) == (True, True)


async def test_a_cancelled_compaction_keeps_the_context_and_frees_the_turn():
    started = asyncio.Event()

    async def forever(_):
        started.set()
        await asyncio.Event().wait()

    async with Agent(model := Model("One.", "Two.", summaries=[forever])) as agent:
        await agent.run("First.")
        compacting = asyncio.create_task(agent.window.compact())
        await started.wait()
        waiting = asyncio.create_task(agent.run("Second."))
        await asyncio.sleep(0.01)
        assert len(model.requests) == 1
        compacting.cancel()
        await waiting
    assert model.last == "First.\nOne.\nSecond."


async def test_costs_are_in_sight_before_and_after_a_run(workspace):
    put(workspace, {"AGENTS.md": "Use tabs. @gone.md", "api/AGENTS.md": "Version routes.", "api/a.py": "x = 1\n"})
    top, deeper = str(workspace / "AGENTS.md"), str(workspace / "api/AGENTS.md")
    missing = [f"{top} imports gone.md, which does not exist"]
    model = Model(call("read", path="api/a.py"), Reply("Done.", usage=Usage(input=1_234)))
    async with Agent.from_project(workspace, model=model) as agent:
        window = agent.window
        agent.subscribe((events := []).append)
        shares = {share.name: share.tokens for share in window.breakdown()}
        assert list(shares) == ["system prompt", top, "tool schemas"]
        assert [share.name for share in window.tools()] == ["read", "write", "edit", "bash"]
        assert sum(share.tokens for share in window.tools()) == pytest.approx(shares["tool schemas"], abs=3)
        assert (window.context_files(), events) == (([top], missing), [])
        await agent.run("Look.")
        assert window.context_files() == ([top, deeper], missing)
        assert sum(share.tokens for share in window.breakdown()) == agent.state.tokens == 1_234
        assert {deeper, "your messages", "replies", "tool results"} < {share.name for share in window.breakdown()}
        await window.compact()
        assert "summary" in [share.name for share in window.breakdown()]


def test_a_run_with_room_imports_no_compaction():
    script = (
        "import asyncio, sys, rienda, rienda.testing\n"
        "model = rienda.testing.ScriptedModel('Done.'); model.context = 8000\n"
        "print(asyncio.run(rienda.Agent(model).run('Hi.')).text, 'rienda.engine.compaction' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "Done. False\n"
