"""Each test runs with ripgrep and with git alone, and expects the same of both."""

import os
import shutil

import pytest
from support.project import git, play, put

from rienda.testing import call

TOOLS = ["grep", "find", "ls"]


@pytest.fixture(params=["rg", "git"])
def search(request, workspace, tmp_path, monkeypatch):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    (programs := tmp_path / "bin").mkdir()
    for name in filter(shutil.which, {request.param, "git", "bash", "bwrap"}):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(programs))

    async def results(*calls, folder=workspace, **settings):
        played = await play(folder, list(calls), tools=TOOLS, settings=settings)
        return [result.text for result in played.model.requests[-1].results]

    return results


async def test_grep_names_file_and_line(workspace, search):
    put(workspace, {"a.py": "x\nÉté = 1\r\n", "src/b.ts": "été\n", ".ci/c.sh": "été", "bin.dat": "\0été"})
    assert await search(
        call("grep", pattern="été"),
        call("grep", pattern="été", ignore_case=True, glob="*.{py,ts}"),
        call("grep", pattern=r"(?<== )\d"),
        call("grep", pattern="t", path="src"),
        call("grep", pattern="x", path="a.py"),
        call("grep", pattern="absent"),
    ) == [
        ".ci/c.sh:1:été\nsrc/b.ts:1:été",
        "a.py:2:Été = 1\nsrc/b.ts:1:été",
        "a.py:2:Été = 1",
        "src/b.ts:1:été",
        "a.py:1:x",
        "No matches.",
    ]


async def test_grep_finds_the_ends_of_lines_in_files_saved_on_windows(workspace, search):
    put(workspace, {"plain": "use a;\n", "windows": "\ufeffuse a;\r\n"})
    found = await search(*(call("grep", pattern=pattern) for pattern in ("^use", ";$", "^(?=use).*;$", r"\r$")))
    assert found == [*["plain:1:use a;\nwindows:1:use a;"] * 3, "windows:1:use a;"]


async def test_find_takes_globs(workspace, search):
    put(workspace, {"a.py": "", "src/b.py": "b", "src/deep/c.py": "\0", "src/d.ts": "d"})
    (workspace / "link.py").symlink_to("a.py")
    assert await search(
        call("find", pattern="*.py"),
        call("find", pattern="src/*.py"),
        call("find", pattern="**/*.{ts,tsx}", path="src"),
        call("find", pattern="*.go"),
    ) == ["a.py\nsrc/b.py\nsrc/deep/c.py", "src/b.py", "src/d.ts", "No files match."]


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock", "off"])
async def test_ignored_and_hidden_files_never_appear(workspace, search, tier):
    names = ["src/a", "src/.env", "src/x.log", ".env", ".env.example", "build/out", "secrets/key", "secrets/a\nb"]
    put(workspace, {**dict.fromkeys(names, "token\n"), ".gitignore": "build/\n*.log\n"})
    (workspace / "src/link").symlink_to("../.env")
    *found, through_link, denied = await search(
        call("grep", pattern="token"),
        call("grep", pattern="token", path="src"),
        call("find", pattern="*"),
        call("ls"),
        call("ls", path="src"),
        call("grep", pattern="token", path="src/link"),
        call("ls", path="secrets"),
        sandbox={"tier": tier},
        policy={"deny": ["read(secrets/**)"]},
    )
    assert found == [
        ".env.example:1:token\nsrc/a:1:token",
        "src/a:1:token",
        ".env.example\n.gitignore\nsrc/a",
        ".env.example\n.git/\n.gitignore\nsrc/\n[And 1 name that git ignores]",
        "a\nlink\n[And 1 name that git ignores]",
    ]
    assert "is hidden from the model" in through_link
    assert "denied by the rule" in denied


async def test_an_ignored_path_is_searched_when_it_is_named(workspace, search):
    put(workspace, {".gitignore": "build/\n*.log\n", "build/a.log": "x\n"})
    assert await search(
        call("grep", pattern="x", path="build"),
        call("grep", pattern="x", path="build/a.log"),
        call("find", pattern="*", path="build"),
        call("ls", path="build"),
    ) == ["build/a.log:1:x", "build/a.log:1:x", "build/a.log", "a.log"]


