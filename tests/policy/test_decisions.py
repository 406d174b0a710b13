"""The decision as a table, and the laws that hold across it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.project import put

from rienda.core.boundary import Boundary, Gap, Root
from rienda.core.effects import Execute, Opaque, Read, Target
from rienda.policy.gate import decide
from rienda.policy.rules import Policy, Rule

MODES = ("auto", "ask", "read-only", "listed")
INSIDE = ("allow", "inside the boundary")
ASK, READ_ONLY, UNLISTED = ("ask", "mode: ask"), ("deny", "mode: read-only"), ("deny", "mode: listed")
STRICTNESS = ["allow", "ask", "deny"].index


def guarded(rule, *, writes):
    return ("ask", rule), ("ask", rule), READ_ONLY if writes else ("ask", rule), ("deny", rule)


@pytest.mark.parametrize(
    ("call", "by_mode"),
    {
        "read(cart.py)": (INSIDE, INSIDE, INSIDE, UNLISTED),
        "read(.env.example)": (INSIDE, INSIDE, INSIDE, UNLISTED),
        "read(~/missing.txt)": (INSIDE, INSIDE, INSIDE, UNLISTED),
        "write(new/file.py)": (INSIDE, ASK, READ_ONLY, UNLISTED),
        "bash(ls)": (INSIDE, ASK, INSIDE, UNLISTED),
        "bash(make)": (INSIDE, ASK, INSIDE, UNLISTED),
        "bash(ls > list.txt)": (INSIDE, ASK, READ_ONLY, UNLISTED),
        "read(.env)": guarded("hidden: .env", writes=False),
        "read(~/notes.txt)": guarded("outside the boundary", writes=False),
        "write(.env)": guarded("hidden: .env", writes=True),
        "write(../notes.txt)": guarded("outside the boundary", writes=True),
        "write(harness.toml)": guarded("protected: harness.toml", writes=True),
        "write(src/.git/config)": guarded("protected: .git", writes=True),
        "bash(git commit -m x)": guarded("protected: .git", writes=True),
    }.items(),
)
def test_each_mode_decides_and_names_its_rule(judge, call, by_mode):
    decisions = [judge(call, mode=mode) for mode in MODES]
    assert [(decision.verdict, decision.rule) for decision in decisions] == list(by_mode)


@pytest.mark.parametrize(
    ("call", "rule"),
    [
        ("read(docs/index.md)", "read(docs/**)"),
        ("read(docs/index.md)", "read"),
        ("write(docs/index.md)", "edit(*.md)"),
        ("bash(make test)", "bash(make *)"),
        ("bash(make)", "bash(make *)"),
        ("bash(make)", "b*"),
    ],
)
@pytest.mark.parametrize("mode", ["auto", "ask", "listed"])
def test_deny_beats_ask_which_beats_allow(judge, call, rule, mode):
    decisions = [
        judge(call, mode=mode, allow=[rule]),
        judge(call, mode=mode, allow=[rule], ask=[rule]),
        judge(call, mode=mode, allow=[rule], ask=[rule], deny=[rule]),
    ]
    asked = "deny" if mode == "listed" else "ask"
    expected = [("allow", f"allow: {rule}"), (asked, f"ask: {rule}"), ("deny", f"deny: {rule}")]
    assert [(decision.verdict, decision.rule) for decision in decisions] == expected


@pytest.mark.parametrize("call", ["write(harness.toml)", "write(tests/new.py)", "read(.env)", "bash(git add .)"])
def test_no_broad_allow_rule_lifts_a_shield(judge, call):
    everything = ["*", "bash(*)", "read(**)", "write(**)"]
    assert judge(call, allow=everything, protected=["tests/**"]).verdict == "ask"


def test_hiding_a_protected_path_that_does_not_exist_leaves_it_protected(judge):
    assert judge("write(.mcp.json)", deny=["read(.mcp.json)"]).rule == "protected: .mcp.json"
    assert judge("write(.rienda/.env)").rule == "protected: .rienda"


@pytest.mark.parametrize(
    "call",
    [
        "read(docs/../secrets/key.txt)",
        "read(~/shop/secrets/key.txt)",
        "read(shortcut/key.txt)",
        "bash(cat < secrets/key.txt)",
        'bash(cat "$HOME/shop/secrets/key.txt")',
        "bash(cd secrets && head -n 3 key.txt)",
        "bash((cd docs); grep -e x secrets/key.txt)",
        "bash(timeout 5 cp shortcut/key.txt copy)",
        "bash(sh -c 'cat secrets/key.txt')",
    ],
)
def test_a_path_rule_holds_for_every_spelling_and_tool(judge, shop, call):
    (shop / "shortcut").symlink_to("secrets")
    assert judge(call, deny=["read(secrets/**)"]).rule == "deny: read(secrets/**)"


@pytest.mark.parametrize("line", ["echo x >> F", "sed -i s/a/b/ F", "rm -f F", "mv F x", "cp x F", "ls | tee -a F"])
def test_a_command_that_visibly_writes_a_protected_path_asks(judge, line):
    decision = judge(f"bash({line.replace('F', 'tests/test_cart.py')})", protected=["tests/**"])
    assert (decision.verdict, decision.rule) == ("ask", "protected: tests/**")


def test_an_allow_rule_does_not_follow_a_link_out_of_what_it_names(judge, shop, home):
    (shop / "docs/out").symlink_to(home)
    assert judge("write(docs/out/notes.txt)", allow=["write(docs/**)"]).rule == "outside the boundary"


def test_an_allowed_git_write_is_shared_only_with_harmless_commands(judge, shop):
    allow = ["bash(git commit *)"]
    commit = judge("bash(cd src && git commit -m \"$(cat <<'EOF'\nIt's done)\nEOF\n)\" | tail -1)", allow=allow)
    assert (commit.verdict, [grant.path for grant in commit.grants]) == ("allow", [str(shop / ".git")])
    assert judge("bash(git commit -m x && python3 x.py)", allow=allow).rule == "shared grant"
    assert judge("bash(GIT_EDITOR=./x git commit)", allow=allow).verdict == "ask"


@pytest.mark.parametrize(
    ("effect", "verdicts"),
    [
        (Opaque(read_only=False, granted=True), ["allow", "allow", "deny", "allow"]),
        (Opaque(read_only=True, granted=True), ["allow", "allow", "allow", "allow"]),
        (Opaque(read_only=False, granted=False), ["ask", "ask", "deny", "deny"]),
        (Opaque(read_only=True, granted=False), ["ask", "ask", "ask", "deny"]),
    ],
)
def test_code_on_the_host_asks_unless_it_was_passed_in(effect, verdicts):
    assert [decide(Policy(mode), None, "deploy", [effect], None).verdict for mode in MODES] == verdicts


def test_without_a_sandbox_even_an_allowed_command_asks():
    policy = Policy(allow=(Rule.parse("bash(ls *)", "/w", "/h"),))
    boundary = Boundary("/w", "/h", (Root("/w", "write"),))
    decision = decide(policy, boundary, "bash", [Execute("ls", ("ls",), True)], Gap("no sandbox", "get one"))
    assert (decision.verdict, decision.rule) == ("ask", "sandbox")


def test_an_ask_rule_does_not_open_files_to_an_agent_without_a_workspace():
    policy = Policy(ask=(Rule.parse("peek", "/", "/"),))
    assert decide(policy, None, "peek", [Read(Target("/a", "/a", "/a"))], None).verdict == "deny"


LINES = st.sampled_from(
    "ls|git status|git push|git commit -m x|sudo git push|git $verb|cat .env|cat secrets/key.txt|rm -rf docs|make|"
    "echo x > docs/a|echo x > .mcp.json|cat ~/notes.txt|CI=1 make|bash -c 'git push'|echo $(make)".split("|")
)
PATHS = ["cart.py", ".env", ".mcp.json", "secrets/key.txt", "secrets/new", "docs/a", "~/notes.txt", "~/new"]
CALLS = LINES.map("bash({})".format) | st.sampled_from([f"{t}({path})" for t in ("read", "write") for path in PATHS])
RULES = st.sampled_from(
    "bash|write|*|bash(*)|bash(git *)|bash(git push *)|bash(git commit *)|bash(make *)|bash(echo *)|bash(ls)|"
    "read(secrets/**)|read(.env)|read(.mcp.json)|read(~/**)|write(docs/**)|write(**)|write(~/**)".split("|")
)
POLICIES = st.fixed_dictionaries(
    {"mode": st.sampled_from(MODES), "allow": st.lists(RULES, max_size=5)}
    | {key: st.lists(RULES, max_size=1) for key in ("ask", "deny")}
)


@settings(max_examples=300)
@given(CALLS, POLICIES, st.sampled_from(["ask", "deny"]), RULES)
def test_another_deny_or_ask_rule_never_loosens(judge, call, policy, key, rule):
    before, after = judge(call, **policy), judge(call, **policy | {key: [*policy[key], rule]})
    assert STRICTNESS(after.verdict) >= STRICTNESS(before.verdict)


@given(CALLS, POLICIES, RULES)
def test_what_a_rule_denies_stays_denied_under_any_other_rules(judge, call, policy, rule):
    if judge(call, deny=[rule]).verdict == "deny":
        assert judge(call, **policy | {"deny": [*policy["deny"], rule]}).verdict == "deny"


@given(LINES, LINES, st.sampled_from(["A; B", "A && B", "A || B", "A | B", "A & B", "A\nB", "(A) && { B; }"]), POLICIES)
def test_a_chain_is_never_looser_than_its_strictest_part(judge, first, second, shape, policy):
    chain = judge(f"bash({shape.replace('A', first).replace('B', second)})", **policy)
    parts = [judge(f"bash({line})", **policy) for line in (first, second)]
    assert STRICTNESS(chain.verdict) >= max(STRICTNESS(part.verdict) for part in parts)


@pytest.mark.parametrize(
    ("line", "suggestion"),
    {
        "pytest tests/test_a.py": "bash(pytest *)",
        "pytest tests": "bash(pytest *)",
        "python3 -m unittest tests.test_a": "bash(python3 -m unittest *)",
        ".venv/bin/python -m pytest -q a.py": "bash(.venv/bin/python -m pytest *)",
        "uv run pytest a.py": "bash(uv run pytest *)",
        "timeout 60 npx vitest run a.test.ts": "bash(npx vitest *)",
        "CI=1 npm run test:unit -- a.js": "bash(CI=1 npm run test:unit *)",
        "node --test a.js": "bash(node --test *)",
        "go test ./a": "bash(go test *)",
        "./run_tests.sh a": "bash(./run_tests.sh *)",
        "git commit -m 'a; b'": "git(write)",
        "git gc": "bash(git gc *)",
        "rm a.txt": "bash(rm a.txt)",
        "sudo make install": "bash(sudo make install)",
        "python3 -c 'print(1); exit()'": "bash(python3 -c 'print(1); exit()')",
        "uv run python -u a.py": "bash(uv run python -u a.py)",
        "git -C src log": "bash(git -C src log)",
        "npm exec cowsay": "bash(npm exec cowsay)",
        "rm *.txt": "",
        "$tool a": "",
    }.items(),
)
def test_the_suggested_rule_is_narrow_and_settles_the_question(judge, line, suggestion):
    assert judge(f"bash({line})", mode="ask").suggestion == suggestion
    if suggestion:
        assert judge(f"bash({line})", mode="ask", allow=[suggestion]).verdict == "allow"


def test_the_suggested_rule_for_a_file_covers_that_file_alone(judge, shop):
    put(shop, {"src/cart.py": ""})
    allow = [judge("write(cart.py)", mode="ask").suggestion]
    assert [judge(f"write({path})", mode="ask", allow=allow).verdict for path in ("cart.py", "src/cart.py")] == [
        "allow",
        "ask",
    ]
    assert judge("write(harness.toml)").suggestion == ""
