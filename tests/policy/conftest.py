import pytest
from support.project import put

from rienda.environment.repository import find_repository
from rienda.harness.boundaries import build_boundary, build_policy, build_sandbox
from rienda.harness.inspection import explain_call
from rienda.harness.layers import combine, validated
from rienda.tools.contract import Place


@pytest.fixture
def shop(home, workspace):
    names = "cart.py .env .env.example secrets/key.txt tests/test_cart.py docs/index.md src/app.py"
    put(workspace, dict.fromkeys(names.split(), "text\n"))
    put(home, {"notes.txt": "private\n"})
    return workspace


@pytest.fixture
def judge(shop):
    """The gate's decision on `bash(…)`, `read(…)` or `write(…)`, under the given keys of [policy]."""

    def decide(call, **keys):
        settings, repository = combine([validated({"policy": keys}, "test")]), find_repository(str(shop))
        policy = build_policy(settings, str(shop))
        boundary = build_boundary(settings, policy, str(shop), repository, (), ())
        sandbox = build_sandbox(settings, boundary, repository, None)
        sandbox.tier = "bubblewrap"  # nothing is run, so it need not start
        tool, _, subject = call[:-1].partition("(")
        return explain_call(policy, Place(str(shop), sandbox), tool, subject)

    return decide
