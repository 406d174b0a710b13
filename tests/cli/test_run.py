"""`rienda -p`, as a script would use it."""

import pytest
from support.project import rienda
from support.provider import Call

from rienda.cli.demo import write_cart

FIX = Call("edit", {"path": "cart.py", "edits": [{"old": "amount * quantity * self", "new": "amount * self"}]})
CHECK = ("--check", "python3 -B -m unittest")


@pytest.mark.parametrize("model", ["openai/scripted", "anthropic/scripted"])
def test_a_fix_that_passes_the_check_is_verified(workspace, provider, model):
    write_cart(workspace)
    provider.play(Call("read", {"path": "cart.py"}), FIX, "Fixed the coupon.")
    run = rienda(workspace, "-p", "Fix it.", *CHECK, "--model", model)
    assert (run.code, run.stdout) == (0, "Fixed the coupon.\n")
    assert "\nverified\n  modified cart.py +1 -1\n  passed   python3 -B -m unittest\n" in run.stderr
    assert "3 turns · 300 tokens in, 30 out · $0.0004 · sandbox bubblewrap" in run.stderr
