"""Rules are judged on each part of a shell line."""

import pytest

from rienda.core.errors import UsageError
from rienda.policy.rules import Rule

NO_PUSH = ["bash(git push *)"]

PUSHES = [
    *r"""
git push
ls && git push origin main || true
ls | git push
ls & git push
(cd src; git push)
{ git push; } > log
! git push
if git push; then :; fi
for b in a b; do git push origin $b; done
for b do git push; done
for ((i = 0; i < 2; i++)); do git push; done
while true; do git push; done
case $x in a|b) ls;; (c) git push;; esac
echo "$(case x in x) git push;; esac)"
f() { git push; }; f
function f { git push; }
time { git push; }
time -p git push
time git push if
> log case a in; git push; ls
> log [[ a; git push; : ]]
coproc git push
coproc name { git push; }
echo $(git push)
echo "a `git push`"
echo `echo \`git push\``
echo ${x:-`git push`}
echo ${x#$(git push)}
echo "${x:-'$(git push)'}"
echo $((1 + $(git push)))
echo $((git push) | cat)
[[ -n $(git push) && a < b ]]
x=$(git push)
x=(a $(git push))
export x="$(git push)"
diff <(git push) a
ls > >(git push)
ls > "$(git push)"
git > log push
2>&1 git push
A=1 B="x y" git push
/usr/bin/git push
$bin/git push
\git 'pu'"sh"
git $'pu\x73h'
git -C src -c a.b=c --no-pager push
git --git-dir=.git push
env -i -u A B=1 git push
env -S 'git push'
sudo -u root /usr/bin/git -C . push
timeout -s KILL 5 nice -n 1 nohup git push
command git push
exec git push
echo origin | xargs -n 1 git push
xargs -I {} git push {}
uv run --with x git push
watch -n 1 'git push'
find . -name x -exec ls {} \; -execdir git push \;
find . -exec sh -c 'git push' _ {} +
bash -c 'ls; git push'
bash -euo pipefail -c "git push $remote"
bash -c -- 'git push'
sudo sh -lc "eval 'git push'"
bash <<< 'git push'
eval git push
trap 'git push' EXIT
c='git push'; $c origin
""".strip().splitlines(),
    "ls\n\\git push",
    "git pu\\\nsh",
    "ls # it's a comment\ngit push",
    "cat <<EOF\n  $(git push)\nEOF",
    "cat <<-EOF\n\t`git push`\n\tEOF",
    "cat <<EOF; git push\ntext\nEOF",
    "cat <<A <<'B'\n'\nA\n\"\nB\ngit push",
    "cat <<EOF\nEO\\\nF\ngit push",
    "cat <<EOF $(\ngit push\n)\nEOF",
    "echo $((1 << 2))\ngit push",
    "bash <<'EOF'\ngit push\nEOF",
]


def test_a_denied_command_is_found_wherever_it_stands(judge):
    assert [line for line in PUSHES if judge(f"bash({line})", deny=NO_PUSH).verdict != "deny"] == []


@pytest.mark.parametrize(
    "line",
    [
        "git $verb",
        'git "$verb" origin',
        "$tool push",
        "$sudo git push",
        "git $options push",
        "<() git push",
        "$(echo git push)",
        "git pus?",
        "git {push,origin}",
        'eval "$line"',
        "cat script | sh",
        "echo push | xargs git",
        "git -c alias.p=push p",
        "echo 'never closed",
    ],
)
def test_a_line_that_may_turn_into_a_denied_command_asks(judge, line):
    decision = judge(f"bash({line})", deny=NO_PUSH)
    assert (decision.verdict, decision.rule) == ("ask", "unclassified: bash(git push *)")


LISTED = [
    "bash(git status *)",
    "bash(ls *)",
    "bash(echo *)",
    "bash(cd *)",
    "bash(printf *)",
    "bash(find *)",
    "write(docs/**)",
]


@pytest.mark.parametrize("mode", ["listed", "ask"])
def test_a_line_whose_parts_are_all_allowed_runs(judge, mode):
    lines = r"""
git status
git status -s && ls -l "$(echo src)" 2>&1 | echo done
ls > /dev/null; ls > docs/list.txt
for f in *.py; do ls "${f%.py}" $((1 + 2)); done
name=src; timeout 5 ls $name
find . -name '*.py' -exec ls {} +
find . -print0 | xargs -0 ls
""".strip().splitlines()
    assert [line for line in lines if judge(f"bash({line})", mode=mode, allow=LISTED).verdict != "allow"] == []


@pytest.mark.parametrize("mode", ["listed", "ask"])
def test_nothing_rides_on_an_allow_rule(judge, mode):
    lines = r"""
git status; make
git statusx
git status $(make)
git status > cart.py
git status >& cart.py
ls > $file
ls > /dev/shm/file
ls > /dev/../etc/file
cd docs | ls; ls > cart.py
PATH=x git status
LD_PRELOAD=x ls
env LD_PRELOAD=x ls
PATH=x; ls
PATH[0]=x; ls
export PATH=x; ls
for PATH in x; do ls; done
((PATH = 1)); ls
echo ${PATH:=x}
x='a[$(make)]'; echo $((x))
x='$(make)'; echo ${x@P}
echo {PATH}> /dev/null; ls
printf -v PATH x; ls
x='a[$(make)]'; y=([x]=1)
x='-exec make ;'; find . $x
./ls
./timeout 5 ls
sudo ls
env -C src ls
command time -o cart.py ls
xargs --process-slot-var=PATH ls
'git status' x
"git status /../tool"
git -c core.fsmonitor=./x status
find . -exec make \;
ls() { make; }; ls
$tool status
""".strip().splitlines()
    assert [line for line in lines if judge(f"bash({line})", mode=mode, allow=LISTED).verdict == "allow"] == []


@pytest.mark.parametrize(
    ("rule", "line", "matches"),
    [
        ("git status", "git status -s", False),
        ("git push*", "git push-all", True),
        ("git push * --force", "git push origin main --force", True),
        ("git push * --force", "git push origin main", False),
        ('git commit -m "a b"', "git commit -m 'a b'", True),
        ('git commit -m "a b"', "git commit -m a b", False),
        ("CI=1 make *", "CI=1 make test", True),
        ("CI=1 make *", "CI=1 PATH=x make test", False),
        ("make*", "makes=1 rm x", False),
    ],
)
def test_a_pattern_is_words_and_stars(judge, rule, line, matches):
    assert (judge(f"bash({line})", mode="listed", allow=[f"bash({rule})"]).verdict == "allow") is matches


@pytest.mark.parametrize(
    ("text", "advice"),
    {
        "git push": "write a tool's name",
        "bash(git push": "write a tool's name",
        "bash()": "write a tool's name",
        "Bash(ls)": "did you mean 'bash'",
        "grep(x)": "does not take",
        "bash(git push:*)": "write bash(git push *)",
        "bash(cd x&&make)": "judged on its own",
        "bash(echo * > x)": "judged on its own",
        "bash(echo 'a)": "no closing quotation",
        "read(a), read(b)": "several rules",
        "read('a/**')": "leave out the quotes",
        "read(*.{pem,key})": "one pattern for each",
        "read(!a)": "cannot be negated",
        "read(a\\b)": "separate folders with /",
        "read($HOME/.ssh)": "start it with ~/",
    }.items(),
)
def test_a_rule_that_could_never_match_is_refused(text, advice):
    with pytest.raises(UsageError) as error:
        Rule.parse(text, "/w", "/h")
    assert advice in str(error.value)
