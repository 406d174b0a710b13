"""Host code that serves the sandbox: commands ask on a Unix socket, and the host does what they may not."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

from rienda.core.effects import Connect, Effect

# Decides on what a running command wants, and asks the person if need be. None means yes; text is the refusal.
Gate = Callable[[Effect], Awaitable[str | None]]

ANYWHERE = Connect("0.0.0.0", 0)  # what the gate is asked on a tier that cannot tell one host from another


class Service(Protocol):
    name: str

    def prepare(self, socket: str, folder: str) -> Mapping[str, str]:
        """Called once, in a thread, while the sandbox starts. Commands can read and run what it puts in `folder`.

        Both paths are the same on either side of the boundary. Returns the settings that lead git to the service.
        """

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, gate: Gate) -> None:
        """Answers one connection, which is closed afterwards. What it reads comes from code that nobody vouches for."""
