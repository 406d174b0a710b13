"""After a crash: turns the copies that isolated children left behind into patches, and says where those are."""

import contextlib
import os
import re
import shutil

from rienda.core.entries import ChildEnd, ChildStart, Result
from rienda.core.errors import UsageError
from rienda.core.history import Checkpoint
from rienda.core.messages import UserMessage
from rienda.core.tasks import to_the_end
from rienda.engine.session import Session
from rienda.engine.setup import Setup
from rienda.environment.copies import PREFIX
from rienda.harness.children.inheritance import ChildStore
from rienda.harness.children.isolation import Isolation
from rienda.harness.options import Options
from rienda.state.journal import Journal


async def recover(root: Setup, options: Options, session: Session) -> None:
    """Ends the children of `session` that never ended, and theirs. Nothing is applied."""
    ended = {end.child for end in session.journal.newest(ChildEnd)}
    for start in [start for start in session.journal.newest(ChildStart) if start.child not in ended]:
        try:
            journal = Journal.open(start.journal or "")
        except UsageError:
            continue  # this session is a fork, and the child is still at work for the original
        with contextlib.closing(journal):
            child = Session(journal, ChildStore(root.session), [])
            await recover(root, options, child)
            kept = await _keep(root, options, start, child) if start.copy else None
        session.record(ChildEnd(child=start.child, name=start.name, status="aborted", patch=kept))


async def _keep(root: Setup, options: Options, start: ChildStart, child: Session) -> str | None:
    if (isolation := _left_behind(root, options, start)) is None:
        if next(child.journal.newest(Checkpoint), None) and not next(child.journal.newest(Result), None):
            _tell(root, start, f"No patch could be made from its copy, {start.copy}. Its calls are in {start.journal}")
        return None
    isolation.watch(root, child)
    await isolation.keep()
    await to_the_end(lambda: shutil.rmtree(isolation.scratch, ignore_errors=True))
    if isolation.kept:
        _tell(root, start, f"Its changes so far are kept in {isolation.kept}")
    return isolation.kept


def _left_behind(root: Setup, options: Options, start: ChildStart) -> Isolation | None:
    """A journal can name any folder, so only one that has the shape and the owner of a copy is touched."""
    found = re.match(rf"(.*/{PREFIX}\w+)/copy/", start.copy or "")
    if not (found and os.path.isdir(found[1]) and root.boundary) or root.boundary.elsewhere:
        return None
    isolation = Isolation(root, options, found[1])
    return isolation if isolation.copy.folder == start.copy and os.lstat(found[1]).st_uid == os.getuid() else None


def _tell(root: Setup, start: ChildStart, news: str) -> None:
    root.session.notify(text := f"The subagent {start.name} was cut short by a crash. {news}")
    root.inbox.notes.append(UserMessage(text=text, source="harness"))
