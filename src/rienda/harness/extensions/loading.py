"""Sets up a session's extensions, and settles its roster."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from rienda.core.entries import Custom
from rienda.core.errors import UsageError, did_you_mean
from rienda.engine.inbox import Inbox
from rienda.engine.registry import Registry
from rienda.engine.session import Session
from rienda.harness.extensions import batteries, finding
from rienda.harness.extensions.dormant import Sleeper
from rienda.harness.options import Extension, Options
from rienda.tools import roster
from rienda.tools.contract import Place, Tool

_SETUP_SECONDS = 30


class Loader:
    def __init__(self, options: Options, session: Session, inbox: Inbox) -> None:
        self._options, self._session, self._inbox = options, session, inbox
        self._names, self._own_tools = options.roster()
        self.registry = Registry(session, options.excluded())
        self.registry.chosen = self._names

    async def load(self) -> None:
        """An extension that is passed in code is the program's own, so its failure is raised."""
        options, registry = self._options, self.registry
        for tool in (*(roster.built_in(name) for name in self._names if name in roster.BUILT_IN), *self._own_tools):
            if registry.tools.setdefault(tool.name, tool) is not tool:
                raise UsageError(f"two tools are named {tool.name!r}")
        for extension in options.extensions:
            await self._set_up(getattr(extension, "__name__", "extension"), extension)
        if options.project:
            for found in finding.find(options.project, options.extension_files, options.no_extensions):
                await self._contained(found.name, found.load)
        await self._batteries(batteries.PROVIDING)
        await self._dormant_batteries()

    async def settle_roster(self, place: Place) -> dict[str, Tool[Any]]:
        """This waits for the sandbox to be defined, since a tool that is promoted may come from a server in it."""
        self.registry.place = place
        await self._promote()
        self._exclude()
        await self._batteries(batteries.FORWARDING)
        for name in batteries.FORWARDING:
            if name in self._names and name not in self.registry.tools and not self._is_excluded(name):
                raise self._unknown(name, ())
        self._exclude()
        return dict(self.registry.tools)

    async def _batteries(self, table: Mapping[str, Callable[[batteries.Occasion], bool]]) -> None:
        for name, is_wanted in table.items():
            if name not in self._options.without and is_wanted(batteries.Occasion(self._options, self.registry)):
                await self._contained(name, partial(_battery, name))

    async def _dormant_batteries(self) -> None:
        """One whose tool's name an extension has taken stays out."""
        options, registry = self._options, self.registry
        recorded = {entry.name for entry in self._session.journal.newest(Custom)}
        for name, row in batteries.DORMANT.items():
            named = any(tool in self._names for tool in row.tools)
            taken = any(tool in registry.tools or tool in registry.spare for tool in row.tools)
            if name in options.without or taken or not (named or options.workspace or options.project):
                continue
            sleeper = Sleeper(name, row, registry, partial(self._contained, name, partial(_battery, name)))
            registry.dormant |= dict.fromkeys(row.tools, sleeper.wake)
            if named or recorded.intersection(row.records) or row.wanted(batteries.Occasion(options, registry)):
                await sleeper.wake()

    async def _contained(self, name: str, find: Callable[[], Extension]) -> None:
        try:
            with self.registry.all_or_nothing():
                async with asyncio.timeout(_SETUP_SECONDS):
                    await self._set_up(name, find())
        except (Exception, SystemExit) as error:
            self._session.notify(f"The extension {name} is not loaded: {_describe(error, name)}")

    async def _set_up(self, name: str, extension: Extension) -> None:
        from rienda.harness.extensions.api import ExtensionAPI

        options = self._options
        api = ExtensionAPI(name, options, self._session, self.registry, self._inbox)
        if inspect.isawaitable(setting_up := extension(api)):
            await setting_up
        self.registry.loaded.append(name)

    async def _promote(self) -> None:
        """Declares the undeclared tools that the roster names."""
        registry = self.registry
        at_hand = (*roster.BUILT_IN, *batteries.FORWARDING, *registry.tools, *registry.spare, *registry.dormant)
        for name in self._names:
            if name.startswith("-"):
                if name[1:] not in at_hand and not name.startswith("-mcp__"):  # no server is waited for to check it
                    raise self._unknown(name[1:], at_hand)
            elif name not in (*registry.tools, *batteries.FORWARDING):
                if name in (known := await registry.reach(name)):
                    registry.tools[name] = known[name]
                elif not self._is_excluded(name):
                    raise self._unknown(name, (*at_hand, *known))

    def _unknown(self, name: str, known: Iterable[str]) -> UsageError:
        """An extension that did not load is the likely cause, and no view would come to show its notice."""
        problem = f"there is no tool named {name!r}; {did_you_mean(name, dict.fromkeys(known))}"
        if name in (*self.registry.dormant, *batteries.FORWARDING):  # its battery did not add it
            problem = f"the tool {name!r} is not available to this agent"
        return UsageError("\n".join((problem, *self._session.held_notices)))

    def _is_excluded(self, name: str) -> bool:
        return roster.is_excluded(name, self._options.excluded())

    def _exclude(self) -> None:
        kept = roster.exclude(self.registry.tools.values(), self._options.excluded())
        self.registry.tools = {tool.name: tool for tool in kept}


def _battery(name: str) -> Extension:
    setup: Extension = import_module(f"rienda.batteries.{name}").setup
    return setup


def _describe(error: BaseException, path: str) -> str:
    """The cause, and the last line of the extension's own file that led to it."""
    import traceback

    if isinstance(error, TimeoutError) and not error.args:
        return f"its set-up took more than {_SETUP_SECONDS} s"
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    return f"{cause} (line {lines[-1]})" if lines else cause
