"""What extensions have added to a session."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rienda.core.events import Value
from rienda.engine.hooks import Handler, Hooks
from rienda.engine.session import Session
from rienda.models.custom import ProviderSettings
from rienda.tools import roster
from rienda.tools.contract import Place, Tool

if TYPE_CHECKING:
    from rienda.engine.calls import Calls
    from rienda.engine.setup import Setup

ToolSource = Callable[[], Awaitable[Sequence[Tool[Any]]]]


class Command(Value):
    handler: Handler
    help: str
    extension: str


class Registry:
    """`tools` are the declared ones. `calls` is the path that a call takes, while a run or a command is under way."""

    def __init__(self, session: Session, excluded: Sequence[str]) -> None:
        self._session, self._excluded = session, excluded
        self.hooks = Hooks(session)
        self.loaded: list[str] = []
        self.tools: dict[str, Tool[Any]] = {}
        self.spare: dict[str, Tool[Any]] = {}  # undeclared, and known without asking a source
        self.sources: list[tuple[ToolSource, str]] = []
        self.dormant: dict[str, Callable[[], Awaitable[None]]] = {}  # by a tool's name, what wakes its battery
        self.commands: dict[str, Command] = {}
        self.keys: dict[str, Command] = {}
        self.providers: dict[str, ProviderSettings] = {}
        self.statuses: dict[str, str] = {}
        self.instructions: list[str] = []
        self.readable: list[str] = []
        self.chosen: list[str] = []  # the names on the roster, also those that no tool has yet
        self.place: Place | None = None  # once the extensions have had their say on the boundary
        self.calls: Calls | None = None
        self.holding: dict[str, None] = {}  # the extensions that hold the session read-only
        self.setup: Setup | None = None  # as the session opened

    def attach(self, setup: Setup) -> None:
        """Called once the agent is assembled. A hold from an extension's set-up applies from here on."""
        self.setup = setup
        if self.holding:
            setup.permissions.hold_read_only(True)

    def command_named(self, name: str) -> str | None:
        """The command that `/name` stands for. A skill answers to its bare name, if nothing else has that."""
        return next((full for full in (name, f"skill:{name}") if full in self.commands), None)

    @property
    def summaries(self) -> list[str]:
        """A few words for each part of the long tail. No source is asked."""
        return [*self._added, *(summary for _, summary in self.sources), *self._offered]

    @property
    def has_long_tail(self) -> bool:
        """Whether extensions have added undeclared tools. Those of dormant batteries do not count, awake or not."""
        return bool(self._added or self.sources)

    async def undeclared(self) -> dict[str, Tool[Any]]:
        """Of two with one name, the first."""
        found: dict[str, Tool[Any]] = {}
        for name in self._offered:
            await self.dormant[name]()
        for tools in (self._at_hand(), *await asyncio.gather(*(self._ask(*source) for source in self.sources))):
            found |= {tool.name: tool for tool in self._in_reach(tools) if tool.name not in found}
        return found

    async def reach(self, name: str) -> dict[str, Tool[Any]]:
        """The tools among which `name` is to be found. Sources are asked only if it takes that."""
        if name in self.tools:
            return self.tools
        if name in self._offered:
            await self.dormant[name]()
        at_hand = {tool.name: tool for tool in self._in_reach(self._at_hand())}
        return self.tools | (at_hand if name in at_hand else await self.undeclared())

    @property
    def _added(self) -> list[str]:
        return [tool.name for tool in self._in_reach(list(self.spare.values())) if tool.name not in self.dormant]

    @property
    def _offered(self) -> list[str]:
        """The dormant tools in reach. They do no more than `bash` could, so a roster that forwards has them with it."""
        all_of_them = "bash" in self.tools and any(name in self.chosen for name in ("toolbox", "codemode"))
        names = [name for name in self.dormant if all_of_them or name in self.chosen]
        return [name for name in names if name not in self.tools and not roster.is_excluded(name, self._excluded)]

    def _at_hand(self) -> list[Tool[Any]]:
        """The search tools see no more than `read` does, so they come with it."""
        searching = map(roster.built_in, roster.SEARCHING if "read" in self.tools else ())
        return [*(self.spare[name] for name in (*self._added, *self._offered) if name in self.spare), *searching]

    def _in_reach(self, tools: Sequence[Tool[Any]]) -> list[Tool[Any]]:
        return [tool for tool in roster.exclude(tools, self._excluded) if tool.name not in self.tools]

    async def _ask(self, source: ToolSource, summary: str) -> Sequence[Tool[Any]]:
        try:
            return list(await source())
        except Exception as error:
            self._session.notify(f"The tools of {summary} cannot be listed: {error!r}")
            return []

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block fails, nothing that it added is left."""
        tables: list[Any] = [*vars(self).values(), *self.hooks.handlers.values(), self._session.listeners]
        saved = [(table, table.copy()) for table in tables if isinstance(table, list | dict)]
        try:
            yield
        except BaseException:
            for table, before in saved:
                table.clear()
                (table.update if isinstance(table, dict) else table.extend)(before)
            raise
