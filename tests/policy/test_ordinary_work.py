"""People switch off a default that gets in their way, so none of this may ask."""

from pathlib import Path

import pytest

from rienda.harness.inspection import explain_call, inspect_project
from rienda.harness.project import Project

LINES = [
    *Path(__file__).with_name("ordinary_work.txt").read_text().splitlines(),
    "cat > notes.md <<'EOF'\nRun `git push`, or $(git push). It's \"fine\".\nEOF",
    'cat <<EOF > notes.md\nUse \\`git push\\` in $PWD; it\'s "fine".\nEOF',
    "cat <<EOF | python3 - && echo ok\nprint('a')\nEOF",
    "python3 - <<'PY'; echo $?\nimport os\nprint(f\"{os.sep!r}\")  # )\nPY",
    "cat > a.txt <<A && cat > b.txt <<B\na\nA\nb\nB",
    "text=$(cat <<'EOF'\nit's (odd\nEOF\n)\necho \"$text\"",
    "bash <<'EOF'\nset -e\nmake\nEOF",
    "pytest -q \\\n  --maxfail=1\\\n  tests",
    "# git push later, it's not ready\nmake  # (really)",
    "for f in a b\ndo\n  case $f in\n    a) echo a\n      ;;\n    b) echo b\n  esac\ndone",
]
TYPICAL = {
    "deny": ["bash(git push *)", "bash(sudo *)", "bash(curl *)", "bash(rm -rf /)", "read(secrets/**)"],
    "ask": ["bash(git reset --hard *)", "bash(npm publish *)"],
}


@pytest.mark.parametrize("rules", [{}, TYPICAL], ids=["defaults", "typical rules"])
async def test_ordinary_work_never_asks(shop, rules):
    async with inspect_project(Project.find(shop, overrides={"policy": rules})) as (policy, place):
        if place.sandbox.tier != "bubblewrap":
            pytest.skip("only bubblewrap can hide .env, so commands ask here")
        decisions = {line: explain_call(policy, place, "bash", line) for line in LINES}
    assert {line: decision.reason for line, decision in decisions.items() if decision.verdict != "allow"} == {}
