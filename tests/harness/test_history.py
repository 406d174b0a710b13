"""Going back and forth in a session, with the files."""

import asyncio
import base64
import os
import random
import stat
import subprocess

import pytest
from support.project import commit, git, put, rienda_here

from rienda import Agent, SessionChoice, UsageError
from rienda.testing import ScriptedModel, call

LINES = "".join(f"line {number}\n" for number in range(12))
IGNORED = "Any commit that a command made, or change to a file that git ignores"


def bash(command):
    return call("bash", command=command)


def write(path, content):
    return call("write", path=path, content=content)


def edit(path, old, new):
    return call("edit", path=path, edits=[{"old": old, "new": new}])


async def approve(_):
    return True


class Sitting:
    """An agent as the command line builds it, with a script that grows."""

    def __init__(self, workspace, attended=True, **options):
        self.model = ScriptedModel()
        self.agent = Agent.from_project(workspace, model=self.model, approver=approve if attended else None, **options)

    async def __aenter__(self):
        self.history = (await self.agent.__aenter__()).history
        return self

    async def __aexit__(self, *_):
        await self.agent.close()

    async def say(self, prompt, *steps):
        self.model.steps += [*steps, f"Did {prompt}"]
        return await self.agent.run(prompt)

    async def undo(self, **choices):
        return await self.history.go(await self.history.plan_undo(), **choices)

    async def redo(self):
        return await self.history.go(await self.history.plan_redo())

    async def go_to(self, text):
        (point,) = (point for point in self.history.points() if point.text == text)
        return await self.history.go(await self.history.plan(point.id))

    @property
    def heard(self):
        return [message.text for message in self.model.requests[-1].messages]


