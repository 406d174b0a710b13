"""The ways in which GitHub merges a pull request. Each names the head, so a later commit is never merged instead."""

from asyncio import sleep
from collections.abc import Awaitable, Callable
from typing import TypeVar

from rienda.forge.hosting.contract import Moved, Refused
from rienda.forge.hosting.github import shapes
from rienda.forge.hosting.github.api import Api, Failed

T = TypeVar("T")

_PAUSES = (1, 1, 2, 4, 8, 15, 30)


async def settled(ask: Callable[[], Awaitable[T]], is_settled: Callable[[T], bool]) -> T:
    """For what GitHub works out in the background. After a minute it gives the last answer, settled or not."""
    for pause in _PAUSES:
        if is_settled(answer := await ask()):
            return answer
        await sleep(pause)
    return await ask()


async def merge(api: Api, repository: shapes.Repository, pull: shapes.Pull, head: str) -> None:
    """By the first method that is allowed. A branch's rules may forbid one that the repository allows."""
    path = f"/repos/{repository.full_name}/pulls/{pull.number}"
    allowed = repository.allow_merge_commit, repository.allow_squash_merge, repository.allow_rebase_merge
    methods = [name for name, is_allowed in zip(("merge", "squash", "rebase"), allowed, strict=True) if is_allowed]
    if pull.stack is not None:
        return await _in_background(api, path, sha=head, merge_method=methods[0])
    reasons = []
    for method in methods:
        try:
            await api.write("PUT", f"{path}/merge", object, sha=head, merge_method=method)
        except Failed as failure:
            if failure.status == 409 or "base branch was modified" in failure.said.lower():
                raise Moved(f"GitHub did not merge: {failure.said}") from None
            if failure.status != 405:
                raise
            if "merge queue" in failure.said.lower():
                return await _in_background(api, path, sha=head, merge_action="merge_queue")
            reasons.append(failure.said)
        else:
            return None
    raise Refused(f"GitHub will not merge it: {'; '.join(dict.fromkeys(reasons))}")


async def _in_background(api: Api, path: str, **request: str) -> None:
    """What is only in the queue is not merged. A later look at the pull request tells."""
    try:
        outcome = await api.write("PUT", f"{path}/merge-async", shapes.Merge, **request)
    except Failed as failure:
        if failure.status in (400, 409):
            raise Refused(f"GitHub takes no request to merge it now: {failure.said}") from None
        raise
    if outcome.status == "pending":
        result = f"{path}/merge-async/{outcome.details.uuid}"
        outcome = await settled(lambda: api.get(result, shapes.Merge), lambda now: now.status != "pending")
    if outcome.status != "merged":
        raise Refused(f"GitHub has not merged it ({outcome.status}): {outcome.details.message}")
