"""The changed files that a run reports, however they were changed."""

import os
import subprocess

from support.project import commit, git, play, play_project, put

from rienda.testing import call


def bash(command):
    return call("bash", command=command)


def changes(run):
    return {file.path: (file.kind, file.added, file.removed) for file in run.result.files}


def stored(home):
    """Every byte that rienda keeps, with git's objects unpacked."""
    files = [path for path in (home / ".rienda").rglob("*") if path.is_file()]
    (shadow,) = (home / ".rienda").glob("projects/*/checkpoints/*")
    objects = subprocess.run(
        ["git", "--git-dir", shadow, "cat-file", "--batch-all-objects", "--batch"], capture_output=True
    )
    return objects.stdout + b"".join(path.read_bytes() for path in files)


async def test_tools_and_commands_are_both_seen_and_earlier_edits_are_not(workspace):
    commit(workspace, {"a.txt": "1\n2\n3\n", "b.txt": "b\n", "c.txt": "c\n", "mine.txt": "old\n"})
    put(workspace, {"mine.txt": "my own edit\n", "untracked.txt": "u\n"})
    run = await play(
        workspace,
        call("edit", path="a.txt", edits=[{"old": "2", "new": "two\nand more"}]),
        bash("rm b.txt; echo more >> untracked.txt; printf '\\0\\1' > 'a b.bin'; echo x >> c.txt; echo c > c.txt"),
    )
    assert changes(run) == {
        "a b.bin": ("added", None, None),
        "a.txt": ("modified", 2, 1),
        "b.txt": ("deleted", 0, 1),
        "untracked.txt": ("modified", 1, 0),
    }
    assert run.result.changed == sorted(changes(run))


async def test_the_users_repository_is_never_written(workspace):
    commit(workspace, {"a.txt": "a\n"})
    put(workspace, {"staged.txt": "s\n"})
    git(workspace, "add", "staged.txt")

    def git_folder():
        return {path: path.read_bytes() for path in (workspace / ".git").rglob("*") if path.is_file()}

    before = git_folder()
    assert changes(await play(workspace, bash("echo b >> a.txt; git status"))) == {"a.txt": ("modified", 1, 0)}
    assert git_folder() == before


async def test_ignored_files_count_if_a_tool_wrote_them_or_git_tracks_them(workspace):
    commit(workspace, {".gitignore": "*.local\nbuild/\n", "build/tracked.txt": "t\n"})
    put(workspace, {"settings.local": "a\nb\n"})
    run = await play(
        workspace,
        call("edit", path="settings.local", edits=[{"old": "b", "new": "c"}]),
        call("write", path="/tmp/scratch.txt", content="private\n"),
        bash("echo u >> build/tracked.txt; touch build/output; mkdir __pycache__; touch __pycache__/a.pyc"),
    )
    assert changes(run) == {"build/tracked.txt": ("modified", 1, 0), "settings.local": ("modified", 1, 1)}


async def test_a_file_that_is_put_back_is_no_change(workspace):
    put(workspace, {"a.txt": "a\n"})
    steps = call("write", path="a.txt", content="b\n"), call("write", path="new.txt", content="n\n")
    assert changes(await play(workspace, *steps, bash("echo a > a.txt; rm new.txt"))) == {}


async def test_nested_repositories_are_seen_and_none_of_their_programs_run(workspace, home):
    (inner := workspace / "vendor/lib").mkdir(parents=True)
    git(inner, "init", "--quiet")
    commit(inner, {"lib.txt": "l\n", ".gitattributes": "* filter=trap text eol=crlf\n"})
    for repository in (workspace, inner):
        for key in ("core.fsmonitor", "filter.trap.clean"):
            git(repository, "config", key, f"touch {home}/ran; cat")
    run = await play(workspace, bash("printf 'l\\r\\n' > vendor/lib/lib.txt"))
    assert changes(run) == {"vendor/lib/lib.txt": ("modified", 1, 1)}
    assert not (home / "ran").exists()


