"""Chooses how the changes of a run, or of a command between runs, are found."""

from typing import cast

from rienda.engine.setup import Setup
from rienda.state.changes import Changes
from rienda.state.standing import Standing


def track_changes(setup: Setup, before: Standing) -> Changes | None:
    """None where nothing can change, and nothing has, or where nobody will ask."""
    boundary, store, record = setup.boundary, setup.session.store, setup.session.record
    if boundary is None or not setup.tracked:
        return None
    if setup.permissions.configured.mode == "read-only" and not before.baseline:
        return None
    if boundary.elsewhere:
        from rienda.environment.remote.sandbox import RemoteSandbox
        from rienda.state.remote_changes import RemoteChanges

        return RemoteChanges(cast(RemoteSandbox, setup.place.sandbox), store, record, before)
    attended, jobs, company = setup.approver is not None, setup.jobs, setup.session.company
    return Changes(boundary, setup.repository, store, record, before, attended, lambda: bool(jobs.list()), company)
