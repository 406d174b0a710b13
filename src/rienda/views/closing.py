"""The `run_end` of a slash command that sent no prompt, so that JSON mode always ends with one."""

import os

from rienda.core.entries import ChildEnd, FileChange, Result, Status
from rienda.core.events import Entry, Event, Listener
from rienda.core.globs import display
from rienda.core.usage import Usage
from rienda.feedback.evidence import mark_tests
from rienda.harness.state import State
from rienda.state import ledger


class Closing:
    """Listens while the command runs. Its result is in no journal, since no run began."""

    def __init__(self, view: Listener | None) -> None:
        self._view = view
        self._entries: list[Entry] = []

    def __call__(self, event: Event) -> None:
        if isinstance(event, Entry):
            self._entries.append(event)

    def close(self, state: State, status: Status, reason: str) -> Result:
        """A command that ended well takes its status and text from the last child agent that answered for it."""
        answers = [entry.answer for entry in self._entries if isinstance(entry, ChildEnd) and entry.answer]
        if answers and status == "unverified":
            status, reason = answers[-1].status, answers[-1].reason
        files = mark_tests(self._files(state.workspace or os.getcwd()))
        result = Result(
            status=status,
            reason=reason,
            text=answers[-1].text if answers else "",
            session=state.session,
            turns=sum(answer.turns for answer in answers),
            changed=[file.path for file in files],
            files=files,
            denied=[denial for answer in answers for denial in answer.denied],
            checks=[],
            usage=sum((getattr(entry, "usage", Usage()) for entry in self._entries), Usage()),
            sandbox=state.sandbox,
            warnings=[warning for answer in answers for warning in answer.warnings],
        )
        if self._view:
            self._view(result)
        return result

    def _files(self, workspace: str) -> list[FileChange]:
        ends = {
            path: (own[0].before, own[-1].after) for path, own in ledger.by_path(ledger.edits_of(self._entries)).items()
        }
        return [
            FileChange(
                display(path, workspace), "deleted" if not after else "modified" if before else "added", None, None
            )
            for path, (before, after) in sorted(ends.items())
            if before != after
        ]
