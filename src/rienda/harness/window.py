"""What fills the model's context, and the ways to make room in it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from rienda.core.compaction import Compaction
from rienda.core.messages import Prefix
from rienda.engine.compaction.chain import Compactor
from rienda.engine.output import Bounds
from rienda.engine.prefix import make_prefix
from rienda.engine.setup import Setup
from rienda.engine.shares import Share, breakdown
from rienda.policy.limits import Budget
from rienda.state.context import Context
from rienda.state.standing import standing
from rienda.state.tokens import weigh

__all__ = ["Share", "Window"]


class Window:
    """`compact` and `handoff` wait for a run to end. If they fail or are cancelled, the context stays as it was."""

    def __init__(self, setup: Setup, turn: asyncio.Lock) -> None:
        self._setup, self._turn = setup, turn

    def breakdown(self) -> list[Share]:
        """By category. Before the first run, it is what that run will start with."""
        return breakdown(self._context())

    def prefix(self) -> Prefix:
        """The system prompt and the tool schemas, as every request starts with them."""
        return self._context().prefix

    def tools(self) -> list[Share]:
        """What each tool's schema adds to every request."""
        return [Share(name, weigh(tool.spec)) for name, tool in self._setup.tools.items()]

    def context_files(self) -> tuple[list[str], list[str]]:
        """The paths that are loaded, and a notice for each file that is not."""
        setup, context = self._setup, self._context()
        with setup.session.overheard() as notices:  # looking at the files is not loading them
            if setup.context_files:
                files = setup.context_files()
                files.above(setup.place.cwd)
                for path in context.seen:
                    files.deeper(path)
        deeper = sorted(context.files.difference(context.prefix.files))
        return [*context.prefix.files, *deeper], notices

    async def compact(self, instructions: str = "") -> Compaction:
        """Replaces all but the latest messages with a summary, which `instructions` may direct."""
        async with self._compactor() as compactor:
            return await compactor.compact(instructions)

    async def handoff(self, focus: str = "") -> Compaction:
        """Writes a document for whoever carries on, and starts clean from it and the person's words."""
        async with self._compactor() as compactor:
            return await compactor.handoff(focus)

    @contextlib.asynccontextmanager
    async def _compactor(self) -> AsyncIterator[Compactor]:
        setup, session = self._setup, self._setup.session
        async with self._turn:
            session.answer_open_calls()
            yield Compactor(setup, Budget(setup.limits, standing(session.journal, None).spent), Bounds(setup))

    def _context(self) -> Context:
        setup = self._setup
        if setup.session.context.messages:
            return setup.session.context
        with setup.session.overheard():
            return Context([make_prefix(setup, setup.context_files() if setup.context_files else None)])
