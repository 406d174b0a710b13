import contextlib
import json
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import commit, git, play, put
from support.terminal import Terminal

from rienda import Agent, UsageError
from rienda.batteries.git.status import Status, unquoted
from rienda.testing import Reply, ScriptedModel, Usage, call

DRAFT = json.dumps({"subject": "cart: fix the total", "body": "It was wrong."})
ODD = ["-rf", "*", "a b;$(touch pwned)'\"", "new\nline\x1b[2J", "año", ":(top)x", os.fsdecode(b"caf\xe9")]


class Person:
    """Gives these answers in turn. One that is a function is called first."""

    def __init__(self, *answers):
        self.answers, self.questions, self.approvals, self.events = list(answers), [], [], []

    def __call__(self, question):
        self.questions.append(question)
        answer = self.answers.pop(0)
        return answer() if callable(answer) else answer

    @property
    def seen(self):
        return "\n".join(event.text for event in self.events if event.type == "notice")


@contextlib.asynccontextmanager
async def session(folder, person, model=None, attended=True, **options):
    approver, questioner = person.approvals.append, person if attended else None
    model = model or ScriptedModel(DRAFT)
    async with Agent.from_project(folder, model=model, approver=approver, questioner=questioner, **options) as agent:
        agent.subscribe(person.events.append)
        yield agent.extensions.run
    assert (person.approvals, person.answers) == ([], [])


def staged(workspace):
    listed = git(workspace, "diff", "--cached", "--name-only").splitlines()
    return sorted(map(unquoted, listed))


def hook(workspace, script):
    put(workspace, {".git/hooks/pre-commit": f"#!/bin/sh\n{script}\n"})
    (workspace / ".git/hooks/pre-commit").chmod(0o755)


async def test_odd_names_are_staged_and_unstaged_as_they_are_from_a_subfolder(workspace):
    put(workspace, {f"sub/{name}": "x\n" for name in ODD} | {"other": "y\n", ".env": "TOKEN=hidden"})
    person = Person("Stage 'sub/new\\nline\\x1b[2J' (new)", "Done")
    async with session(workspace / "sub", person, settings={"policy": {"mode": "ask"}}) as run:
        await run("git", "stage '*' -rf")
        assert staged(workspace) == ["sub/*", "sub/-rf"]
        await run("git")
        await run("git", "unstage '*'")
        assert staged(workspace) == ["sub/-rf", "sub/new\nline\x1b[2J"]
        await run("git", "diff ../other ./-rf")
        await run("git", f"stage {workspace}/sub/año")
        assert "sub/año" in staged(workspace)
        await run("git", "stage .")
        with pytest.raises(UsageError, match="it takes no flags"):
            await run("git", "diff --staged")
        with pytest.raises(UsageError, match=r"nothing at '\.\./\.env' is left to stage"):
            await run("git", "stage ../.env")
    assert staged(workspace) == sorted(f"sub/{name}" for name in ODD)
    diffs = [event.text for event in person.events if event.type == "notice" and event.diff]
    assert [diff.split("\n")[-1] for diff in diffs] == ["+x", "+y"]
    assert "\x1b" not in person.seen


async def test_the_draft_is_billed_holds_no_secret_and_is_committed_as_edited(workspace, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "known-0123456789")
    commit(workspace, {"cart.py": "total = 1\n"})
    key = "-----BEGIN RSA PRIVATE KEY-----\nshaped\n"
    put(workspace, {"cart.py": "total = 2  # known-0123456789\n", ".env": "A=hidden\n", "k.txt": key, "left": "out"})
    git(workspace, "add", "cart.py", ".env", "k.txt")
    hook(workspace, "touch ran; touch ../escaped; true")
    message = "-m $(touch pwned) `id` 'it's' ñ\n\n# stays"
    model = ScriptedModel("Not JSON.", Reply(DRAFT, usage=Usage(70, output=9)))
    person = Person("Edit the message", message + "\x1b \n\n", "Commit")
    async with session(workspace, person, model) as run:
        assert await run("commit", "for the sale") is None
    prompt = model.requests[0].messages[0].text
    assert model.requests[0].tools == []
    assert [part for part in ("Add files", "+total = 2", "for the sale") if part not in prompt] == []
    assert [part for part in ("known-0", "A=hidden", "shaped") if part in prompt] == []
    assert [event.usage.input for event in person.events if event.type == "spent"][1:] == [70]
    assert person.questions[1].draft == "cart: fix the total\n\nIt was wrong."
    assert git(workspace, "log", "-1", "--format=%B").strip() == message
    assert git(workspace, "status", "--short") == "?? left\n?? ran\n"
    assert not (workspace.parent / "escaped").exists()
    assert "seems to hold a secret" in person.seen
    assert "A hook made" not in person.seen


