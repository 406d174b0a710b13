"""A battery that is known by its row alone, until something calls for it."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from rienda.core.errors import RiendaError
from rienda.engine.registry import Command, Registry
from rienda.harness.extensions.batteries import Dormant


class Sleeper:
    """Its commands give way to a person's own of the same name: an extension's, a template or a skill.

    Where the row is `reserved`, it is the other that gives way, and becomes `/own:NAME`.
    """

    def __init__(self, name: str, row: Dormant, registry: Registry, set_up: Callable[[], Awaitable[None]]) -> None:
        self._name, self._row, self._commands, self._set_up = name, row, registry.commands, set_up
        self._waking: asyncio.Future[None] | None = None
        self._free = [one for one in row.commands if row.reserved or not registry.command_named(one)]
        for command in self._free:
            if other := self._commands.get(command):
                self._commands[f"own:{command}"] = other
            self._commands[command] = Command(partial(self._forward, command), row.commands[command], name)

    async def wake(self) -> None:
        """Imports it and sets it up, once, however many ask and whoever of them is cancelled."""
        self._waking = self._waking or asyncio.ensure_future(self._load())
        await asyncio.shield(self._waking)

    async def _load(self) -> None:
        """The battery's own handlers take the place of the stand-ins. Their help stays the row's."""
        before = {command: self._commands.pop(command, None) for command in self._row.commands}
        await self._set_up()
        for command, holder in before.items():
            if command not in self._free:
                self._commands.pop(command, None)
                self._commands |= {command: holder} if holder else {}
            elif own := self._commands.get(command):
                self._commands[command] = replace(own, help=self._row.commands[command])

    async def _forward(self, command: str, argument: str) -> object:
        await self.wake()
        if command not in self._commands:
            raise RiendaError(f"/{command} is not available, because the extension {self._name} did not load")
        answer = self._commands[command].handler(argument)
        return await answer if inspect.isawaitable(answer) else answer
