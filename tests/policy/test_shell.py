"""The reading of a shell line, against bash itself."""

import contextlib
import random
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.project import commit, git

from rienda.core.effects import is_known
from rienda.policy import programs, shell

PIECES = [
    *r"""a -x é 1 = a=b % a#b \; \\ \" \' \$x""".split(),
    *r"""'' "" 'a;b' '$(x)' '\' "a|b" "\"" "\$x" "\a" "'" '"' "$" a$/""".split(),
    *["'a b'", '"a\nb"', "\\ ", "a\\\nb", '"a\\\nb"', "$'a\\tb'", "$'\\''", "$'\\x41'", '$"a"', "{}", "'*'", "]", "!"],
]
SHAPES = [
    "A; B",
    "A && B",
    "A\nB",
    "A # it's\nB",
    "( A ); { B; }",
    "if A; then B; fi",
    "for i in 1; do A; done; B",
    "case x in y) ;; x|z) A;; esac; B",
    ': "$( A)" $( B)',
    ": ${unset:-$( A)}; B",
    "x=$( A); B",
    ": <<END; B\n  '$( A)'\nEND\n:",
    ": <<'END'\n$(say hidden) '\nEND\nA; B",
    "[[ -z $( A) ]] && B",
    "f() { A; }; f; B",
]


def commands(steps):
    for step in steps:
        if isinstance(step, shell.Subshell):
            yield from commands(step.steps)
        elif isinstance(step, shell.Command):
            yield step.words


def generate(rng, depth):
    if depth == 0:
        words = ["".join(rng.choices(PIECES, k=rng.randint(1, 3))) for _ in range(rng.randint(0, 3))]
        words.insert(rng.randint(0, len(words)), rng.choice(["", "2>&1", "> /dev/null", "<<< text", "\\\n"]))
        return " ".join([rng.choice(["say", "V=1 say", "\\say", "s'a'y"]), *words])
    return "".join(generate(rng, depth - 1) if mark in "AB" else mark for mark in rng.choice(SHAPES))


@pytest.mark.parametrize("seed", range(4))
def test_the_commands_and_their_words_are_those_that_bash_runs(tmp_path, seed):
    rng, record = random.Random(seed), tmp_path / "record"
    say = f"say() {{ printf '%s\\0' say \"$@\" $'\\1' >> {record}; }}\n"
    for _ in range(60):
        line = generate(rng, rng.randint(0, 2))
        record.write_text("")
        subprocess.run(["bash", "-c", say + line], cwd=tmp_path, check=True, capture_output=True)
        ran = [tuple(call.split("\0")[:-1]) for call in record.read_text().split("\1\0")[:-1]]
        read = list(commands(shell.parse(line).steps))
        assert sorted(words for words in read if words[:1] == ("say",)) == sorted(ran), line
        assert all(is_known(words[0]) for words in read if words), line


TOKENS = (
    "( ) (( )) $( $(( ${ } $[ [[ ]] { ` ' \" \\ $' << <<- <<< < > >& <( ; ;; & | # = =( * [ , ~ $HOME $x - -c -C -I "
    "case in esac for do function time git find -exec xargs env -S bash eval trap cd cp sed jq uv run timeout x"
).split()


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*TOKENS, "\n", "\ud800"]), min_size=1, max_size=12), st.sampled_from(["", " "]))
def test_any_text_gets_a_decision_and_none_hides_a_command_before_it(judge, tokens, gap):
    assert judge(f"bash(git push; {gap.join(tokens)})", deny=["bash(git push *)"]).verdict == "deny"


# At these sizes, work that grows with the square of the input would not end within the suite's time limit.
HUGE = {
    "here-document": "cat <<EOF\n" + "it's a $line\n" * 16_000 + "EOF",
    "long line": "cat <<'EOF'\n" + "x" * 200_000 + "\nEOF",
    "chain": "ls && " * 5000 + "ls",
    "groups": "{ " * 5000 + "ls" + "; }" * 5000,
    "subshells": "( " * 5000 + "ls" + " )" * 5000,
    "substitutions": 'echo "$(' * 5000 + "ls" + ')"' * 5000,
    "near arithmetic": "echo " + "$((a " * 19 + ") )" * 19,
    "parameters": "echo " + "${x:-" * 5000 + "}" * 5000,
    "wrappers": "env " * 5000 + "ls",
    "evals": "eval " * 5000 + "ls",
    "finds": "find -exec " * 5000,
    "folders": "cd folder; " * 1000,
    "path": "cat " + "a/" * 100_000,
    **{f"many {mark}": "echo " + mark * 200_000 for mark in ("{,", "[", "1", "*")},
}


@pytest.mark.parametrize("name", HUGE)
@pytest.mark.sampled(3)
def test_huge_lines_are_read_and_hide_nothing(judge, name):
    assert judge(f"bash({HUGE[name]}\ngit push)", deny=["bash(git push *)", "bash(*a*a*a*a*b)"]).verdict != "allow"


def test_a_command_that_is_classed_as_read_only_writes_nothing(workspace):
    commit(workspace, {"a": "b\na\n", "b": "c\n"})
    (workspace / "a").write_text("changed\n")
    tails = "|a|a b|-o out a|-ro out a|--out=out a|-i a|-n 1p a|-n 1p -i a|-n wout a|. -delete|. -fprint out|-v x y"
    lines = [f"{name} {tail}" for name in ("sort", "sed", "find", "uniq", "tee", "printf") for tail in tails.split("|")]
    lines += [f"{name} a b" for name in programs.NEVER_WRITE]
    lines += [f"git {tail}" for tail in ("status", "-C . log", "show --output=out", "stash", "grep -nOrm changed")]

    def files():
        return {path: path.read_bytes() for path in workspace.rglob("*") if path.is_file() and path.name != "index"}

    before, read_only = files(), [line.split() for line in lines if programs.only_reads(tuple(line.split()))]
    assert ["sort", "a"] in read_only
    for words in read_only:
        with contextlib.suppress(FileNotFoundError):
            subprocess.run(words, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True)
        assert files() == before, words


GIT_LINES = """
    restore a|checkout -- a|stash|stash list|add a|stage a|commit -am -h|commit -h|hash-object a|hash-object -w a
    branch new|branch -av|branch -v newer|branch -a --list x|branch --sort HEAD|branch -rd self/main|remote -v
    tag v1|tag -n|tag -a v2 -m Two|tag -l v2|notes add -m One|notes show|reflog|reflog delete HEAD@{0}|remote update
    remote set-head self main|symbolic-ref HEAD|symbolic-ref HEAD refs/heads/new|pack-refs --all
    push --dry-run self HEAD
"""


def test_a_git_command_is_classed_as_writing_if_it_changes_the_repository(workspace):
    commit(workspace, {"a": "1"})
    git(workspace, "remote", "add", "--fetch", "self", ".")

    def state():
        return {path: path.stat().st_ino for path in (workspace / ".git").rglob("*")}

    for number, tail in enumerate(GIT_LINES.strip().replace("\n", "|").split("|")):
        (workspace / "a").write_text(f"version {number}")
        before = state()
        subprocess.run(words := ("git", *tail.split()), cwd=workspace, capture_output=True)
        assert programs.writes_to_git(words) == (state() != before), words
