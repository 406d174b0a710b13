"""What a server says of an edit: with the edit's result if that is quick, and else before a later request."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from rienda import RiendaError, ToolError
from rienda.batteries.lsp.diagnostics import introduced_by

if TYPE_CHECKING:
    from rienda.batteries.lsp.server import Server

Edited = dict[str, tuple[bytes, bytes]]

PATIENCE_SECONDS = 2.0
HUNG_SECONDS = 120.0
_MOST_PROBLEMS = 20


class Feedback:
    def __init__(self) -> None:
        self._checks: set[asyncio.Task[str]] = set()
        self._late: dict[asyncio.Task[str], str] = {}  # with the names of the edited files

    async def on(self, server: Server, edited: Edited) -> str:
        """No edit waits for a server that was too slow for the last one."""
        self._checks.add(check := asyncio.create_task(_checked(server, edited)))
        check.add_done_callback(self._checks.discard)
        if not server.is_slow and (await asyncio.wait([check], timeout=PATIENCE_SECONDS))[0]:
            return check.result()
        server.is_slow, self._late[check] = True, ", ".join(map(server.place.show, edited))
        return f"[{server.choice.name} is still checking this. You will be told if it finds new problems.]"

    def overdue(self) -> str | None:
        """What the late checks that have ended found. Each is told once."""
        ended = {check: self._late.pop(check) for check in list(self._late) if check.done()}
        notes = [f"Of an earlier edit of {names}: {said}" for check, names in ended.items() if (said := check.result())]
        return "\n".join(notes) or None

    async def close(self) -> None:
        self._late.clear()
        for check in self._checks:
            check.cancel()
        await asyncio.gather(*self._checks, return_exceptions=True)


async def _checked(server: Server, edited: Edited) -> str:
    name, began = server.choice.name, time.monotonic()
    try:
        found = await asyncio.wait_for(introduced_by(server, edited), HUNG_SECONDS)
    except TimeoutError:
        await server.close()
        return f"[{name} did not check it within {HUNG_SECONDS:g} s, so it was stopped.]"
    except (ToolError, RiendaError) as error:
        return f"[This was not checked: {error}]"
    server.is_slow = time.monotonic() - began > PATIENCE_SECONDS
    more = [f"[And {len(found) - _MOST_PROBLEMS} more]"] * (len(found) > _MOST_PROBLEMS)
    return "\n".join((f"New problems, says {name}:", *map(str, found[:_MOST_PROBLEMS]), *more)) if found else ""