async def test_nothing_is_committed_that_was_not_shown(workspace):
    put(workspace, {"a": "1\n", "by-hook": "2\n", "meanwhile": "3\n"})
    git(workspace, "add", "a")
    hook(workspace, "git add by-hook")

    def staged_elsewhere():
        git(workspace, "add", "meanwhile")
        return "Commit"

    def still_no_commit():
        assert git(workspace, "rev-list", "--all") == ""
        assert "+2" in person.seen
        return "Commit"

    person = Person(staged_elsewhere, "Commit", still_no_commit)
    async with session(workspace, person) as run:
        await run("commit")
    assert [question.text.split()[1] for question in person.questions] == ["1", "2", "3"]
    assert git(workspace, "log", "--format=%s", "--name-only").split("\n")[2:5] == ["a", "by-hook", "meanwhile"]


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("options", "answers", "cause"),
    [
        ({}, ["Typed by hand", "Commit"], r"(?s)lint failed.*The message was:\nTyped by hand"),
        ({"settings": {"policy": {"mode": "read-only"}}}, ["Commit"], "read-only"),
        ({"settings": {"policy": {"deny": ["git(write)"]}}}, ["Commit"], r"denied by the rule git\(write\)"),
        ({"attended": False}, [], r"(?s)nobody is here.*cart: fix the total"),
    ],
)
async def test_a_commit_that_may_not_be_made_says_why(workspace, options, answers, cause):
    put(workspace, {"a": "1\n"})
    git(workspace, "add", "a")
    hook(workspace, "echo lint failed; exit 1")
    async with session(workspace, Person(*answers), None if options else ScriptedModel(), **options) as run:
        with pytest.raises(UsageError, match=cause):
            await run("commit")
    assert (git(workspace, "rev-list", "--all"), staged(workspace)) == ("", ["a"])


@pytest.mark.exhaustive
async def test_every_kind_of_change_is_committed_from_a_worktree_whatever_its_settings(workspace, home):
    commit(workspace, {"moved": "1\n" * 30, "gone": "2\n", "mode": "3\n", "now-a-folder": "4\n"})
    habits = (
        "[color]\nui = always\n[diff]\nrenames = copies\n[core]\nquotePath = false\n[status]\nshowUntrackedFiles = no\n"
    )
    put(workspace, {".git/config": (workspace / ".git/config").read_text() + habits})
    git(workspace, "worktree", "add", "--quiet", str(tree := home / "side"))
    git(tree, "mv", "moved", "ñ a")
    git(tree, "rm", "--quiet", "gone", "now-a-folder")
    put(tree, {"now-a-folder/in": "x", "binary": b"\0\1", "-": "dash\n"})
    (tree / "mode").chmod(0o755)
    (tree / "link").symlink_to("mode")
    person = Person("Show the diff", "Stage all 5 files", "Commit what is staged", "Commit")
    async with session(tree, person) as run:
        await run("git")
    assert person.seen.count("+dash") == 2
    assert git(tree, "status", "--porcelain", "--untracked-files") == ""
    assert git(tree, "rev-list", "--count", "HEAD") == "2\n"


@pytest.mark.exhaustive
async def test_a_merge_is_left_to_git(workspace):
    commit(workspace, {"a": "1\n"})
    git(workspace, "branch", "side")
    commit(workspace, {"a": "2\n"})
    git(workspace, "switch", "--quiet", "side")
    commit(workspace, {"a": "3\n"})
    assert subprocess.run(["git", "merge", "main"], cwd=workspace, capture_output=True).returncode == 1
    async with session(workspace, Person(), attended=False) as run:
        with pytest.raises(UsageError, match="a has a conflict"):
            await run("commit")
        await run("git", "stage a")
        with pytest.raises(UsageError, match="a merge is under way"):
            await run("commit")


async def test_a_tool_of_the_models_cannot_speak_for_the_person(workspace):
    put(workspace, {"a": "1\n"})

    def extension(api):
        async def stage() -> str:
            """Stages it."""
            return (await api.run("git add a", by_person=True)).text

        api.add_tool(stage)

    played = await play(workspace, call("stage"), extensions=[extension])
    assert ([denial.rule for denial in played.result.denied], staged(workspace)) == (["protected: .git"], [])


@given(st.binary(min_size=1).filter(lambda name: b"\0" not in name))
def test_any_name_is_read_back_and_shown_on_one_line(name):
    quoted = "".join(f"\\{byte:03o}" for byte in name)
    (change,) = Status.parse(f'warning: x\n# branch.oid (initial)\n# branch.head main\n? "{quoted}"\n').unstaged
    assert os.fsencode(change.path) == name
    assert change.name.isprintable()


def test_in_the_terminal_with_the_small_role(workspace, provider, home):
    commit(workspace, {"cart.py": "total = 1\n"})
    put(workspace, {"cart.py": "total = 2\n", "notes.md": "Later.\n"})
    settings = home / ".rienda/harness.toml"
    settings.write_text(settings.read_text().replace("[roles]\n", '[roles]\nsmall = "anthropic/scripted"\n'))
    provider.play(DRAFT)
    with contextlib.closing(Terminal(workspace)) as terminal:
        terminal.idle()
        terminal.send("/git")
        terminal.choose("Show the diff")
        terminal.see("+total = 2", "+Later.")
        terminal.choose("Stage cart.py")
        terminal.choose("Commit what is staged")
        terminal.see("It was wrong.", "Commit 1 file to main")
        terminal.choose("Commit")
        terminal.see("Committed ")
        assert "porcelain" not in terminal.text
        assert terminal.quit() == 0
    assert provider.requests[0].path.endswith("/messages")
    assert git(workspace, "log", "-1", "--format=%s", "--name-only") == "cart: fix the total\n\ncart.py\n"
