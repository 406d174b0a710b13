"""Tools that every request pays for, and that the model never calls."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from rienda.core.entries import CallStart
from rienda.core.errors import RiendaError
from rienda.core.messages import Prefix, ToolSpec
from rienda.repo.decay.findings import Finding
from rienda.state.journal import Journal
from rienda.state.store import Store
from rienda.state.tokens import weigh

_LATEST_SESSIONS = 30
_ENOUGH_SESSIONS = 5  # fewer say nothing


def unused_tools(store: Store) -> Iterator[Finding]:
    """Among those of the last session that called any. One that only talked counts for no tool."""
    offered, called = Counter[str](), set[str]()
    roster: tuple[ToolSpec, ...] = ()
    for path in store.sessions()[:_LATEST_SESSIONS]:
        with contextlib.suppress(RiendaError, OSError), contextlib.closing(Journal.open(path, write=False)) as journal:
            calls, prefix = {call.name for call in journal.branch(CallStart)}, next(journal.newest(Prefix), None)
            if calls and prefix:
                roster = roster or prefix.tools
                offered.update(tool.name for tool in prefix.tools)
                called |= calls
    for tool in roster:
        if tool.name not in called and (sessions := offered[tool.name]) >= _ENOUGH_SESSIONS:
            cost = f"Never called in {sessions} sessions, at about {weigh(tool):,} tokens a request"
            yield Finding("tool", tool.name, "unused", f'{cost}. To drop it, add "-{tool.name}" to tools.roster')