async def test_files_become_folders_and_links_without_confusion(workspace, home):
    put(workspace, {"one": "1\n", "two/inner.txt": "2\n"})
    put(home, {"private/inner.txt": "top secret\n"})
    script = f"rm -r one two; mkdir one; echo 3 > one/a; ln -s {home}/private two; mkfifo pipe; touch $'odd\\n\\xff'"
    run = await play_project(workspace, bash(script))
    assert changes(run) == {
        "odd\n\udcff": ("added", 0, 0),
        "one": ("deleted", 0, 1),
        "one/a": ("added", 1, 0),
        "two": ("added", 1, 0),
        "two/inner.txt": ("deleted", 0, 1),
    }
    assert b"top secret" not in stored(home)


async def test_hidden_files_are_never_stored(workspace, home):
    put(workspace, {".env": "A=dotenv value\n", "secrets/key.txt": "denied value\n", "open.txt": "open value\n"})
    await play_project(workspace, bash("touch new"), settings={"policy": {"deny": ["read(secrets/**)"]}})
    kept = stored(home)
    assert (b"open value" in kept, b"dotenv value" in kept, b"denied value" in kept) == (True, False, False)


async def test_huge_files_are_noticed_but_not_stored(workspace, home):
    for name in ("same.bin", "grown.bin", "gone.bin"):
        with (workspace / name).open("wb") as file:
            file.truncate(1 << 30)
    run = await play_project(workspace, bash("echo x >> grown.bin; rm gone.bin; truncate -s 1G new.bin"))
    kinds = {"gone.bin": "deleted", "grown.bin": "modified", "new.bin": "added"}
    assert changes(run) == {name: (kind, None, None) for name, kind in kinds.items()}
    assert len(stored(home)) < 1e6


async def test_a_second_session_starts_from_the_tree_as_it_is_now(workspace):
    put(workspace, {f"many/{number}.txt": f"{number}\n" for number in range(150)})
    await play_project(workspace, bash("echo a > a.txt"))
    put(workspace, {"a.txt": "the user's\n", "many/1.txt": "changed\n"})
    (workspace / "many/2.txt").unlink()
    assert changes(await play_project(workspace, bash("echo b >> many/3.txt"))) == {"many/3.txt": ("modified", 1, 0)}


async def test_without_git_the_gap_is_named_and_every_check_runs(workspace, tmp_path, monkeypatch):
    (programs := tmp_path / "bin").mkdir()
    for name in ("bwrap", "bash"):
        (programs / name).symlink_to(subprocess.check_output(["which", name], text=True).strip())
    monkeypatch.setenv("PATH", os.fspath(programs))
    steps = call("write", path="a.txt", content="a\n"), bash("echo b > b.txt")
    run = await play(workspace, *steps, settings={"checks": [{"run": "test -f b.txt", "paths": ["b.txt"]}]})
    assert (run.result.status, changes(run)) == ("verified", {"a.txt": ("added", 1, 0)})
    assert run.result.warnings == ["Changes made by commands could not be listed: git is not installed"]


async def test_an_ignore_file_cannot_hide_itself(workspace):
    run = await play(workspace, bash("mkdir tests; echo '*' > tests/.gitignore; touch tests/conftest.py"))
    assert run.result.changed == ["tests/.gitignore"]


async def test_an_ignored_file_is_reported_as_it_is_now(workspace):
    put(workspace, {".gitignore": "out/\n", "out/a": "1\n2\n", "out/b": "1\n"})
    writes = [call("write", path=f"out/{name}", content="new\n") for name in "abc"]
    run = await play(workspace, writes, bash("rm out/a out/c; echo 1 > out/b"))
    assert changes(run) == {"out/a": ("deleted", 0, 2)}


async def test_a_journal_in_the_workspace_is_no_change(workspace):
    assert (await play(workspace, bash("touch a"), journal=workspace / "s.jsonl")).result.changed == ["a"]
