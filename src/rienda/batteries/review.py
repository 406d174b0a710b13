"""`/review`: gives the diff to a fresh, read-only agent, which knows nothing of how it was written."""

from __future__ import annotations

import shlex
from functools import partial
from typing import TYPE_CHECKING

from rienda import LimitReached, RiendaError, ToolError
from rienda.batteries.task.kinds import find_kinds

if TYPE_CHECKING:
    from rienda import ExtensionAPI

_LONGEST_DIFF = 60_000  # characters; the reviewer can ask git for the rest
_DIFF = "git diff --no-ext-diff"
_NO_OUTPUT = "[No output]"


def setup(api: ExtensionAPI) -> None:
    api.add_command("review", partial(_review, api))


async def _review(api: ExtensionAPI, typed: str) -> None:
    kind, assignment = find_kinds(api)["reviewer"], await _assignment(api, typed.strip())
    async with api.child("reviewer", **kind.choices | {"read_only": True, "for_person": True}) as reviewer:
        result = await reviewer.run(assignment)
    if result.status not in ("unverified", "blocked"):
        raise (LimitReached if result.status == "limit" else RiendaError)(f"the review did not finish: {result.reason}")


async def _assignment(api: ExtensionAPI, typed: str) -> str:
    base, focus = await _base_and_focus(api, typed)
    try:
        diff = await _git(api, command := f"{_DIFF} {base} --")
    except ToolError:  # before the first commit
        base = "--cached"
        diff = await _git(api, command := f"{_DIFF} {base} --")
    new = await _git(api, "git ls-files --others --exclude-standard -- :/")
    if not (diff or new):
        raise ToolError("there are no changes to review. To review a branch, name its base, as in /review main")
    if len(diff) > _LONGEST_DIFF:
        files = await _git(api, f"{_DIFF} --stat {base} --")
        diff = f"It is too long to show here, so read it a file at a time with `{command} PATH`.\n{files}"
    parts = ["Review this change.", focus and f"The user adds: {focus}", diff and f"<diff>\n{diff}\n</diff>"]
    return "\n\n".join(filter(None, [*parts, new and f"These files are new. Read them:\n{new}"[:_LONGEST_DIFF]]))


async def _base_and_focus(api: ExtensionAPI, typed: str) -> tuple[str, str]:
    """The first word is the base if git knows it as a commit."""
    first, _, rest = typed.partition(" ")
    if first and not (fork := await api.run(f"git merge-base -- {shlex.quote(first)} HEAD")).error:
        return fork.text.split()[-1], rest.strip()
    return "HEAD", typed


async def _git(api: ExtensionAPI, command: str) -> str:
    if (output := await api.run(command)).error:
        raise ToolError(f"git could not tell what has changed: {output.text.strip().splitlines()[0]}")
    return "" if output.text == _NO_OUTPUT else output.text.strip()
