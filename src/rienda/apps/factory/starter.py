"""What `factory init` writes, and the scripted stand-in that can work through the example."""

import os
import re
from pathlib import Path

from rienda import UsageError
from rienda.apps.factory.settings import FILE_NAME
from rienda.core.boundary import Boundary
from rienda.core.text import to_json
from rienda.environment.host_git import HostGit
from rienda.forge.hosting.clone import IDENTITY
from rienda.testing import ScriptedModel, Seen, Step, call

_EXAMPLE = Path(__file__).with_name("example")
EXAMPLE_ISSUE = "issues/free-shipping.md"


def write_settings(root: str) -> None:
    _write(Path(root), {FILE_NAME: Path(__file__).with_name(FILE_NAME).read_bytes()})


def write_example(folder: Path) -> None:
    """A new repository with a toy shop, its check and one issue, all committed."""
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder, so nothing was written")
    found = (path for path in _EXAMPLE.rglob("*") if path.is_file())
    _write(folder, {str(path.relative_to(_EXAMPLE)).removesuffix(".txt"): path.read_bytes() for path in found})
    git = HostGit(Boundary(root := str(folder.resolve()), root, ()), "commit.gpgSign=false")
    git(root, "init", "--quiet", "--initial-branch=main")
    git(root, "add", "--force", "--", *(name for name in os.listdir(root) if name != ".git"))
    git(root, "commit", "--quiet", "--message=Open the shop", env=IDENTITY)


def _write(folder: Path, files: dict[str, bytes]) -> None:
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                file.write(content)
    except OSError as error:
        raise UsageError(f"{error.filename or folder} was not written: {error.strerror}") from None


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
