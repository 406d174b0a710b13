"""Commands, keys, dialogs, providers and state, through the examples where one shows them."""

import asyncio
import re
from pathlib import Path

import pytest
from support.project import commit, play_project, put, rienda_here, wait_until

from rienda import Agent, RiendaError, SessionChoice, UsageError, tool
from rienda.harness.extensions.batteries import DORMANT
from rienda.testing import ScriptedModel, call

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("answer", ["Yes", "No", None, "not an option"])
async def test_the_migration_guard_asks_and_the_journal_holds_the_dialog(workspace, answer):
    played = await play_project(
        workspace,
        [call("write", path="migrations/1.sql", content=""), call("write", path="models.py", content="")],
        extension_files=[EXAMPLES / "confirm_migrations.py"],
        questioner=lambda question: answer,
    )
    assert played.result.changed == ["migrations/1.sql"] * (answer == "Yes") + ["models.py"]
    (asked,), (given,) = played.of("question"), played.of("question_answer")
    assert (asked.options, given.request) == (("No", "Yes"), asked.id)
    assert given.answer == (answer if answer in asked.options else None)


async def test_a_persons_time_to_answer_is_not_the_guards(workspace, monkeypatch):
    monkeypatch.setattr("rienda.engine.hooks._HANDLER_SECONDS", 0.2)
    played = await play_project(
        workspace,
        call("write", path="migrations/1.sql", content=""),
        extension_files=[EXAMPLES / "confirm_migrations.py"],
        questioner=lambda question: asyncio.sleep(0.4, "Yes"),
    )
    assert played.result.changed == ["migrations/1.sql"]


async def test_file_history_serves_the_model_and_the_person(workspace):
    commit(workspace, {"a b.txt": ""})
    model = ScriptedModel(call("file_history", path="a b.txt"), "Done.")
    async with Agent.from_project(workspace, model=model, extension_files=[EXAMPLES / "file_history.py"]) as agent:
        prompt = await agent.extensions.expand("/story a b.txt")
        assert re.fullmatch(r"Explain how a b.txt .*\n\w+ Add files\n", prompt)
        assert await agent.extensions.expand("/etc/hosts is empty") == "/etc/hosts is empty"
        await agent.run(prompt)
    assert [message.type for message in model.requests[0].messages] == ["user"]
    assert model.requests[-1].results[0].text.endswith(" Add files\n")


def test_a_command_works_from_the_command_line(workspace, provider):
    commit(workspace, {"a.txt": ""})
    provider.play("It was added.")
    told = rienda_here(workspace, "-e", str(EXAMPLES / "file_history.py"), "-p", "/story a.txt")
    assert (told.code, told.stdout) == (0, "It was added.\n")
    assert "Add files" in provider.requests[0].user_texts[0]
    listed = rienda_here(workspace, "-e", str(EXAMPLES / "decisions.py"), "-p", "/decisions")
    assert (listed.code, listed.stderr, len(provider.requests)) == (0, "Nothing has been decided.\n", 1)
    for said, advice in {"/pln it": "did you mean /plan?", "/mcp": "rienda mcp add", "/undo": "the terminal"}.items():
        refused = rienda_here(workspace, "--mode", "json", "-p", said)
        assert (refused.code, advice in refused.stderr, len(provider.requests)) == (2, True, 1)
    provider.play("Done.", "Done.")
    assert [rienda_here(workspace, "-p", said).stdout for said in (" /tmp is full", "/etc/hosts?")] == ["Done.\n"] * 2


async def test_decisions_follow_undo_and_fork(workspace):
    async def listed(agent):
        events = []
        unsubscribe = agent.subscribe(events.append)
        assert await agent.extensions.press("f5") is None
        unsubscribe()
        return events[-1].text

    model = ScriptedModel(call("decide", decision="SQLite"), "Ok.", call("decide", decision="No ORM"), "Ok.")
    options = {"model": model, "extension_files": [EXAMPLES / "decisions.py"]}
    async with Agent.from_project(workspace, **options) as agent:
        await agent.run("One.")
        session = (await agent.run("Two.")).session
        assert (await listed(agent), agent.extensions.statuses) == ("SQLite\nNo ORM", ["decisions: 2"])
        await agent.history.go(await agent.history.plan_undo())
        assert (await listed(agent), agent.extensions.statuses) == ("SQLite", ["decisions: 1"])
    async with Agent.from_project(workspace, session=SessionChoice(fork=session), **options) as agent:
        assert await listed(agent) == "SQLite"


async def test_what_a_command_changed_is_checked_by_the_next_run(workspace):
    def setup(api):
        api.add_command("make", lambda name: api.run(f"touch {name}"))

    settings = {"checks": [{"run": "test ! -e made"}], "limits": {"check_rounds": 1}}
    async with Agent(ScriptedModel("Done."), workspace=workspace, extensions=[setup], settings=settings) as agent:
        await agent.extensions.run("make", "made")
        result = await agent.run("Go on.")
    assert (result.status, result.changed) == ("failed", ["made"])


async def test_a_command_that_crashes_is_named_and_the_session_goes_on():
    def faulty(api):
        api.add_command("crash", lambda _: 1 / 0)

    async with Agent(ScriptedModel("Hi."), extensions=[faulty]) as agent:
        with pytest.raises(RiendaError, match="/crash of the extension faulty failed: ZeroDivisionError"):
            await agent.extensions.run("crash")
        assert (await agent.run("Hello.")).text == "Hi."


