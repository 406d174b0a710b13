"""The path of a call, set up for a command that runs between two runs."""

import contextlib
from collections.abc import AsyncIterator

from rienda.engine.approvals import Approvals
from rienda.engine.calls import Calls
from rienda.engine.output import Bounds
from rienda.engine.setup import Setup
from rienda.state.changes import Changes
from rienda.state.standing import standing


@contextlib.asynccontextmanager
async def errand(setup: Setup) -> AsyncIterator[None]:
    """What it changes can be undone, and is the next run's to check."""
    session, boundary, changes = setup.session, setup.boundary, None
    approvals = Approvals(session, setup.approver, setup.permissions, setup.place.own_sandbox)
    if boundary and setup.permissions.policy.mode != "read-only":
        before = standing(session.journal, boundary.workspace)
        changes = Changes(boundary, setup.repository, session.store, session.record, before, attended=True)
    Calls(setup, approvals, Bounds(setup), changes)
    try:
        yield
    finally:
        setup.registry.calls = None
        await approvals.close()
        if changes:
            await changes.close()
