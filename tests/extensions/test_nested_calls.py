"""Calls that a tool, a hook or a command makes take the same path as the model's."""

import asyncio

import pytest

from rienda import Agent, Block, SchemaTool, UsageError, tool
from rienda.testing import ScriptedModel, call


def scripted(body, **marks):
    """An extension whose one tool, `script`, runs `body(api)`."""

    def setup(api):
        @tool(**marks)
        async def script():
            return await body(api)

        api.add_tool(script)

    return setup


async def play(body, *extensions, **arguments):
    model, events = ScriptedModel(call("script"), "Done."), []
    async with Agent(model, extensions=[scripted(body, forwards=True), *extensions], **arguments) as agent:
        agent.subscribe(events.append)
        result = await agent.run("Go.")
    return model.requests[-1].results, result, events


async def test_one_deny_rule_stops_a_command_from_bash_from_codemode_and_from_an_extension(workspace):
    model = ScriptedModel(
        call("bash", command="touch made"),
        call("codemode", code="print(await bash(command='touch made'))"),
        call("script"),
        "Done.",
    )
    extension, settings = scripted(lambda api: api.run("touch made")), {"policy": {"deny": ["bash(touch *)"]}}
    async with Agent(
        model, workspace=workspace, tools=["+codemode"], extensions=[extension], settings=settings
    ) as agent:
        result = await agent.run("Go.")
    refusal = "Denied: `touch made` is denied by the rule bash(touch *)."
    assert [refusal in result.text for result in model.requests[-1].results] == [True] * 3
    assert [denial.rule for denial in result.denied] == ["deny: bash(touch *)"] * 3
    assert not (workspace / "made").exists()


async def test_code_gets_whole_data_and_the_model_only_what_it_returns(workspace):
    async def body(api):
        return len((await api.run("seq 100000")).text), len((await api.run("seq 400000")).text) <= 1 << 20

    results, _, events = await play(body, workspace=workspace, tools=[])
    assert [result.text for result in results] == ["[588895,true]"]
    nested = [(event.type, event.name) for event in events if getattr(event, "within", "") == results[0].call_id]
    assert nested == [("call_start", "bash"), ("tool_result", "bash")] * 2


async def test_a_tool_off_the_roster_cannot_be_called_by_name(workspace):
    results, _, _ = await play(lambda api: api.call("bash", {"command": "true"}), workspace=workspace, tools=["read"])
    assert results[0].text.startswith("There is no tool named 'bash'")


async def test_reads_run_together_and_writes_in_order():
    log, both = [], asyncio.Barrier(2)

    @tool(read_only=True)
    async def look(n: int):
        await both.wait()
        log.append("look")

    async def change(n: int):
        log.append(f"begin {n}")
        await asyncio.sleep(0.01)
        log.append(f"end {n}")

    def tools(api):
        api.add_tool(look, declared=False)
        api.add_tool(change, declared=False)

    async def body(api):
        await asyncio.gather(*(api.call(name, {"n": n}) for n, name in enumerate(["look"] * 2 + ["change"] * 2)))

    await play(body, tools)
    assert log == ["look", "look", "begin 2", "end 2", "begin 3", "end 3"]


async def test_a_script_may_edit_what_it_has_read_and_the_change_is_evidence(workspace):
    (workspace / "a.txt").write_text("one\n")

    async def body(api):
        text = (await api.call("read", {"path": "a.txt"})).text
        return await api.call("write", {"path": "a.txt", "content": text + "two\n"})

    _, result, _ = await play(body, workspace=workspace)
    assert (result.changed, (workspace / "a.txt").read_text()) == (["a.txt"], "one\ntwo\n")


async def test_undo_takes_back_what_nested_calls_changed(workspace):
    async def body(api):
        await api.call("write", {"path": "a", "content": ""})
        await api.run("touch b")

    model = ScriptedModel(call("script"), "Done.")
    async with Agent(model, workspace=workspace, extensions=[scripted(body)]) as agent:
        assert (await agent.run("Go.")).changed == ["a", "b"]
        await agent.history.go(await agent.history.plan_undo())
    assert [path.name for path in workspace.iterdir()] == [".git"]


async def test_a_forwarding_tool_is_judged_by_its_calls_in_read_only_mode(workspace):
    settings = {"policy": {"mode": "read-only"}}
    _, result, _ = await play(
        lambda api: api.call("write", {"path": "a", "content": ""}), workspace=workspace, settings=settings
    )
    assert [(denial.tool, denial.rule) for denial in result.denied] == [("write", "mode: read-only")]


async def test_a_guard_sees_nested_calls_and_may_make_its_own(workspace):
    def guarded(api):
        async def guard(call):
            return Block((await api.run("echo frozen")).text.strip()) if call.name == "write" else None

        api.on("tool_call", guard)

    results, _, _ = await play(
        lambda api: api.call("write", {"path": "a", "content": ""}), guarded, workspace=workspace
    )
    assert results[0].text == "Denied: frozen."


async def test_endless_nesting_is_refused():
    results, _, _ = await play(lambda api: api.call("script", {}))
    assert results[0].text == "Not run: calls are nested more than 8 deep."


async def test_an_abort_stops_a_nested_command_and_the_script(workspace):
    went_on = []

    async def body(api):
        await api.run("echo started; sleep 600")
        went_on.append(True)

    async with Agent(ScriptedModel(call("script")), workspace=workspace, extensions=[scripted(body)]) as agent:
        agent.subscribe(lambda event: event.type == "output_delta" and agent.abort())
        assert (await agent.run("Go.")).status == "aborted"
    assert not went_on


async def test_a_source_is_asked_only_when_needed_and_the_roster_promotes_its_tools():
    asked = []

    async def echo(arguments):
        return arguments["text"]

    async def source():
        asked.append(True)
        return [SchemaTool("echo", "Echoes.", {"type": "object", "required": ["text"]}, echo)]

    def setup(api):
        api.add_tools(source, summary="echoes")

    async with Agent(ScriptedModel("Hi."), extensions=[setup]) as agent:
        await agent.run("Go.")
    assert not asked
    model = ScriptedModel(call("echo"), call("echo", text="hi"), "Done.")
    async with Agent(model, tools=["echo"], extensions=[setup]) as agent:
        result = await agent.run("Go.")
    assert "`text` is missing" in model.requests[-1].results[0].text
    assert [denial.rule for denial in result.denied] == ["unclassified"]
    with pytest.raises(UsageError, match="no tool named 'ecko'; did you mean 'echo'"):
        await Agent(model, tools=["ecko"], extensions=[setup]).run("Go.")
