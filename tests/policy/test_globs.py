import subprocess
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rienda.core.globs import Glob


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("secrets/**", "/w/secrets/a/b", "/w/secrets-old/a"),
        ("secrets/", "/w/a/secrets/b", "/other/secrets/b"),
        ("./secrets", "/w/secrets/a", "/w/a/secrets"),
        ("*.pem", "/w/a/.b.pem", "/w/a.pem.txt"),
        ("src/*.py", "/w/src/a\n.py", "/w/src/a/b.py"),
        ("src/**/./a?", "/w/src/ab", "/w/src/x/a"),
        ("~/.ssh", "/h/.ssh/id", "/w/.ssh/id"),
        ("/etc/*.conf", "/etc/a.conf", "/w/etc/a.conf"),
        ("../shared/**", "/shared/a", "/w/shared/a"),
        ("app/[id].tsx", "/w/app/[id].tsx", "/w/app/x.tsx"),
        ("a[!x]b", "/w/acb", "/w/a/b"),
        ("a[+-9]b", "/w/a0b", "/w/a/b"),
    ],
)
def test_what_a_pattern_covers(pattern, inside, outside):
    glob = Glob.parse(pattern, "/w", "/h")
    assert (glob.matches(inside), glob.matches(outside)) == (True, False)


@given(st.text("ab*?", min_size=1, max_size=8), st.text("ab", min_size=1, max_size=8))
def test_one_name_matches_as_in_the_shell(pattern, name):
    assert Glob.parse(pattern, "/w").matches(f"/w/{name}") == fnmatchcase(name, pattern)


@given(st.lists(st.sampled_from(["a", "b", "*", "a*", "**", "[ab]"]), max_size=4), st.sampled_from(["a", "*b", "?"]))
def test_paths_match_as_in_gitignore(workspace, folders, name):
    pattern = "/".join([*folders, name])
    paths = [f"{a}{b}{c}" for a in ("", "a/", "b/") for b in ("", "ab/", "a/b/") for c in ("a", "b", "ab")]
    (workspace / ".gitignore").write_text(pattern)
    ignored = subprocess.run(["git", "check-ignore", *paths], cwd=workspace, capture_output=True, text=True).stdout
    assert [path for path in paths if Glob.parse(pattern, "/w").matches(f"/w/{path}")] == ignored.split()


@given(st.text("a/*?[]!^-\\.~\n(", max_size=12))
def test_no_pattern_crashes_or_matches_outside_its_base(pattern):
    glob = Glob.parse(f"./{pattern}".replace("..", ""), "/w")
    glob.matches("/w/a/a")
    assert not glob.matches("/elsewhere/a")


def test_many_stars_do_not_backtrack():
    assert not Glob.parse("*a" * 30 + "*b", "/w").matches("/w/" + "a" * 200_000)
    assert not Glob.parse("**/a/" * 30 + "b", "/w").matches("/w" + "/a" * 100_000)