async def test_odd_names_and_patterns_stay_text(workspace, search):
    names = ["-v", ":(top)", "[id].tsx", "a\nb", "it's $(touch x)"]
    put(workspace, {**dict.fromkeys(names, "--x '; touch x #\n"), "i.tsx": "--x\n", os.fsdecode(b"z\xe9"): "\x1b[2Jé"})
    shown = "\n".join(["-v", ":(top)", "[id].tsx", "a\\u000ab", "i.tsx", "it's $(touch x)", "z\ufffd"])
    assert await search(
        call("find", pattern="*"),
        call("ls"),
        call("grep", pattern="--x", path="[id].tsx"),
        call("grep", pattern="'; touch x #", path="-v"),
        call("grep", pattern="x", glob="a*"),
        call("grep", pattern="é"),
    ) == [
        shown,
        shown.replace("-v\n", "-v\n.git/\n"),
        "[id].tsx:1:--x '; touch x #",
        "-v:1:--x '; touch x #",
        "a\\u000ab:1:--x '; touch x #",
        "z\ufffd:1:é",
    ]
    assert not (workspace / "x").exists()


async def test_configuration_and_nested_repositories_do_not_change_the_results(workspace, search):
    put(workspace, {"src/a": "x\n", "src/inner/b": "x\n", ".ignore": "a\n", "src/latin": b"x caf\xe9\n"})
    git(workspace / "src/inner", "init", "--quiet")
    for setting in [("color.ui", "always"), ("grep.fullName", "true"), ("grep.column", "true")]:
        git(workspace, "config", *setting)
    found = await search(call("grep", pattern="^x", path="src"))
    assert found == ["src/a:1:x\nsrc/inner/b:1:x\nsrc/latin:1:x caf\ufffd"]


async def test_a_folder_that_is_no_repository_can_be_searched(home, search):
    put(home / "plain", {".gitignore": "b\n", "a": "x\n", "b": "x\n"})
    assert await search(call("grep", pattern="x"), folder=home / "plain") == ["a:1:x"]


async def test_a_bad_search_names_its_cause(workspace, search):
    put(workspace, {"a": "x\n"})
    os.mkfifo(workspace / "pipe")
    unclosed, two_lines, missing, pipe, beside_pipe = await search(
        call("grep", pattern="("),
        call("grep", pattern="x\ny"),
        call("find", pattern="*", path="nowhere"),
        call("grep", pattern="x", path="pipe"),
        call("grep", pattern="x"),
    )
    assert unclosed.startswith("The search failed:")
    assert "within one line" in two_lines
    assert (missing, pipe, beside_pipe) == ("nowhere does not exist.", "pipe: it is not a regular file.", "a:1:x")


async def test_long_lines_and_long_listings_are_cut_and_say_so(workspace, search):
    put(workspace, {"min.js": "y" * 9_000 + "\n", "many": ("x" * 400 + "\n") * 10_000})
    long_line, flood = await search(call("grep", pattern="y"), call("grep", pattern="x"), limits={"artifact_mb": 1})
    assert long_line == f"min.js:1:{'y' * 500}…"
    assert flood.endswith("Narrow the search.]")


async def test_find_picks_from_more_names_than_a_commands_output_could_hold(workspace, search):
    folder = "/".join(["long" * 50] * 15)
    put(workspace, {f"{folder}/{n}.txt": "" for n in range(400)})
    (found,) = await search(call("find", pattern="{0,199,399}.txt"), limits={"artifact_mb": 1})
    assert found.split("\n") == [f"{folder}/{n}.txt" for n in (0, 199, 399)]


async def test_a_remark_about_a_binary_file_is_not_taken_for_part_of_the_next_name(workspace, search):
    put(workspace, {f"{n}.log": "token\n" + "filler\n" * 30_000 + "\0" for n in range(8)})
    put(workspace, {f"{n}.key": "token SECRET\n" for n in range(8)})
    grep = call("grep", pattern="token")
    found = await search(grep, sandbox={"tier": "off"}, policy={"deny": ["read(*.key)"]})
    assert found == ["\n".join(f"{n}.log:1:token" for n in range(8))]
