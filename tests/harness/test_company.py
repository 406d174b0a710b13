"""Two agents in one folder."""

import asyncio
import os

import pytest
from support.project import commit, git, put, rienda_here, start_rienda, wait_until
from support.provider import Call

from rienda import Agent
from rienda.testing import ScriptedModel, call

LINES = "".join(f"line {number}\n" for number in range(12))


def bash(command):
    return call("bash", command=command)


def write(path, content):
    return call("write", path=path, content=content)


class Worker:
    def __init__(self, workspace, **options):
        self.model, self.events = ScriptedModel(), []
        self.agent = Agent.from_project(workspace, model=self.model, **options)
        self.agent.subscribe(self.events.append)

    async def __aenter__(self):
        await self.agent.__aenter__()
        return self

    async def __aexit__(self, *_):
        await self.agent.close()

    async def do(self, *steps):
        self.model.steps += [*steps, "Done."]
        return await self.agent.run("Go.")

    def texts(self, kind):
        return [event.text for event in self.events if event.type == kind]

    async def undo(self):
        plan = await self.agent.history.plan_undo()
        await self.agent.history.go(plan)
        return plan


async def exists(path):
    await asyncio.to_thread(wait_until, path.exists)


@pytest.mark.parametrize("theirs", [write("a.txt", "theirs\n"), bash("echo theirs | dd of=a.txt")])
async def test_neither_writes_over_an_edit_that_it_has_not_read(workspace, theirs):
    commit(workspace, {"a.txt": "old\n"})
    async with Worker(workspace) as one, Worker(workspace) as other:
        await other.do(theirs)
        edit = call("edit", path="a.txt", edits=[{"old": "theirs", "new": "mine"}])
        await one.do(bash("touch b"), write("a.txt", "mine\n"), bash("echo mine > a.txt"), bash("rm a.txt"), edit)
        assert [("Read it first" in text) for text in one.texts("tool_result")] == [False, True, True, True, True]
        assert (workspace / "a.txt").read_text() == "theirs\n"
        await one.do(bash("cat a.txt"), edit)
        assert (workspace / "a.txt").read_text() == "mine\n"
        await other.do(bash("git show HEAD:a.txt | dd of=a.txt"))
        assert other.texts("notice") == ["A command changed a.txt over another rienda's edit. /undo puts that back."]
        await other.undo()
        assert (workspace / "a.txt").read_text() == "mine\n"


@pytest.mark.parametrize("arrives_first", [True, False])
@pytest.mark.parametrize("by_command", [True, False])
async def test_undo_leaves_what_the_other_did_during_a_command(workspace, by_command, arrives_first):
    commit(workspace, {"both.txt": LINES, ".gitignore": "started\ngo\n"})
    other = Worker(workspace)
    async with Worker(workspace) as one:
        if arrives_first:
            await other.__aenter__()
        first = call("edit", path="both.txt", edits=[{"old": "line 0\n", "new": "mine\n"}])
        waiting = bash("echo 1 | dd of=mine.txt; touch started; until [ -e go ]; do sleep 0.01; done")
        running = asyncio.create_task(one.do(first, waiting))
        await exists(workspace / "started")
        async with other:
            last = call("edit", path="both.txt", edits=[{"old": "line 11\n", "new": "theirs\n"}])
            new = bash("echo 2 > theirs.txt") if by_command else write("theirs.txt", "2\n")
            await other.do(call("read", path="both.txt"), last, new)
        put(workspace, {"go": ""})
        await running
        plan = await one.undo()
    assert (workspace / "both.txt").read_text() == LINES.replace("line 11\n", "theirs\n")
    assert (workspace / "theirs.txt").read_text() == "2\n"
    assert "theirs.txt: another rienda may have changed it" in plan.unrestorable
    assert (workspace / "mine.txt").exists() == by_command  # two commands at once: either may have made it


async def test_what_the_other_wrote_is_no_change_of_this_run(workspace, home):
    async with Worker(workspace) as one, Worker(workspace) as other:

        async def meanwhile(_):
            await other.do(write("theirs.txt", "2\n"), bash("echo 3 > built.txt"))
            return "Done."

        one.model.steps += [bash("echo 1 > mine.txt"), meanwhile]
        assert (await one.agent.run("Go.")).changed == ["mine.txt"]
        assert (await one.undo()).files[0].path == "mine.txt"
    assert sorted(os.listdir(workspace)) == [".git", "built.txt", "theirs.txt"]
    assert os.listdir(home / ".rienda/cache/company") == []


def test_a_second_rienda_is_told_and_a_killed_one_is_not_company(workspace, provider):
    provider.play(Call("bash", {"command": "touch started; sleep 60"}), "Hello.", "Hello.")
    with start_rienda(workspace, "-p", "Wait.") as first:
        wait_until((workspace / "started").exists)
        second = rienda_here(workspace, "-p", "--no-session", "Hi.")
        first.kill()
    assert "Another rienda is working in this folder" in second.stderr
    assert "--worktree" in second.stderr
    assert "Another rienda" not in rienda_here(workspace, "-p", "Hi.").stderr


def test_a_worktree_is_a_checkout_of_its_own_and_making_it_runs_nothing(workspace, provider, home):
    script = f"#!/bin/sh\ntouch {home}/ran\ncat\n"
    commit(workspace, {"src/a.txt": "old\n", ".gitattributes": "*.txt filter=x\n", "x.sh": script})
    put(workspace, {".git/hooks/post-checkout": script, "src/task.md": "Rewrite a.txt."})
    (workspace / ".git/hooks/post-checkout").chmod(0o755)
    git(workspace, "config", "filter.x.smudge", "sh x.sh")
    git(workspace, "config", "filter.x.required", "true")
    provider.play(Call("write", {"path": "a.txt", "content": "new\n"}), "Done.", "Still here.")
    done = rienda_here(workspace / "src", "-p", "--worktree=fix", "@task.md")
    tree = home / "shop.worktrees/fix"
    assert (done.code, (tree / "src/a.txt").read_text(), (workspace / "src/a.txt").read_text()) == (0, "new\n", "old\n")
    assert git(tree, "branch", "--show-current") == "rienda/fix\n"
    assert not (home / "ran").exists()
    assert "no session to continue" not in rienda_here(workspace, "-p", "-c", "--worktree=fix", "And?").stderr
    refused = rienda_here(workspace, "-p", "--worktree=../up", "Go.")
    assert (refused.code, "cannot name a worktree" in refused.stderr) == (2, True)
