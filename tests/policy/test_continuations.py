"""Bash drops a backslash and its line end before it reads anything else, so they can stand inside any token."""

import subprocess

import pytest

from rienda.core.effects import is_known
from rienda.policy import shell

LINES = [
    "$unset hit",
    "${unset} hit",
    "$'hit'",
    '$"hit"',
    ': "$(hit)"',
    ": `'hit'`",
    "x='a[$(hit)]'; : $((x))",
    "x='a[$(hit)]'; y=([x]=1)",
    "22>&1 hit",
    "{fd}>&1 hit",
    "<<<a hit",
    "<<-E hit\n\tE",
    ": <<E\n$('hit')\nE",
    ": <<E\n'\nE\nhit #'",
    "case a in a) :;& b) hit;; esac",
]


def names(steps):
    for step in steps:
        if isinstance(step, shell.Subshell):
            yield from names(step.steps)
        elif isinstance(step, shell.Command):
            yield from step.words[:1]


@pytest.mark.parametrize("line", LINES)
def test_none_hides_a_command_that_bash_runs(tmp_path, line):
    def runs(text):
        script = "hit() { : > ran; }\n" + text
        (tmp_path / "ran").unlink(missing_ok=True)
        subprocess.run(["bash", "-c", script], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
        return (tmp_path / "ran").exists()

    def is_seen(text):
        return any(name == "hit" or not is_known(name) for name in names(shell.parse(text).steps))

    assert runs(line)
    broken = (line[:at] + "\\\n" * count + line[at:] for at in range(len(line)) for count in (1, 2))
    assert [text for text in broken if not is_seen(text) and runs(text)] == []


@pytest.mark.parametrize(
    "line", ["a \\\nb", "a\\\n b", "a &&\\\n  b", "a b\\\nc", 'a "b \\\nc"', "a <<'E'\n\"\\\nb\nE"]
)
def test_an_ordinary_one_leaves_the_line_known(line):
    assert all(map(is_known, names(shell.parse(line).steps)))


def test_one_inside_a_variables_name_leaves_nothing_of_the_name_as_text():
    assert shell.parse("a $bc\\\nde").steps[0].words == shell.parse("a $bcde").steps[0].words
