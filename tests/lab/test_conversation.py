import json
import tomllib

import pytest
from support.project import put
from support.provider import Say

from rienda import UsageError
from rienda.lab.conversation.expectations import Expect, Message
from rienda.lab.experiment import Order, plan
from rienda.lab.loading import build_experiment
from rienda.lab.study import Study
from rienda.lab.trial import run_trial

HOST = """
[[tasks]]
name = "newcomer"
checks = "checks.py"
tone = "Warm and brief."
every_reply = { lacks = ["premium plan"], new_questions = true, python = ["remembers"] }
turns = [{ say = "I am Ada.", max_questions = 1 }, { say = "Chess.", contains = ["chess"] }]

[variants.host]
args = ["--no-tools"]
"""
CHECKS = """
def remembers(reply, earlier):
    assert earlier[0]["content"][5:-1] in reply, "the name is missing"
    return True
"""


async def perform(workspace, text, usd=None):
    put(workspace, {"checks.py": CHECKS})
    study = await Study.prepare(experiment := build_experiment(tomllib.loads(text), str(workspace)))
    trial, metered = plan(experiment)[0], []
    start = study.starts[trial.task.repo]
    order = Order(trial, experiment.variants[trial.variant], start, {}, 60, True, usd)
    return await run_trial(order, metered.append), metered[-1]


def tone(score):
    return json.dumps({"reason": "So it seems.", "score": score})


async def test_the_turns_share_a_session_and_a_harsh_judge_fails_nothing(workspace, provider, home):
    provider.play("Hello Ada! What do you play?", "Chess it is, Ada.", tone(1))
    finding, metered = await perform(workspace, HOST)
    assert (finding.outcome.error, finding.outcome.passed, finding.outcome.tone) == (None, True, 1)
    assert provider.requests[1].user_texts == ["I am Ada.", "Chess."]
    assert (finding.outcome.tokens, metered) == (220, pytest.approx(3 * 140e-6))
    assert not list(home.glob(".rienda/projects/work-*"))


async def test_a_kind_judge_passes_nothing_and_the_turns_share_one_cap(workspace, provider):
    provider.play(Say("Ada, what do you play?", tokens=(100, 1000)), "What? Try the Premium\nplan.", tone(5))
    finding, _ = await perform(workspace, HOST, usd=0.01)
    assert (finding.outcome.passed, finding.outcome.tone) == (False, 5)
    assert finding.records["check.txt"].splitlines()[:-1] == [
        "Reply 2: it lacks 'chess'",
        "Reply 2: it says 'premium plan'",
        "Reply 2: remembers: the name is missing",
    ]
    first, second, _ = (request.max_output for request in provider.requests)
    assert first - second > 1000


async def test_a_command_is_given_the_conversation_and_cannot_see_the_checks(workspace):
    task = """
    variants.echo.command = ["sh", "-c", "ls; grep -o role | wc -l"]
    [[tasks]]
    name = "count"
    checks = "checks.py"
    turns = [{ say = "a", matches = ['\\A1\\Z'] }, { say = "b", matches = ['\\A3\\Z'] }]
    """
    finding, _ = await perform(workspace, task)
    assert (finding.outcome.passed, finding.records["transcript.txt"]) == (True, "› a\n1\n› b\n3")


@pytest.mark.parametrize(
    ("expect", "good", "bad"),
    [
        (Expect(contains=("café",)), "CAFE\u0301", "cafe"),
        (Expect(avoids=(r"\bpay\b",)), "payload", "pay now"),
        (Expect(matches=(r"\d+",)), "26", "none"),
        (Expect(max_words=2), "two words", "three whole words"),
        (Expect(max_questions=0), "See https://example.com/?a=1", "¿Y tú?"),
        (Expect(new_questions=True), "Where do you play?", "Right. what do you  play?"),
        (Expect(json=True), '{"a": 1}', "{a: 1}"),
    ],
)
def test_each_built_in_check_can_pass_and_fail(expect, good, bad):
    before = [Message("assistant", "Hello! What do you play?"), Message("user", "Chess.")]
    assert expect.can_fail
    assert [len(list(expect.faults([*before, Message("assistant", reply)]))) for reply in (good, bad)] == [0, 1]


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        ({}, "could not fail"),
        ({"avoids": ["("]}, "not a regular expression"),
        ({"python": ["forgets"]}, r"defines no plain function forgets\(\)"),
        ({"contain": ["a"]}, "'turns.contain'; did you mean 'contains'"),
    ],
)
def test_a_wrong_task_is_refused(workspace, turn, message):
    put(workspace, {"checks.py": CHECKS})
    task = {"name": "t", "checks": "checks.py", "turns": [{"say": "Hi.", **turn}]}
    with pytest.raises(UsageError, match=message):
        build_experiment({"tasks": [task]}, str(workspace))


async def test_a_command_reports_its_state_or_its_failure_on_a_last_line(workspace):
    experiment = """
[every_task]
every_reply = { avoids = ["state"], state = { facts.level = "low", done = [] } }
[[tasks]]
name = "short"
turns = [{ say = "Hi.", state = { facts.goal = "chess" } }]
[variants.app]
command = ["printf", 'Hello.\\n%s', 'LAST']
"""
    state = '{"state": {"facts": {"level": "low", "age": 3}, "done": ["gift"]}}'
    finding, _ = await perform(workspace, experiment.replace("LAST", state))
    assert finding.records["check.txt"].splitlines() == [
        'Reply 1: state.done is ["gift"], not []',
        'Reply 1: state.facts.goal is null, not "chess"',
    ]
    finding, _ = await perform(workspace, experiment.replace("LAST", '{"error": "HTTP 503"}'))
    assert finding.outcome.error == "HTTP 503"
    crashing = HOST.replace('args = ["--no-tools"]', 'command = ["sh", "-c", "echo no model found >&2; exit 2"]')
    finding, _ = await perform(workspace, crashing)
    assert finding.outcome.error == "the agent ended with code 2: no model found"
