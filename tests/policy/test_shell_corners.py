"""Corners of bash's reading in which a command could hide, against bash itself."""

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


def runs(text, folder):
    (folder / "ran").unlink(missing_ok=True)
    script = "hit() { : > ran; }\n" + text
    subprocess.run(["bash", "-c", script], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    return (folder / "ran").exists()


def is_seen(text):
    return any(name == "hit" or not is_known(name) for name in names(shell.parse(text).steps))


@pytest.mark.parametrize("array", ["x=(a=())", "x=(a <b)", "x=(2>&1)", "declare x=(a\nb=())", ": $(x=(a=()))"])
@pytest.mark.parametrize("rest", [" <<E\nhit\nE", " '\nhit\n'"])
def test_bash_drops_the_line_of_a_broken_array_and_runs_the_next(array, rest):
    assert is_seen(array + rest)


@pytest.mark.parametrize("line", ["a[ #]; hit", "a[[] #]; hit", "x=([) #]); hit", "a[ <<E]\nhit\nE]"])
def test_a_subscript_runs_on_over_blanks(tmp_path, line):
    assert runs(line, tmp_path)
    assert is_seen(line)


@pytest.mark.parametrize("start", ["time " * 9 + "!", "time -p -- time -p -- !", "time coproc", "time ! time !"])
def test_any_number_of_keywords_may_stand_before_a_group(tmp_path, start):
    assert runs(line := start + " { hit; }; wait", tmp_path)
    assert is_seen(line)


@pytest.mark.parametrize("line", LINES)
def test_a_continuation_may_stand_inside_any_token(tmp_path, line):
    assert runs(line, tmp_path)
    broken = (line[:at] + "\\\n" * count + line[at:] for at in range(len(line)) for count in (1, 2))
    assert [text for text in broken if not is_seen(text) and runs(text, tmp_path)] == []


@pytest.mark.parametrize(
    "line", ["a \\\nb", "a\\\n b", "a &&\\\n  b", "a b\\\nc", 'a "b \\\nc"', "a <<'E'\n\"\\\nb\nE"]
)
def test_an_ordinary_continuation_leaves_the_line_known(line):
    assert all(map(is_known, names(shell.parse(line).steps)))


def test_a_continuation_inside_a_variables_name_leaves_nothing_of_the_name_as_text():
    assert shell.parse("a $bc\\\nde").steps[0].words == shell.parse("a $bcde").steps[0].words


@pytest.mark.parametrize("line", ["[ -f a ]", "x=(a 'b=(' # c\n [ab]*)", "pip install a[b]", "grep 'a[' b"])
def test_ordinary_brackets_leave_the_line_known(line):
    assert all(map(is_known, names(shell.parse(line).steps)))
