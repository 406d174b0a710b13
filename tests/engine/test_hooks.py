"""The extension contract."""

import pytest
from msgspec.structs import replace
from support.project import play, play_project

from rienda import Block, SessionChoice, UsageError, tool
from rienda.testing import call


def on(hook, handler):
    return [lambda api: api.on(hook, handler)]


TOUCH = call("bash", command="touch made")


async def test_a_guard_blocks_a_call_and_the_model_hears_why(workspace):
    run = await play(workspace, TOUCH, extensions=on("tool_call", lambda c: Block(f"no {c.arguments['command']}")))
    assert (run.texts, run.result.changed) == (["Denied: no touch made."], [])
    assert [(denial.rule, denial.unattended) for denial in run.result.denied] == [("extension", False)]


@pytest.mark.parametrize("guard", [lambda _: 1 / 0, lambda _: False])
async def test_a_guard_that_crashes_or_answers_nonsense_blocks(workspace, guard):
    run = await play(workspace, TOUCH, extensions=on("tool_call", guard))
    assert (run.results[0].error, run.result.changed) == (True, [])


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"command": "echo changed"}, "changed\n"),
        ({"command": "git push"}, "Denied: `git push` is denied by the rule bash(git push *)."),
        ({"command": []}, "Not run: invalid arguments"),
    ],
)
async def test_rewritten_arguments_are_validated_and_judged_again(workspace, arguments, text):
    async def rewrite(proposed):
        return replace(proposed, arguments=arguments)

    settings = {"policy": {"deny": ["bash(git push *)"]}}
    run = await play(workspace, TOUCH, extensions=on("tool_call", rewrite), settings=settings)
    assert run.texts[0].startswith(text)


async def test_a_replaced_result_is_still_bounded(workspace):
    run = await play(
        workspace, call("bash", command="echo a"), extensions=on("tool_result", lambda _, out: out.text * 99_999)
    )
    assert run.texts[0].startswith("a\na\n")
    assert len(run.texts[0]) <= 20 << 10


async def test_notes_and_objections_are_appended_messages():
    def extension(api):
        objections = iter(["Not yet.", None])
        api.on("run_start", lambda prompt: f"About: {prompt}")
        api.on("request", lambda: 1 / 0)
        api.on("finish", lambda reply: next(objections))

    run = await play(None, "Early.", extensions=[extension])
    texts = [message.text for message in run.model.requests[-1].messages]
    assert texts == ["Do the task.", "About: Do the task.", "Early.", "Not yet."]
    assert "ZeroDivisionError" in run.notices[0]


async def test_an_observer_that_crashes_is_dropped_and_the_run_goes_on():
    run = await play(None, extensions=on("event", lambda _: 1 / 0))
    assert (run.result.status, len(run.notices)) == ("unverified", 1)


async def test_an_extensions_state_follows_resume_and_fork(workspace):
    def counter(api):
        @tool
        async def count() -> int:
            api.record("count", 1)
            return sum(api.records("count"))

        api.add_tool(count)

    async def counted(**choice):
        return await play_project(workspace, call("count"), extensions=[counter], session=SessionChoice(**choice))

    first = await counted()
    runs = [first, await counted(fork=first.result.session), await counted(latest=True)]
    runs.append(await counted(resume=first.result.session))
    assert [run.texts for run in runs] == [["1"], ["2"], ["3"], ["2"]]


async def test_a_misspelt_hook_is_refused():
    with pytest.raises(UsageError, match="did you mean 'tool_call'"):
        await play(None, extensions=on("toolcall", print))


async def test_an_extension_may_be_async(workspace):
    async def extension(api):
        api.on("tool_call", lambda _: Block("no"))

    assert (await play(workspace, TOUCH, extensions=[extension])).texts == ["Denied: no."]
