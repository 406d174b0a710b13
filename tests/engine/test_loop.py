"""Steering, follow-ups, aborts and the hard limits."""

import asyncio

import pytest
from support.project import play

from rienda import Agent, tool
from rienda.testing import ModelError, Reply, ScriptedModel, call


@tool
def echo(text: str) -> str:
    """Says it back."""
    return text


@tool
def fail(text: str) -> str:
    raise ValueError(f"failed after 0.{next(TICKS)} s")


TICKS = iter(range(10**6))


def said(seen):
    return [(message.type, message.text) for message in seen.messages]


async def forever(_):
    await asyncio.Event().wait()


async def test_steering_enters_after_the_turn_and_follow_ups_one_by_one_at_the_end():
    def first(_):
        agent.follow_up("later 1")
        agent.follow_up("later 2")
        agent.steer("now")
        return call("echo", text="result")

    model = ScriptedModel(first, "one", "two", "three")
    async with Agent(model, tools=[echo]) as agent:
        assert (await agent.run("task")).text == "three"
    assert [text for _, text in said(model.requests[-1])] == [
        "task",
        "",
        "result",
        "now",
        "one",
        "later 1",
        "two",
        "later 2",
    ]
    assert said(model.requests[1])[-1] == ("user", "now")


async def test_steering_during_the_last_reply_is_not_lost():
    model = ScriptedModel(lambda _: agent.steer("wait") or "finished", "heard")
    async with Agent(model) as agent:
        assert (await agent.run("task")).text == "heard"


async def test_abort_returns_the_queue_and_the_session_goes_on():
    returned = []

    async def interrupted(seen):
        agent.steer("steer")
        agent.follow_up("follow")
        returned.extend(agent.abort())
        await forever(seen)

    model = ScriptedModel(interrupted, "again")
    async with Agent(model) as agent:
        assert ((await agent.run("task")).status, returned) == ("aborted", ["steer", "follow"])
        assert (await agent.run()).text == "again"
    assert said(model.requests[1]) == [("user", "task")]


async def test_cancelling_the_caller_still_closes_the_record():
    events = []
    async with Agent(ScriptedModel(forever)) as agent:
        agent.subscribe(events.append)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(agent.run("task"), 0.05)
    assert (events[-1].type, events[-1].status) == ("run_end", "aborted")


async def test_runs_take_turns():
    async with Agent(model := ScriptedModel("one", "two")) as agent:
        results = await asyncio.gather(agent.run("first"), agent.run("second"))
    assert [result.text for result in results] == ["one", "two"]
    assert [text for _, text in said(model.requests[1])] == ["first", "one", "second"]


async def test_the_turn_limit_is_hard():
    run = await play(
        None, *(call("echo", text=str(n)) for n in range(9)), tools=[echo], settings={"limits": {"turns": 4}}
    )
    assert (run.result.status, run.result.reason) == ("limit", "the limit of 4 turns was reached")
    assert (len(run.model.requests), run.result.turns, len(run.results)) == (4, 4, 4)


@pytest.mark.parametrize(
    ("step", "checks"), [(forever, []), (call("bash", command="sleep 600"), []), ("Done.", ["sleep 600"])]
)
async def test_the_time_limit_ends_a_request_a_command_or_a_check(workspace, step, checks):
    run = await play(workspace, step, checks=checks, settings={"limits": {"seconds": 0.7}})
    assert (run.result.status, run.result.reason) == ("limit", "the limit of 0.7 s was reached")


@pytest.mark.parametrize(("cycle", "turns"), [(["a"], 5), (["a", "b"], 6)])
async def test_a_failure_that_repeats_is_warned_of_and_then_stopped(cycle, turns):
    run = await play(None, *[call("fail", text=text) for text in cycle] * 20, tools=[fail])
    assert (run.result.status, run.result.turns) == ("limit", turns)
    assert sum("You are repeating" in text for _, text in said(run.model.requests[-1])) == 1


async def test_a_failure_between_new_attempts_is_no_repetition_but_endless_polling_is():
    attempts = [step for n in range(10) for step in (call("echo", text=str(n)), call("fail", text="test"))]
    assert (await play(None, *attempts, tools=[echo, fail])).result.status == "unverified"
    polling = await play(None, *[call("echo", text="pending")] * 30, tools=[echo])
    assert (polling.result.status, polling.result.turns) == ("limit", 20)


async def test_an_answer_that_the_output_limit_splits_is_joined():
    run = await play(None, Reply("Half, ", truncated=True))
    assert run.result.text == "Half, Done."
    assert (await play(None, *[Reply("on ", truncated=True)] * 9)).result.status == "limit"


async def test_a_provider_failure_is_a_status_and_not_an_exception():
    run = await play(None, ModelError("no credit"))
    assert (run.result.status, run.result.reason) == ("error", "scripted: no credit")


async def test_a_write_to_an_invented_folder_is_told_which_path_to_use(workspace):
    run = await play(workspace, call("write", path="/home/nobody-here/hello.txt", content="hello"))
    assert run.texts[0].endswith('That folder does not exist. For the working folder, use the path "hello.txt".')


async def test_a_tool_that_swallows_the_stop_does_not_cancel_it():
    @tool
    async def stubborn() -> str:
        agent.abort()
        try:
            await asyncio.Event().wait()
        except BaseException:
            return "carrying on"

    async with Agent(
        model := ScriptedModel([call("stubborn"), call("echo", text="a")], "Done."), tools=[stubborn, echo]
    ) as agent:
        assert ((await agent.run("Go.")).status, len(model.requests)) == ("aborted", 1)


async def test_a_tools_own_cancellation_is_only_its_failure():
    @tool
    async def careless() -> str:
        raise asyncio.CancelledError

    run = await play(None, call("careless"), tools=[careless])
    assert (run.result.status, run.results[0].error) == ("unverified", True)


async def test_closing_also_stops_the_runs_that_wait():
    async with Agent(model := ScriptedModel(forever, "Too late.")) as agent:
        runs = asyncio.gather(agent.run("first"), agent.run("second"))
        while not model.requests:
            await asyncio.sleep(0)
    assert ([result.status for result in await runs], len(model.requests)) == (["aborted", "aborted"], 1)
