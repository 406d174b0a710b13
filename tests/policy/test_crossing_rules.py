"""`network(…)` and `git(…)`: each opens what it names, and nothing beside it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import commit, git, put, rienda_here

from rienda.core.boundary import Boundary
from rienda.core.effects import Connect, RefChange, Transfer
from rienda.core.errors import UsageError
from rienda.policy.gate import decide
from rienda.policy.git import visible_transfer
from rienda.policy.rules import Policy, Rule


def decision(effect, mode="auto", enforced=True, **rules):
    parsed = {key: tuple(Rule.parse(text, "/w", "/h") for text in texts) for key, texts in rules.items()}
    return decide(Policy(mode, **parsed), Boundary("/w", "/h", (), enforced=enforced), "bash", [effect], None)


@pytest.mark.parametrize(
    ("pattern", "opened", "closed"),
    [
        ("a.test", "a.test:80 A.Test.:443", "a.test:8080 b.a.test:443 aa.test:443"),
        ("*.a.test:443", "b.a.test:443 c.b.a.test:443", "a.test:443 ba.test:443 b.a.test:80"),
        ("localhost:5432", "localhost:5432 127.0.0.1:5432 ::1:5432", "localhost:5433 127.0.0.2:5432"),
        ("A.test., b.test:*", "a.test:443 b.test:22", "a.test:22 c.test:443"),
        ("[2001:db8::1]:22", "2001:db8::1:22", "2001:db8::1:443"),
        ("*:*", "a.test:22", "localhost:22 192.0.2.1:443 2001:db8::1:443 /run/a.sock:0"),
        ("/run/a.sock", "/run/a.sock:0", "/run/A.sock:0 /run/a.sock2:0"),
    ],
)
def test_a_network_rule_opens_only_what_it_names(pattern, opened, closed):
    for places, verdict in ((opened, "allow"), (closed, "ask")):
        for host, _, port in (place.rpartition(":") for place in places.split()):
            assert decision(Connect(host, int(port)), allow=[f"network({pattern})", "bash", "*"]).verdict == verdict


def test_a_connection_follows_the_order_of_rules_and_the_mode():
    web, rule = Connect("a.test", 443), ["network(a.test)"]
    assert decision(web, allow=rule, ask=rule).verdict == "ask"
    assert decision(web, allow=rule, deny=["network"]).verdict == "deny"
    assert decision(Connect("localhost", 22), deny=["network(*:*)"]).verdict == "deny"
    assert [decision(web, "listed").verdict, decision(web, "listed", allow=rule).verdict] == ["deny", "allow"]


@given(st.text("aB.*,-:/ ()1", min_size=1, max_size=6), st.sampled_from([0, 22, 443]))
def test_a_suggested_rule_settles_its_connection_and_no_other(host, port):
    if suggestion := decision(Connect(host, port)).suggestion:
        assert decision(Connect(host, port), allow=[suggestion]).verdict == "allow"
        assert {decision(Connect(other, port), allow=[suggestion]).verdict for other in ("x.a", "/x")} == {"ask"}


@pytest.mark.parametrize(
    "rule",
    "network(https://a.test)|network(a.test:0)|network(a*.test)|network(a,)|git(commit)|git(write a)|git(push *)".split(
        "|"
    ),
)
def test_a_rule_that_would_never_match_is_refused(rule):
    with pytest.raises(UsageError, match="cannot be read"):
        Rule.parse(rule, "/w", "/h")


FETCH = Transfer("fetch", "origin")
PUSH, FORCE, DELETE = (Transfer("push", "origin", "", (RefChange("main", k),)) for k in ("ahead", "forced", "deleted"))
TRANSFERS = {"fetch": FETCH, "push": PUSH, "force": FORCE, "delete": DELETE}


@pytest.mark.parametrize(
    ("rule", "allows", "denies"),
    [
        ("git(write)", "", ""),
        ("git(fetch)", "fetch", "fetch"),
        ("git(push)", "push", "push force delete"),
        ("git(push origin)", "push", "push force delete"),
        ("git(push upstream)", "", ""),
        ("git(force-push)", "push force delete", "force delete"),
        ("bash(git push *)", "push", "push force delete"),
        ("bash(git push origin topic)", "", ""),
        ("bash(git push --force *)", "", "force"),
        ("bash(git *)", "", "fetch push force delete"),
        ("bash", "", ""),
    ],
)
def test_which_transfers_a_rule_covers(rule, allows, denies):
    for key, expected in (("allow", allows), ("deny", denies)):
        assert [n for n, one in TRANSFERS.items() if decision(one, **{key: [rule]}).verdict == key] == expected.split()


def test_without_a_sandbox_a_transfer_is_held_by_rules_alone():
    unknown = visible_transfer(("git", "push", "origin", "main"))
    forced = visible_transfer(("git", "-C", "x", "push", "origin", "+main"))
    verdicts = [decision(push, enforced=False, deny=["git(force-push)"]).verdict for push in (unknown, forced)]
    assert verdicts == ["allow", "deny"]
    assert decision(unknown, enforced=False).verdict == "allow"
    assert decision(unknown, enforced=False, ask=["git(push origin)"]).verdict == "ask"


@pytest.mark.parametrize(
    ("line", "rule"),
    {
        "git add -A && git commit -m \"$(cat <<'EOF'\nFix\nEOF\n)\" && git status": "allow: git(write)",
        "cd src; git -C .. -c user.name=A commit -m x; git branch --show-current": "allow: git(write)",
        "GIT_EDITOR=true git rebase --continue 2>&1 | tail -3": "allow: git(write)",
        "mkdir new && mv cart.py new && git add . && git push -u origin HEAD": "allow: git(write)",
        "npm test && git commit -am x": "shared grant",
        "git add . && git publish": "shared grant",
        "git add . && rm -r .git/refs": "protected: .git",
        "git rebase -ix make main": "protected: .git",
        "git bisect run make": "protected: .git",
        "git -c core.hooksPath=x commit": "protected: .git",
        "GIT_EDITOR=./x git commit": "protected: .git",
        "git fetch --upload-pack=./x .": "protected: .git",
        "./git commit": "protected: .git",
        "git() { make; }; git commit": "protected: .git",
        "git gc --prune=now": "protected: .git",
    }.items(),
)
def test_the_everyday_grant_is_for_git_alone(judge, line, rule):
    assert judge(f"bash({line})", allow=["git(write)"]).rule == rule


def test_leave_to_fetch_is_no_leave_to_merge(judge):
    verdicts = [judge(f"bash(git {verb})", allow=["git(fetch)"]).verdict for verb in ("fetch", "pull", "commit")]
    assert verdicts == ["allow", "ask", "ask"]


def test_why_explains_connections_and_transfers(workspace):
    put(workspace, {"harness.toml": '[policy]\ndeny = ["network(*.a.test)", "git(force-push)"]'})
    calls = "network(b.a.test)", "network(localhost:5432)", "git(push origin)", "git(force-push origin)", "git(write)"
    answers = [json.loads(rienda_here(workspace, "why", "--json", call).stdout) for call in calls]
    assert [answer["suggestion"] or answer["verdict"] for answer in answers] == [
        "deny",
        "network(localhost:5432)",
        "git(push origin)",
        "deny",
        "git(write)",
    ]


def test_why_judges_a_line_with_the_transfer_that_it_would_make(workspace):
    commit(workspace, {"harness.toml": '[policy]\nallow = ["git(write)", "git(push up)"]\ndeny = ["git(force-push)"]'})
    for name in ("origin", "up"):
        git(workspace, "remote", "add", name, f"git@{name}.test:shop.git")
    expected = {
        "git commit && git push": "git(push origin)",
        "timeout 9 git pull up": "git(fetch up)",
        "git push up main": "allow",
        "git push -f up": "deny",
    }
    answers = [json.loads(rienda_here(workspace, "why", "--json", "--trust", f"bash({x})").stdout) for x in expected]
    assert [answer["suggestion"] or answer["verdict"] for answer in answers] == list(expected.values())
