"""`rienda demo`."""

import os
import tempfile

from support.project import rienda


def test_without_a_model_the_first_line_says_that_a_script_stands_in(home):
    run = rienda(home, "demo")
    assert (run.code, run.stdout.startswith("A scripted stand-in plays the model")) == (0, True)
    assert "bash: [Exit code 1]" in run.stderr
    assert "\nverified\n  modified cart.py +1 -1\n" in run.stderr
    assert os.listdir(tempfile.gettempdir()) == []


def test_the_users_model_is_used_and_gets_no_credit_for_words(home, provider):
    provider.play(*["I fixed it."] * 3)
    run = rienda(home, "demo")
    assert (run.code, run.stdout.splitlines()[0]) == (3, "openai/scripted is the model in this demo.")
    assert "2160 != 2700" in run.stderr
