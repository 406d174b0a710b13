"""What CI says of a commit. GitHub keeps that in two places: check runs, and statuses."""

from rienda.forge.hosting.contract import Ci
from rienda.forge.hosting.github import shapes
from rienda.forge.hosting.github.api import Api

REVIEW_JOB = "rienda review"  # its verdict is the review, and its own troubles are no fault of the change
_PASSED = ("success", "neutral", "skipped")
_FAILED = ("failure", "timed_out", "error")


async def read_ci(api: Api, commit_path: str) -> Ci:
    """One that was cancelled, or waits for a person, is pending: no change to the code would mend it."""
    pages = await api.pages(f"{commit_path}/check-runs", shapes.CheckRuns)
    runs = [run for page in pages for run in page.check_runs if run.name != REVIEW_JOB]
    newest = {run.name: run for run in sorted(runs, key=lambda run: run.id)}
    results = [(run.name, run.conclusion) for run in runs if run.conclusion != "cancelled" or run is newest[run.name]]
    # Their combined `state` is not read, because it says "pending" where there are none.
    for page in await api.pages(f"{commit_path}/status", shapes.Statuses):
        results += [(status.context, status.state) for status in page.statuses]
    if failures := tuple(name for name, result in results if result in _FAILED):
        return Ci("failed", failures)
    if not results:
        return Ci("none")
    return Ci("passed" if all(result in _PASSED for _, result in results) else "pending")
