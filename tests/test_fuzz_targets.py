"""CI has no fuzzer, so each target gets some seeded inputs here, which keeps it in step with the code."""

import importlib
import random
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "fuzz"


@pytest.mark.parametrize("name", sorted({path.stem for path in FOLDER.glob("[!_]*.py")} - {"source"}))
def test_a_target_holds_for_random_inputs(monkeypatch, name):
    monkeypatch.syspath_prepend(FOLDER)
    target, source, chance = importlib.import_module(name), importlib.import_module("source"), random.Random(1)
    for _ in range(30):
        target.check(source.Source(chance.randbytes(chance.randint(1, 60)), target.WORDS))
