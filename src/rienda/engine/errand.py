"""The path of a call, set up for a command that runs between two runs."""

import contextlib
from collections.abc import AsyncIterator

from rienda.engine.approvals import Approvals
from rienda.engine.calls import Calls
from rienda.engine.output import Bounds
from rienda.engine.setup import Setup
from rienda.engine.tracking import track_changes
from rienda.state.standing import standing


@contextlib.asynccontextmanager
async def errand(setup: Setup) -> AsyncIterator[None]:
    """What it changes can be undone, and is the next run's to check."""
    session, boundary = setup.session, setup.boundary
    approvals = Approvals(session, setup.approver, setup.permissions, setup.place.own_sandbox)
    changes = track_changes(setup, standing(session.journal, boundary.workspace if boundary else None))
    calls = Calls(setup, approvals, Bounds(setup), changes)
    try:
        with calls.open_to_extensions():
            yield
    finally:
        await calls.children.close()
        await approvals.close()
        if changes:
            if not changes.untouched:
                await changes.look()
            await changes.close()
            if changes.blind:
                session.notify(f"What commands changed cannot be listed or undone: {changes.blind}")
