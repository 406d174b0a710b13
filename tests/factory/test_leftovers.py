"""The snapshots of killed agents go, and those of a reviewer that is at work in another process stay."""

from types import SimpleNamespace

from rienda.apps.factory.crew import remove_leftovers
from rienda.core.locks import try_lock


def test_only_a_living_reviewer_keeps_its_files(tmp_path):
    sessions = tmp_path / "sessions/open"
    for name in ("killed-build", "killed-reviewer", "living-reviewer"):
        (sessions / f"{name}.jsonl.files/artifacts").mkdir(parents=True)
        (sessions / f"{name}.jsonl").touch()
    with open(sessions / "living-reviewer.jsonl") as journal:
        assert try_lock(journal.fileno())
        remove_leftovers(SimpleNamespace(folder=tmp_path), SimpleNamespace(key="open"))
    assert [path.name for path in sessions.glob("*.files")] == ["living-reviewer.jsonl.files"]
