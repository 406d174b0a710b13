"""The scripted model that can work through the example of `factory init`."""

import re

from rienda.core.text import to_json
from rienda.testing import ScriptedModel, Seen, Step, call


def phase_of(seen: Seen) -> str:
    return re.findall(r"^Your phase is: (\w+)", seen.system)[0]  # type: ignore[no-any-return]


def stand_in() -> ScriptedModel:
    """It knows the example's issue and no other."""
    return ScriptedModel(*[_play] * 100)


def _play(seen: Seen) -> Step:
    script = _SCRIPT[phase_of(seen)]
    step = script[min(len(seen.results), len(script) - 1)]
    return to_json(step).decode() if isinstance(step, dict) else step


_TEST = """import unittest

from shipping import shipping


class FreeShipping(unittest.TestCase):
    def test_it_starts_at_fifty(self):
        self.assertEqual([shipping(4999), shipping(5000)], [495, 0])
"""
_EDIT = {"old": "    return FLAT_RATE", "new": "    return 0 if subtotal >= 5000 else FLAT_RATE"}
_RISKS = {
    "value": {"level": "low", "reason": "Customers drop large orders when they see the fee."},
    "usability": {"level": "low", "reason": "There is nothing to do but order."},
    "feasibility": {"level": "low", "reason": "One function sets the fee."},
    "viability": {"level": "medium", "reason": "The shop pays 4.95 on each large order."},
}
_SCRIPT: dict[str, list[Step | dict[str, object]]] = {
    "frame": [
        {
            "problem": "Large orders pay for shipping, and are abandoned.",
            "acceptance": ["An order of 50.00 ships free.", "An order of 49.99 pays 4.95."],
            "risks": _RISKS,
        }
    ],
    "design": [
        call("read", path="shipping.py"),
        {
            "approach": "Return no fee from a subtotal of 5000 cents.",
            "files": ["shipping.py", "test_free_shipping.py"],
            "tests": ["Both sides of the threshold."],
        },
    ],
    "build": [
        call("read", path="shipping.py"),
        call("edit", path="shipping.py", edits=[_EDIT]),
        call("write", path="test_free_shipping.py", content=_TEST),
        "Orders ship free from 50.00.",
    ],
    "test": [
        call("bash", command="python3 -c 'from shipping import *; print(shipping(4999), shipping(5000))'"),
        {"approves": True, "summary": "49.99 pays 4.95, and 50.00 pays nothing."},
    ],
    "deliver": [
        {
            "title": "Ship orders of 50.00 or more for free",
            "summary": "The flat rate no longer applies from a subtotal of 50.00.",
            "operations": ["Change the fee that the shop's help page states."],
        }
    ],
    "review": [{"approves": True, "summary": "It does what the issue asks, and tests both sides of the threshold."}],
}