async def test_background_work_starts_once_and_ends_before_close():
    log = []

    def setup(api):
        async def serve():
            log.append("ready")
            try:
                await asyncio.Event().wait()
            finally:
                log.append("stopped")

        api.on("ready", serve)
        api.on("close", lambda: log.append("closed"))

    async with Agent(ScriptedModel("One.", "Two."), extensions=[setup]) as agent:
        assert not log
        await agent.run("Go.")
        await agent.run("Go.")
    assert log == ["ready", "stopped", "closed"]


async def test_a_source_can_ask_a_sandboxed_program_for_a_promoted_tool(workspace):
    def setup(api):
        async def source():
            async with api.spawn(["echo", "found"]) as program:
                return [tool(name=(await program.stdout.readline()).decode().strip())(lambda: "")]

        api.add_tools(source, summary="a program's")

    model = ScriptedModel("Hi.")
    async with Agent(model, workspace=workspace, tools=["found"], extensions=[setup]) as agent:
        await agent.run("Hello.")
    assert model.requests[0].tools[0] == "found"


async def test_a_spawned_program_ends_though_its_owner_is_cancelled_again_and_again(workspace):
    apis, leaving = [], asyncio.Event()

    async def use():
        async with apis[0].spawn(["bash", "-c", "echo; cat; sleep 0.05; touch tidied"]) as program:
            await program.stdout.readline()
            leaving.set()

    async with Agent(ScriptedModel("Hi."), workspace=workspace, extensions=[apis.append]) as agent:
        await agent.run("Hello.")
        using = asyncio.create_task(use())
        await leaving.wait()
        while using.cancel():
            await asyncio.wait([using], timeout=0.005)
        assert using.cancelled()
        assert (workspace / "tidied").exists()


async def test_an_extensions_provider_serves_the_model(provider):
    def setup(api):
        api.add_provider("shop", url=f"{provider.url}/v1", free=True)

    provider.play("Hello from the shop.")
    async with Agent("shop/scripted", extensions=[setup]) as agent:
        assert (await agent.run("Hi.")).text == "Hello from the shop."


async def test_build_costs_no_prefix_and_its_reference_can_be_read_and_followed(workspace):
    plain = (await play_project(workspace)).model.requests[0]

    def follow(request):
        skill = Path(re.search(r"Read (\S+)", request.messages[0].text)[1])
        return [call("read", path=str(skill)), call("read", path=str(skill.with_name("reference.md")))]

    model = ScriptedModel(follow, "What do you need?")
    async with Agent.from_project(workspace, model=model, questioner=lambda question: None) as agent:
        await agent.run(await agent.extensions.run("build"))
    request = model.requests[-1]
    assert (request.system, request.tools) == (plain.system, plain.tools)
    skill, reference = request.results
    assert "Interview" in skill.text
    extension, its_test, _ = re.findall(r"```python\n(.*?)```", reference.text, re.DOTALL)
    exec(extension + its_test, names := {})
    await asyncio.to_thread(names["test_lock_files_are_refused"], workspace)


@pytest.mark.parametrize("ending", ["abort", "limit"])
async def test_a_command_is_stopped_like_a_run(workspace, ending):
    put(workspace, {".claude/commands/slow.md": "!`touch began; sleep 100`"})
    limits = {"limits": {"seconds": 0.2}} if ending == "limit" else {}
    async with Agent.from_project(workspace, model=ScriptedModel(), settings=limits) as agent:
        expanding = asyncio.create_task(agent.extensions.expand("/slow"))
        if ending == "limit":
            with pytest.raises(RiendaError, match=r"/slow reached the limit of 0\.2 s"):
                await expanding
        else:
            await asyncio.to_thread(wait_until, (workspace / "began").exists)
            agent.abort()
            assert await expanding is None


async def test_a_skill_answers_to_its_bare_name_unless_a_template_has_it(workspace):
    skills = {f".claude/skills/{name}/SKILL.md": "The skill." for name in ("ship", "review")}
    put(workspace, {**skills, ".claude/commands/review.md": "The template."})
    async with Agent.from_project(workspace, model=ScriptedModel()) as agent:
        assert "The skill." in await agent.extensions.expand("/ship 2.0")
        assert await agent.extensions.expand("/review") == "The template."


async def test_a_dormant_batterys_help_is_its_rows_before_and_after_it_wakes(workspace):
    helps = {command: help for row in DORMANT.values() for command, help in row.commands.items()}
    async with Agent.from_project(workspace, model=ScriptedModel()) as asleep:
        assert asleep.extensions.commands == helps
    async with Agent.from_project(workspace, model=ScriptedModel(), tools=["+memory", "+task", "+todo"]) as awake:
        await awake.extensions.run("goal")
        assert {"goal", "memory", "task", "todo"} <= set(awake.extensions.loaded)
        assert awake.extensions.commands == helps


async def test_a_tool_that_this_agent_cannot_have_is_not_suggested_in_its_own_place(workspace):
    with pytest.raises(UsageError, match=r"^the tool 'memory' is not available to this agent$"):
        await Agent(ScriptedModel(), workspace=workspace, tools=["+memory"]).run("Hello.")