def tree(folder):
    """Each file's content and whether it can be run, and each link's target."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (folder / parent / name for name in (*folders, *names)):
            if path.is_symlink():
                found[str(path.relative_to(folder))] = os.readlink(path)
            elif path.is_file():
                found[str(path.relative_to(folder))] = path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR)
    return found


def actions(plan):
    return {file.path: file.action + "!" * file.conflict + "?" * file.unclear for file in plan.files}


both_ways = pytest.mark.parametrize("attended", [True, False], ids=["attended", "unattended"])


@both_ways
async def test_undo_reverts_the_agents_changes_alone_and_redo_brings_them_back(workspace, attended):
    commit(workspace, {"a.txt": "a\r\n", "run.sh": "echo\n", "one": "1", "two/inner": "2", ".gitignore": "*.local\n"})
    put(workspace, {"untracked.txt": "u\n", "my.local": "mine\n", "key.pem": "k\n"})
    (workspace / "key.pem").chmod(0o600)
    before = tree(workspace)
    script = "chmod +x run.sh; rm -r one two key.pem; mkdir one; echo 3 > one/a; ln -s a.txt two; touch $'odd\\n\\xff'"
    async with Sitting(workspace, attended) as sitting:
        steps = bash("echo b >> a.txt"), edit("a.txt", "b", "c"), edit("my.local", "mine", "its"), bash(script)
        await sitting.say("work", *steps, write("new/deep/n.txt", "n\n"), bash("echo m >> new/deep/n.txt"))
        put(workspace, {"later.txt": "mine\n"})
        after, plan = tree(workspace), await sitting.history.plan_undo()
        assert (plan.prompt, plan.unrestorable) == ("work", [IGNORED])
        unclear = {file.path for file in plan.files if file.unclear}
        assert unclear == (set() if attended else {file.path for file in plan.files} - {"my.local"})
        assert len(await sitting.history.go(plan)) == 10
        assert tree(workspace) == {**before, "later.txt": (b"mine\n", False)}
        assert not (workspace / "new").exists()
        assert stat.S_IMODE((workspace / "key.pem").stat().st_mode) == 0o600
        assert await sitting.history.plan_undo() is None
        await sitting.redo()
        assert (tree(workspace), await sitting.history.plan_redo()) == (after, None)


async def test_a_later_edit_is_merged_or_left_alone_and_overwriting_it_can_be_redone(workspace):
    put(workspace, {"far.txt": LINES, "near.txt": LINES})
    async with Sitting(workspace) as sitting:
        await sitting.say("work", bash("sed -i 's/line 2/agent/' *.txt"), write("new.txt", "n\n"))
        changed = LINES.replace("line 2", "agent")
        mine = {"far.txt": changed + "mine\n", "near.txt": changed.replace("agent", "mine"), "new.txt": "mine\n"}
        put(workspace, mine)
        edited, plan = tree(workspace), await sitting.history.plan_undo()
        assert actions(plan) == {"far.txt": "merge", "near.txt": "restore!", "new.txt": "delete!"}
        assert await sitting.history.go(plan, overwrite=["near.txt"]) == ["far.txt", "near.txt"]
        assert [(workspace / name).read_text() for name in mine] == [LINES + "mine\n", LINES, "mine\n"]
        await sitting.redo()
        assert tree(workspace) == edited


async def test_each_file_is_checked_again_and_a_stale_plan_is_refused(workspace):
    async with Sitting(workspace) as sitting:
        await sitting.say("work", [write(name, "agent\n") for name in "abc"])
        put(workspace, {"b": "seen\n"})
        plan = await sitting.history.plan_undo()
        put(workspace, {"a": "unseen\n", "b": "unseen\n"})
        assert await sitting.history.go(plan, overwrite=["a", "b"]) == ["c"]
        with pytest.raises(UsageError, match="gone on"):
            await sitting.history.go(plan)


async def test_what_the_person_edits_between_two_commands_is_theirs(workspace):
    def meanwhile(_):
        put(workspace, {"mine.txt": "mine\n"})
        return bash("touch b")

    async with Sitting(workspace) as sitting:
        await sitting.say("work", bash("touch a"), meanwhile)
        plan = await sitting.history.plan_undo()
        assert [(file.path, file.by) for file in plan.files] == [("a", "touch a"), ("b", "touch b")]


@both_ways
async def test_a_file_that_a_command_put_back_is_not_replayed(workspace, attended):
    put(workspace, {"a": "a\n"})
    before = tree(workspace)
    async with Sitting(workspace, attended) as sitting:
        await sitting.say("work", write("a", "b\n"), write("new", "n\n"), bash("echo a > a; rm new"))
        assert (await sitting.undo(), await sitting.go_to("Did work"), tree(workspace)) == ([], [], before)


async def test_staged_work_newer_commits_and_nested_repositories_are_untouched(workspace):
    (inner := workspace / "vendor").mkdir()
    git(inner, "init", "--quiet")
    commit(inner, {"lib.txt": "l\n"})
    commit(workspace, {"a.txt": "a\n"})
    before = tree(workspace)
    async with Sitting(workspace) as sitting:
        await sitting.say("work", bash("echo b | tee -a a.txt vendor/lib.txt new.txt"))
        git(workspace, "commit", "--quiet", "--all", "--message", "Newer")
        git(workspace, "add", "new.txt")
        repositories = tree(workspace / ".git"), tree(inner / ".git")
        await sitting.undo()
    assert (tree(workspace), tree(workspace / ".git"), tree(inner / ".git")) == (before, *repositories)


@both_ways
async def test_it_says_what_it_cannot_restore_and_leaves_that_alone(workspace, attended):
    put(workspace, {".gitignore": "data/\n", "data/only-copy": "mine\n", "shrunk": bytes(11 << 20)})
    async with Sitting(workspace, attended) as sitting:
        await sitting.say("work", bash("truncate -s 1G huge; echo s > shrunk; : > .gitignore; touch new"))
        plan = await sitting.history.plan_undo()
        assert plan.unrestorable == [
            "data/only-copy: git ignored it, so it was not stored",
            "huge: it is too large to store",
            "shrunk: it is too large to store",
            IGNORED,
        ]
        assert await sitting.history.go(plan) == [".gitignore", "new"]
    assert (workspace / "data/only-copy").read_text() == "mine\n"


@both_ways
async def test_a_file_that_only_came_into_sight_is_not_deleted_as_new(workspace, attended):
    put(workspace, {".gitignore": "*.cfg\n", "added.cfg": "1", "moved.cfg": "2", "stored": "3"})
    line = "git add -f added.cfg; mv moved.cfg moved; mv stored renamed; echo 4 >> renamed; cp -p added.cfg copied"
    async with Sitting(workspace, attended, settings={"policy": {"allow": ["git(write)", "bash(cp *)"]}}) as sitting:
        await sitting.say("work", bash(line))
        plan = await sitting.history.plan_undo()
        assert [note.partition(":")[0] for note in plan.unrestorable[:-1]] == ["added.cfg", "moved"]
        await sitting.history.go(plan)
    assert tree(workspace).keys() == {".gitignore", "added.cfg", "moved", "stored"}


async def test_links_hidden_files_and_protected_files_are_not_written(workspace, home):
    put(workspace, {"sub/a": "a\n", "guarded": "g\n", "secret": "s\n"})
    put(home, {"outside/kept": "k\n"})
    async with Sitting(workspace) as sitting:
        await sitting.say("work", bash("rm -r sub guarded secret"), write("harness.toml", "# approved\n"))
    (workspace / "sub").symlink_to(home / "outside")
    policy = {"protected": ["guarded"], "deny": ["read(secret)"]}
    async with Sitting(workspace, session=SessionChoice(latest=True), settings={"policy": policy}) as sitting:
        plan = await sitting.history.plan_undo()
        reasons = [
            "guarded: it is protected",
            "secret: it is hidden, so it is never stored",
            "sub/a: sub is in its way",
        ]
        assert plan.unrestorable == [*reasons, IGNORED]
        assert await sitting.history.go(plan) == ["harness.toml"]
    assert os.listdir(home / "outside") == ["kept"]


@both_ways
async def test_an_aborted_command_can_be_undone(workspace, attended):
    async with Sitting(workspace, attended) as sitting:
        running = asyncio.create_task(sitting.say("work", bash("touch begun; sleep 100")))
        while not (workspace / "begun").exists():
            await asyncio.sleep(0.01)
        sitting.agent.abort()
        assert (await running).status == "aborted"
        assert await sitting.undo() == ["begun"]


async def test_the_tree_its_branches_and_the_move_survive_a_resume(workspace):
    async with Sitting(workspace) as sitting:
        await sitting.say("one", write("a", "1\n"))
        await sitting.say("two", bash("echo 2 >> a"))
        await sitting.undo()
        await sitting.say("three", bash("echo 3 >> a"))
        assert "two" not in sitting.heard
        assert await sitting.history.plan_redo() is None
        await sitting.go_to("Did two")
    async with Sitting(workspace, session=SessionChoice(latest=True)) as sitting:
        assert [(point.text, point.indent, point.active) for point in sitting.history.points()] == [
            *((text, 0, True) for text in ("one", "write a", "Did one")),
            *((text, 1, True) for text in ("two", "bash echo 2 >> a", "Did two")),
            *((text, 1, False) for text in ("three", "bash echo 3 >> a", "Did three")),
        ]
        assert (workspace / "a").read_text() == "1\n2\n"
        await sitting.redo()
        assert (workspace / "a").read_text() == "1\n3\n"
        await sitting.undo()
        await sitting.undo()
        assert not (workspace / "a").exists()
        await sitting.redo()
        await sitting.redo()
        assert (workspace / "a").read_text() == "1\n3\n"


async def test_files_that_stay_are_named_to_the_model_and_can_still_go_back(workspace):
    async with Sitting(workspace) as sitting:
        await sitting.say("one", write("a", "1\n"))
        await sitting.say("two", write("b", "2\n"))
        assert await sitting.undo(files=False) == []
        await sitting.say("three")
        assert sitting.heard[-2].endswith("read them again: b")
        assert await sitting.go_to("one") == ["a", "b"]


async def test_a_fork_ends_at_its_point_and_knows_the_files(workspace):
    async with Sitting(workspace) as sitting:
        await sitting.say("one", write("a", "1\n"))
        await sitting.say("two", write("b", "2\n"))
        sitting.history.rename("The\n\x1b[31moriginal")
        first, second = (point.id for point in sitting.history.points() if point.kind == "user")
        (fork, prompt), original = sitting.history.fork(second), sitting.agent.state.session
        summaries = {s.id: (s.name, s.prompt, s.forked_from) for s in sitting.history.sessions()}
        assert summaries == {original: ("The original", "one", None), fork: ("", "one", original)}
        empty, _ = sitting.history.fork(first)
    async with Sitting(workspace, session=SessionChoice(resume=fork)) as sitting:
        await sitting.say(prompt)
        assert (sitting.heard[0], sitting.heard.count("two"), "Did two" in sitting.heard) == ("one", 1, False)
        assert await sitting.go_to("one") == ["a", "b"]
    async with Sitting(workspace, session=SessionChoice(resume=empty)) as sitting:
        assert sitting.history.points() == []


async def test_the_diff_is_a_patch_of_the_last_run_that_changed_anything(workspace):
    put(workspace, {"a.txt": LINES, "gone": "g\n", "run.sh": "echo\n"})
    async with Sitting(workspace) as sitting:
        assert await sitting.history.diff() == ""
        await sitting.say("one", write("earlier", "e\n"))
        before = tree(workspace)
        await sitting.say("two", edit("a.txt", "line 5", "five"), bash("printf x > new; rm gone; chmod +x run.sh"))
        await sitting.say("three", bash("mkdir empty"))
        patch = await sitting.history.diff()
    subprocess.run(["git", "apply", "--reverse"], input=patch.encode(), cwd=workspace, check=True)
    assert tree(workspace) == before


async def test_a_command_that_changes_nothing_costs_one_look_on_each_side(workspace, monkeypatch):
    commit(workspace, {".gitignore": "build/\n", "build/tracked": "t\n"})
    put(workspace, {".env": "A=1\n", "huge": bytes(11 << 20)})
    started, popen, counts = [], subprocess.Popen, []
    monkeypatch.setattr(subprocess, "Popen", lambda argv, **options: started.append(argv) or popen(argv, **options))

    def counted(_):
        counts.append(len(started))
        return bash("touch /tmp/scratch")

    async with Sitting(workspace) as sitting:
        await sitting.say("work", counted, counted, counted)
    assert counts[2] - counts[1] == 2 * 2  # for new files and for touched ones, side by side


NAMES = ["a", "b", "sub/c", "sub/deep/d", "e.local"]


def agent_step(rng, mark):
    name, other = rng.sample(NAMES[:-1], 2)
    command = rng.choice(
        [
            f"echo {mark} >> {name}",
            f"sed -i '{rng.randint(1, 12)}s/^line.*/{mark}/' {name}",
            f"rm -f {name}",
            f"chmod {rng.choice('+-')}x {name}",
            f"mv {name} {other}",
            f"ln -sf {mark} link",
            "rm -rf sub/deep link",
        ]
    )
    return bash(f"mkdir -p sub/deep; {command}") if rng.random() < 0.7 else write(rng.choice(NAMES), f"{LINES}{mark}\n")


def edit_by_hand(rng, workspace, mark):
    path = workspace / rng.choice([*NAMES, "own"])
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    lines.insert(rng.randint(0, len(lines)), f"{mark}\n")
    put(workspace, {path: "".join(lines)})


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORY_SEEDS", 4))))
@pytest.mark.sampled(2)
async def test_no_move_loses_a_byte_of_the_persons(workspace, seed):
    rng = random.Random(seed)
    put(workspace, {".gitignore": "*.local\n", **dict.fromkeys(NAMES, LINES)})
    async with Sitting(workspace, attended=seed % 2 == 0) as sitting:
        for turn in range(4):
            await sitting.say(f"turn {turn}", *(agent_step(rng, f"agent-{turn}-{n}") for n in range(4)))
            for n in range(2):
                edit_by_hand(rng, workspace, f"person-{turn}-{n}")
            here, points = tree(workspace), sitting.history.points()
            for point in rng.sample(points, 4):
                plan = await sitting.history.plan(point.id)
                overwrite = [file.path for file in plan.files if file.conflict and rng.random() < 0.3]
                await sitting.history.go(plan, overwrite=overwrite)
                there = b"".join(file[0] for file in tree(workspace).values() if isinstance(file, tuple))
                for name in here.keys() - {"link", *overwrite}:
                    assert all(line in there for line in here[name][0].split() if line.startswith(b"person-%d" % turn))
                await sitting.redo()
                assert tree(workspace) == here
            if rng.random() < 0.5:
                await sitting.history.go(await sitting.history.plan(rng.choice(points).id), files=rng.random() < 0.7)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORY_SEEDS", 2))))
async def test_left_to_itself_every_point_has_exactly_its_own_files(workspace, seed):
    rng, trees = random.Random(seed), {}
    put(workspace, {".gitignore": "*.local\n", **dict.fromkeys(NAMES, LINES)})
    async with Sitting(workspace, attended=seed % 2 == 0) as sitting:
        for turn in range(5):
            trees[f"turn {turn}"] = tree(workspace)
            await sitting.say(f"turn {turn}", *(agent_step(rng, f"agent-{turn}-{n}") for n in range(4)))
            trees[f"Did turn {turn}"] = tree(workspace)
            for text in rng.choices(list(trees), k=3):
                await sitting.go_to(text)
                assert tree(workspace) == trees[text]


async def test_what_changes_while_a_job_runs_is_unclear(workspace):
    async def later(_):
        put(workspace, {"go": ""})
        while not (workspace / "late").exists():
            await asyncio.sleep(0.01)
        return bash("touch b")

    async with Sitting(workspace) as sitting:
        await sitting.say("work", bash("(until [ -e go ]; do sleep .01; done; touch late) >/dev/null 2>&1 &"), later)
        assert actions(await sitting.history.plan_undo()) == {"b": "delete", "go": "delete?", "late": "delete?"}


@pytest.mark.parametrize("flag", ["-r", "--fork"])
def test_a_session_goes_on_with_its_images_after_its_folder_is_renamed(workspace, home, provider, flag):
    pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
    put(workspace, {"a.png": base64.b64decode(pixel)})
    provider.play("One.", "Two.", "Three.")
    rienda_here(workspace, "-p", "@a.png", "Look.")
    (journal,) = home.glob(".rienda/**/sessions/*.jsonl")
    workspace.rename(home / "store")
    for name in (journal.stem, journal):
        assert rienda_here(home / "store", "-p", flag, name, "Again.").stderr.count("rienda:") == 0
    assert [pixel.encode() in request.raw for request in provider.requests] == [True] * 3
