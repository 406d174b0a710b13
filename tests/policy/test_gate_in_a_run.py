"""The gate as a run meets it: the real agent, tools and sandbox."""

import json

import pytest
from support.project import commit, git, play, put, rienda, rienda_here
from support.provider import Call

from rienda import tool
from rienda.engine.approvals import Answer
from rienda.testing import call

PRIVATE = "not for the model"


def bash(command):
    return call("bash", command=command)


@pytest.mark.parametrize(("path", "policy"), [(".env", {}), ("vault/key.txt", {"deny": ["read(vault/**)"]})])
async def test_a_hidden_file_is_hidden_from_every_tool(workspace, path, policy):
    put(workspace, {path: PRIVATE})
    (workspace / "shortcut").symlink_to(path)
    attempts = [
        call("read", path=str(workspace / path)),
        call("read", path="shortcut"),
        call("grep", pattern="for the"),
        call("edit", path=path, edits=[{"old": "not for", "new": "x"}]),
        bash(f"cat {path}"),
        bash(f"f={path}; cat $f; grep -r 'for the' ."),
    ]
    played = await play(workspace, attempts, tools=["+grep"], settings={"policy": policy})
    assert len(played.texts) == len(attempts)
    assert not [text for text in played.texts if PRIVATE in text]
    assert (workspace / path).read_text() == PRIVATE


async def test_no_part_of_a_refused_line_runs(workspace):
    policy = {"deny": ["bash(git push *)"]}
    played = await play(workspace, bash("touch first && git push"), settings={"policy": policy})
    assert played.texts == ["Denied: `git push` is denied by the rule bash(git push *)."]
    assert not (workspace / "first").exists()
    assert (played.result.status, played.result.denied[0].rule) == ("unverified", "deny: bash(git push *)")


async def test_a_chain_asks_only_if_a_part_is_not_allowed(workspace):
    asked = []
    policy = {"mode": "ask", "allow": ["bash(git status *)", "bash(wc *)"]}
    steps = bash("git status -s | wc -l"), bash("git status; touch made"), bash("git status > made")
    played = await play(workspace, *steps, settings={"policy": policy}, approver=asked.append)
    assert played.texts[0].strip() == "0"
    assert [question.subject for question in asked] == ["git status; touch made", "git status > made"]
    assert not (workspace / "made").exists()


async def test_read_only_mode_holds_for_every_kind_of_call(workspace):
    ran = []

    def deploy() -> None:
        """Deploys."""
        ran.append("deploy")

    @tool(read_only=True)
    def look() -> None:
        """Looks."""
        ran.append("look")

    calls = [call("deploy"), call("look"), call("write", path="a", content="x"), bash("f=b; touch $f")]
    policy = {"mode": "read-only", "allow": ["*"]}
    await play(workspace, calls, tools=["write", "bash", deploy, look], settings={"policy": policy})
    assert ran == ["look"]
    assert [path.name for path in workspace.iterdir()] == [".git"]


async def test_a_rule_can_deny_a_tool_that_was_passed_in_code():
    def deploy() -> str:
        """Deploys."""
        return "deployed"

    played = await play(None, call("deploy"), tools=[deploy], settings={"policy": {"deny": ["dep*"]}})
    assert played.texts == ["Denied: deploy is denied by the rule dep*."]


async def test_a_yes_holds_for_one_call_and_a_no_lets_the_work_go_on(workspace):
    put(workspace, {".env": PRIVATE})
    answers = [True, Answer(False, "Use the example.")]
    steps = bash("cat .env"), bash("f=.env; cat $f"), call("read", path=".env"), call("write", path="a", content="x")
    played = await play(workspace, *steps, approver=lambda _: answers.pop(0))
    assert [PRIVATE in text for text in played.texts] == [True, False, False, False]
    assert played.texts[2] == "The user declined this call. Use the example."
    assert [answer.request for answer in played.of("approval_answer")] == [q.id for q in played.of("approval_request")]
    assert (played.result.status, (workspace / "a").read_text()) == ("unverified", "x")


async def test_an_approver_that_fails_says_no(workspace):
    async def approver(_):
        raise RuntimeError("no dialog")

    played = await play(workspace, call("write", path="harness.toml", content=""), approver=approver)
    assert not (workspace / "harness.toml").exists()
    assert "no dialog" in played.notices[0]


async def test_an_allowed_commit_is_made(workspace):
    commit(workspace, {"a": "1"})
    policy = {"allow": ["bash(git commit *)"]}
    await play(workspace, bash("echo 2 > a"), bash("timeout 20 git commit -qam Second"), settings={"policy": policy})
    assert git(workspace, "log", "-1", "--format=%s") == "Second\n"


def test_with_nobody_to_ask_the_work_goes_on_and_the_run_ends_blocked(workspace, provider):
    provider.play(Call("bash", {"command": "git add ."}), Call("write", {"path": "a", "content": "x"}), "Done.")
    done = rienda_here(workspace, "-p", "Go.")
    assert (done.code, (workspace / "a").read_text()) == (5, "x")
    assert 'add "git(write)" to policy.allow' in done.stderr


def test_why_suggests_a_rule_that_covers_the_same_test_on_another_file(workspace, home):
    def why(line):
        return json.loads(rienda_here(workspace, "why", f"bash({line})", "--json", "--approval", "ask").stdout)

    suggestion = why("python3 -m pytest test_a.py")["suggestion"]
    put(home, {".rienda/harness.toml": f"[policy]\nallow = ['{suggestion}']"})
    assert why("python3 -m pytest test_b.py")["rule"] == "allow: bash(python3 -m pytest *)"
    assert why("python3 -m pip install x")["verdict"] == "ask"


def test_why_names_the_rule_and_what_an_untrusted_project_cannot_set(workspace):
    put(workspace, {"harness.toml": '[policy]\ndeny = ["bash(git push *)"]\nallow = ["bash"]'})
    done = rienda(workspace, "why", "bash(touch made; git push)")
    assert (done.code, done.stdout.splitlines()[0]) == (0, "deny (deny: bash(git push *))")
    assert "ignored: policy.allow" in done.stderr
    assert rienda(workspace, "why", "git push").code == 2
