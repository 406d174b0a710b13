"""What a run or an undo reads does not grow with the session."""

from hypothesis import given
from hypothesis import strategies as st
from support.project import put

from rienda import Agent
from rienda.core.entries import Check, Checked, CheckResult, Result, RunStart
from rienda.core.history import Checkpoint, Written
from rienda.core.messages import ToolResult
from rienda.core.usage import Usage
from rienda.state import standing
from rienda.state.journal import Journal
from rienda.state.store import Store
from rienda.testing import ScriptedModel, call


def ending(status, *checks):
    lists = {name: [] for name in ("changed", "files", "denied", "warnings")}
    return Result(
        status=status, reason="", text="", session="", turns=1, usage=Usage(), sandbox=None, checks=[*checks], **lists
    )


PASSED, FAILED = (CheckResult(name="tests", passed=passed, output="") for passed in (True, False))
ENTRIES = [
    *(RunStart(model="m", checks=(Check("tests", "true", always=always),)) for always in (True, False)),
    Checked(results=(FAILED,)),
    Checkpoint(workspace="/shop", tree="tree", unstored={}),
    ToolResult(call_id="call", name="write", text="", written=(Written("/shop/a", None, "blob"),)),
    *(ending("verified", PASSED), ending("failed", FAILED), ending("unverified"), ending("aborted")),
]


@given(st.lists(st.sampled_from(ENTRIES), max_size=20), st.lists(st.sampled_from(ENTRIES), max_size=8))
def test_the_standing_is_that_of_the_whole_branch_and_reads_back_only_to_a_settled_run(earlier, later):
    journal, decoded = Journal.new(), []
    for entry in earlier:
        journal.append(entry)
    assert standing.standing(journal, "/shop") == standing._fold(journal.transcript(), "/shop")[0]
    settled, *_ = [journal.append(entry) for entry in (ENTRIES[0], ending("verified", PASSED), *later)]
    whole, line = standing._fold(journal.transcript(), "/shop")[0], journal._line
    journal._line = lambda record: decoded.append(record.seq) or line(record)
    assert standing.standing(journal, "/shop") == whole
    assert min(decoded) >= settled.seq


async def test_an_undo_of_many_edits_loads_only_the_first_version_and_the_last(workspace, monkeypatch):
    put(workspace, {"count.py": "n = 0\n"})
    edits = [call("edit", path="count.py", old=f"n = {n}", new=f"n = {n + 1}") for n in range(6)]
    async with Agent(ScriptedModel(*edits, "Done."), workspace=workspace) as agent:
        await agent.run("Count.")
        loaded, blob = set(), Store.blob
        monkeypatch.setattr(Store, "blob", lambda store, name: loaded.add(data := blob(store, name)) or data)
        assert (await agent.history.diff()).endswith("@@ -1 +1 @@\n-n = 0\n+n = 6\n")
        await agent.history.go(await agent.history.plan_undo())
    assert (workspace / "count.py").read_text() == "n = 0\n"
    assert loaded == {b"n = 0\n", b"n = 6\n"}
