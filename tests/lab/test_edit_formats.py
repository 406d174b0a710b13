import json
import re
from pathlib import Path

import pytest
from support.project import rienda
from support.provider import Call

from rienda.lab.loading import read_experiment

EXPERIMENT = Path(__file__).parents[2] / "examples/lab/edit_formats.toml"
ADDED = (
    "def missing_for_free_shipping(subtotal):\n    return shipping_cost(subtotal) and round(FREE_FROM - subtotal, 2)\n"
)
SOLUTIONS = {
    "60 euros": ("shop/shipping.py", {"FREE_FROM = 50": "FREE_FROM = 60"}),
    "rename": ("shop/cart.py", {"def subtotal(": "def goods_total(", "= subtotal(": "= goods_total("}),
    "missing_for": ("shop/shipping.py", {"def shipping_cost(": f"{ADDED}\n\ndef shipping_cost("}),
}


def model(request):
    """It knows each solution, and writes it in the format that `read` shows."""
    path, changes = next(solution for words, solution in SOLUTIONS.items() if words in request.user_texts[0])
    if len(request.results) != 1:
        return "Done." if request.results else Call("read", {"path": path})
    rows = re.findall(r"(?m)^(\d+:\w{5})\|(.*)", next(iter(request.results.values())))
    by_anchor = [
        {"at": at, "new": row.replace(old, new)} for old, new in changes.items() for at, row in rows if old in row
    ]
    return Call("edit", {"path": path, "edits": by_anchor or [{"old": o, "new": n} for o, n in changes.items()]})


@pytest.mark.exhaustive
def test_the_experiment_runs_with_one_command(provider, home):
    provider.play(*[model] * 18)
    done = rienda(home, "measure", EXPERIMENT, "--repeats", "1", "--json", "--out", "out")
    assert done.code == 0, done.stderr
    trials = json.loads(done.stdout)["trials"]
    assert [(t["passed"], t["tools"]) for t in trials] == [(True, {"read": 1, "edit": 1})] * 6
    formats = [next(iter(r.arguments[1]["edits"][0])) for r in provider.requests if len(r.results) == 2]
    assert sorted(formats) == ["at"] * 3 + ["old"] * 3


def test_the_experiment_is_well_formed():
    assert list(read_experiment(str(EXPERIMENT)).variants) == ["text", "anchors"]
