"""`/git`: the status, the diffs, and what is staged."""

from __future__ import annotations

import shlex
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from rienda import ToolError

if TYPE_CHECKING:
    from rienda import ExtensionAPI
    from rienda.batteries.git.repository import Repository
    from rienda.batteries.git.status import Change, Status

_USAGE = "write /git, /git status, /git diff [PATH…], /git stage PATH… or /git unstage PATH…"
_MOST_LINES = 2_000  # of a diff
_MOST_OFFERED = 100  # files of each kind in the menu
_DIFF, _COMMIT, _DONE = "Show the diff", "Commit what is staged", "Done"


async def git_command(api: ExtensionAPI, repository: Repository, typed: str) -> bool:
    """Returns whether the person goes on to commit."""
    try:
        words = shlex.split(typed)
    except ValueError:
        raise ToolError(f"a quote is not closed; {_USAGE}") from None
    status, choose = await repository.status(), partial(_chosen, repository)
    match words:
        case [] if api.attended and (status.staged or status.unstaged):
            return await pick(api, repository, status)
        case [] | ["status"]:
            api.notify(str(status))
        case ["diff", *paths]:
            changed = choose(paths, (*status.staged, *status.unstaged), "has changed")
            staged, unstaged = ([c for c in side if c in changed] for side in (status.staged, status.unstaged))
            await _show_diffs(api, repository, staged, unstaged)
        case ["stage" | "add", *paths] if paths:
            await repository.stage(choose(paths, status.unstaged, "is left to stage"))
            api.notify(str(await repository.status()))
        case ["unstage", *paths] if paths:
            await repository.unstage(choose(paths, status.staged, "is staged"))
            api.notify(str(await repository.status()))
        case _:
            raise ToolError(_USAGE)
    return False


async def pick(api: ExtensionAPI, repository: Repository, status: Status) -> bool:
    """A menu that comes back until the person is done. Returns whether they go on to commit."""
    api.notify(str(status))
    while True:
        actions = _actions(repository, status)
        title = f"{len(status.staged)} staged and {len(status.unstaged)} not, on {status.branch}"
        choice = await api.ask(title, [_DIFF, *actions, *[_COMMIT] * bool(status.staged), _DONE])
        if choice == _DIFF:
            await _show_diffs(api, repository, status.staged, status.unstaged)
        elif choice in actions:
            await actions[choice]()
            status = await repository.status()
        else:
            return choice == _COMMIT


def show(api: ExtensionAPI, diff: str) -> None:
    lines = diff.rstrip("\n").split("\n")
    api.show_diff("\n".join(lines[:_MOST_LINES]))
    if len(lines) > _MOST_LINES:
        api.notify(f"{len(lines) - _MOST_LINES:,} more lines are not shown. /git diff PATH shows one file's.")


def _actions(repository: Repository, status: Status) -> dict[str, Callable[[], Awaitable[None]]]:
    actions: dict[str, Callable[[], Awaitable[None]]] = {}
    sides = (("Stage", repository.stage, status.unstaged), ("Unstage", repository.unstage, status.staged))
    for verb, act, changes in sides:
        if len(changes) > 1:
            actions[f"{verb} all {len(changes)} files"] = partial(act, changes)
        actions |= {f"{verb} {c.name} ({c.kind})": partial(act, [c]) for c in changes[:_MOST_OFFERED]}
    return actions


def _chosen(
    repository: Repository, paths: Sequence[str], changes: Sequence[Change], predicate: str
) -> dict[Change, None]:
    """Those at or under the paths. With no path, all."""
    chosen = dict.fromkeys(() if paths else changes)
    for path in paths:
        start = repository.from_the_top(path)
        if not (under := [c for c in changes if start == "." or f"{c.path}/".startswith(f"{start}/")]):
            raise ToolError(f"it takes no flags; {_USAGE}" if path[:1] == "-" else f"nothing at {path!r} {predicate}")
        chosen |= dict.fromkeys(under)
    return chosen


async def _show_diffs(
    api: ExtensionAPI, repository: Repository, staged: Sequence[Change], unstaged: Sequence[Change]
) -> None:
    diffs = {"Staged:": await repository.staged_diff(staged), "Not staged:": await repository.unstaged_diff(unstaged)}
    for title, diff in diffs.items():
        if diff:
            api.notify(title)
            show(api, diff)
    if not any(diffs.values()):
        api.notify("There is no difference to show.")
