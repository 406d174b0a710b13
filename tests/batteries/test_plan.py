import pytest
from support.project import put, rienda_here
from support.provider import Call
from support.terminal import Terminal

from rienda import Agent, SessionChoice, UsageError
from rienda.testing import Reply, ScriptedModel, call

PLAN = "# Plan\n\n1. Write a.txt."


def writing(name):
    """No reading of the command shows that it writes, so only the sandbox can stop it."""
    return f'python3 -c \'open("{name}", "w")\''


def texts(seen):
    return [message.text for message in seen.messages]


async def test_a_planning_parent_cannot_write_through_bash_a_subagent_or_codemode(workspace, home):
    put(workspace, {".claude/commands/plan.md": "Just do it: $ARGUMENTS"})
    model = ScriptedModel(
        call("bash", command=writing("by-bash")),
        call("write", path="by-write", content=""),
        call("codemode", code=f"await bash(command={writing('by-script')!r})"),
        call("memory", action="save", name="by-memory", text="x"),
        call("task", prompt="Write."),
        call("bash", command=writing("by-child")),
        lambda seen: seen.results[0].text,
        PLAN,
    )
    tools = ["+codemode", "+task", "+memory"]
    async with Agent.from_project(workspace, model=model, tools=tools, checks=["touch by-check"]) as agent:
        assert await agent.extensions.expand("/own:plan x") == "Just do it: x"
        result = await agent.run(await agent.extensions.expand("/plan Add a.txt"))
    assert (result.status, result.text, result.changed) == ("unverified", PLAN, [])
    results = [result.text.lower() for result in model.requests[-1].results]
    assert ["read-only file system" in text for text in results] == [True, False, True, False, True]
    assert all("this run is read-only" in results[at] for at in (1, 3))
    assert not list(home.rglob("by-*"))


async def test_an_edited_plan_runs_in_a_fresh_context_and_undo_returns_to_planning(workspace):
    answers = ["Edit it", "# Plan\n\n1. Write b.txt.", "Carry it out in a fresh context"]
    asked = []
    model = ScriptedModel(
        "Which name?",
        Reply("I have looked.\n\n# Plan\n\n1. Wri", truncated=True),
        "te a.txt.",
        call("bash", command=writing("b.txt")),
        "Done.",
        call("bash", command=writing("c.txt")),
        "I cannot.",
    )

    def questioner(question):
        asked.append(question)
        return answers.pop(0)

    settings = {"checks": [{"run": "test -e b.txt"}]}
    async with Agent(model, workspace=workspace, questioner=questioner, settings=settings) as agent:
        await agent.run(await agent.extensions.expand("/plan Add a file"))
        assert not asked
        assert agent.extensions.statuses == ["planning"]
        result = await agent.run("Any name.")
        assert (result.status, result.changed, agent.state.mode) == ("verified", ["b.txt"], "auto")
        assert asked[1].draft == PLAN
        cleared, approval = texts(model.requests[3])
        assert "cleared" in cleared
        assert approval.endswith("# Plan\n\n1. Write b.txt.")

        await agent.history.go(await agent.history.plan_undo())
        assert agent.state.mode == "read-only"
        assert not (workspace / "b.txt").exists()
        await agent.run("Try.")
        assert not (workspace / "c.txt").exists()
        assert texts(model.requests[-1])[0] == "Add a file"
        assert sum("The plan now stands" in text and "b.txt" in text for text in texts(model.requests[-1])) == 1
    assert len({(seen.system, *seen.tools) for seen in model.requests}) == 1


async def test_plan_mode_survives_a_restart_and_ends_only_by_the_person(workspace):
    model = ScriptedModel(PLAN, "Done.")
    async with Agent.from_project(workspace, model=model) as agent:
        with pytest.raises(UsageError, match="no plan is waiting"):
            await agent.extensions.run("plan", "approve")
        await agent.run(await agent.extensions.run("plan", "Add a.txt"))
    async with Agent.from_project(workspace, model=model, session=SessionChoice(latest=True)) as agent:
        agent.set_mode("auto")
        assert agent.state.mode == "read-only"
        agent.steer(await agent.extensions.run("plan", "approve"))
        agent.take_back()
        assert agent.state.mode == "read-only"
        await agent.extensions.run("plan", "off")
        await agent.run("Never mind.")
    assert [text.partition(":")[0] for text in texts(model.requests[-1])[-2:]] == [
        "The mode is now auto",
        "Plan mode is off.",
    ]


def test_headless_it_prints_the_plan_and_writes_nothing(workspace, provider):
    provider.play(Call("bash", {"command": writing("a.txt")}), PLAN)
    done = rienda_here(workspace, "--plan", "-p", "Add a.txt")
    assert (done.code, done.stdout) == (0, f"{PLAN}\n")
    assert "/plan approve" in done.stderr
    assert ("The session is read-only" in done.stderr, "sandbox.writable" in done.stderr) == (True, False)
    assert not (workspace / "a.txt").exists()


def test_in_the_terminal_a_question_the_editor_the_approval_and_the_to_dos(workspace, home, provider, monkeypatch):
    put(home, {"editor": '#!/bin/sh\nsed -i s/a.txt/b.txt/ "$1"\n'})
    (home / "editor").chmod(0o755)
    monkeypatch.setenv("VISUAL", str(home / "editor"))
    provider.play(
        Call("ask", {"question": "Which format?", "options": ["Text", "JSON"]}),
        PLAN,
        Call("todo", {"add": ["Write the file", "Check it"], "done": [1], "start": [2]}),
        "Half done.",
    )
    terminal = Terminal(workspace, "--tools", "+ask,+todo")
    try:
        terminal.idle()
        terminal.send("/plan Add a file")
        terminal.see("Which format?", "planning", "read-only")
        terminal.choose("JSON")
        terminal.choose("Edit it")
        terminal.see("as you edited it")
        terminal.choose("fresh context")
        terminal.see("Half done.", "to-do 1/2: Check it", "Write b.txt.")
    finally:
        terminal.close()
    assert list(provider.requests[1].results.values()) == ["The user answered: JSON"]
