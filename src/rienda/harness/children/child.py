"""A child agent from its making to its end."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator

from msgspec.structs import replace

from rienda.core.entries import ChildEnd, ChildStart, Result
from rienda.core.errors import UsageError
from rienda.core.messages import UserMessage
from rienda.core.tasks import seen_through
from rienda.core.text import inert, numbered, one_line
from rienda.engine.calls import Calls
from rienda.engine.jobs import Jobs
from rienda.engine.nesting import Caller
from rienda.engine.session import Session
from rienda.engine.setup import Parent, Setup
from rienda.environment.copies import temporary_folder
from rienda.harness.agent import Agent
from rienda.harness.children.choices import ChildChoices, Chosen
from rienda.harness.children.inheritance import (
    Inherited,
    another_connection,
    child_model,
    child_registry,
    child_session,
)
from rienda.harness.children.isolation import Isolation
from rienda.harness.children.relay import Relay
from rienda.harness.copies import sandbox_beside
from rienda.harness.options import Options
from rienda.harness.roles import Roles
from rienda.tools.contract import Output, Place

_OVERHEARD = (
    "The user has sent this to the agent that is waiting for you, which will read it when you end. Follow it as far as "
    "it bears on your task. If it makes your task pointless, stop and say where you stand.\n\n"
)


@contextlib.asynccontextmanager
async def open_child(
    options: Options, roles: Roles, parent: Calls, name: str, choices: ChildChoices
) -> AsyncIterator[Child]:
    """The calls that wait for it are off their clocks meanwhile: it is the run's limits that bound a child."""
    chosen, most = Chosen(**choices), parent.setup.limits.subagent_depth
    if _depth(parent.setup) >= most:
        raise UsageError(f"no subagent may be started at this depth (limits.subagent_depth is {most})")
    if chosen.read_only or (chosen.isolated and parent.setup.permissions.policy.mode == "read-only"):
        chosen = replace(chosen, read_only=True, isolated=False)  # a reader needs no copy, and runs no set-up
    async with contextlib.AsyncExitStack() as stack:
        if not chosen.background:
            stack.enter_context(parent.approvals.clocks.lifted())
            await stack.enter_async_context(parent.children.places)
        child = Child(options, roles, parent, _free_name(parent, name), chosen)
        parent.children.by_name[child.name] = child
        stack.push_async_callback(child.close)
        await child.assembled()
        yield child


class Child(Agent):
    """An agent that works within its parent's run. Once it is closed, it stays so."""

    def __init__(self, options: Options, roles: Roles, parent: Calls, name: str, chosen: Chosen) -> None:
        super().__init__()
        self.name = name
        self._options, self._roles, self._parent, self._chosen = options, roles, parent, chosen
        self._isolation: Isolation | None = None
        self._working = contextlib.AsyncExitStack()
        self._stopping: asyncio.Task[None] | None = None
        self._assembling = asyncio.create_task(self._assemble())
        self._ending: asyncio.Task[None] | None = None

    @property
    def patch(self) -> str | None:
        """Once an isolated child is closed, the path at which its changes are kept, if it made any."""
        return self._isolation.kept if self._isolation else None

    async def assembled(self) -> None:
        await self._assembling

    async def apply(self) -> Output:
        """Ends an isolated child's work, and applies it through the parent's gate: whole, or not at all (`error`)."""
        if self._chosen.read_only:
            return Output("No file was changed.")
        if self._isolation is None or self._ending or self._setup is None:
            raise UsageError("only an isolated child has changes to apply, once, before it is closed")
        self.abort()
        await asyncio.shield(self._stop_working())
        return await self._isolation.apply(self._parent, self.name)

    def follow_mode(self) -> None:
        """When the parent turns read-only, what still runs here must not go on writing."""
        if self._setup and (sandbox := self._setup.place.own_sandbox):
            sandbox.hold_read_only(self._setup.permissions.policy.mode == "read-only")
        if self._setup and (calls := self._setup.registry.calls):
            calls.children.follow_mode()

    async def close(self) -> None:
        """Whoever is cancelled meanwhile, it returns only when the work is safe and no process is left."""
        self._ending = self._ending or asyncio.create_task(self._end())
        await seen_through(self._ending)

    async def _open(self) -> Setup:
        if self._setup is None or self._ending or not self._parent.is_open:
            raise UsageError(f"the subagent {self.name} has ended")
        return self._setup

    def _stop_working(self) -> asyncio.Task[None]:
        async def stop() -> None:
            async with self._turn:
                self._setup = None
                await self._working.aclose()

        self._stopping = self._stopping or asyncio.create_task(stop())
        return self._stopping

    async def _end(self) -> None:
        self._assembling.cancel()
        await asyncio.gather(self._assembling, return_exceptions=True)
        self.abort()
        async with self._closing:
            await self._stop_working()

    async def _assemble(self) -> None:
        """`_working` gets what ends its work, and `_closing` what has to outlast that."""
        theirs, chosen = self._parent.setup, self._chosen
        call_id = caller.call_id if (caller := Caller.current()) and not chosen.background else ""
        link = Parent(
            name=self.name,
            calls=self._parent,
            call_id=call_id,
            changes=self._parent.changes,
            background=chosen.background,
        )
        model, copy = await child_model(theirs, self._roles, chosen), None
        if chosen.isolated:
            scratch = await self._closing.enter_async_context(temporary_folder())
            self._isolation = Isolation(replace(theirs, parent=link), self._options, scratch)
            copy = self._isolation.copy
        workspace = copy.folder if copy else theirs.boundary.workspace if theirs.boundary else None
        session = child_session(theirs.session, workspace, call_id, self._listeners)
        self._closing.callback(session.journal.close)
        at_the_last_level = _depth(theirs) + 1 >= theirs.limits.subagent_depth
        excluded = (*self._options.excluded(), *["task"] * at_the_last_level)
        registry = await child_registry(theirs, session, chosen, excluded)
        setup = replace(
            theirs,
            session=session,
            model=model,
            thinking=theirs.thinking if model is theirs.model else None,
            instructions="\n\n".join(filter(None, (theirs.instructions, chosen.instructions.strip()))),
            tools=self._options.tools_for(model.name, registry.tools),
            permissions=Inherited(theirs.permissions, chosen.read_only, copy.folder if copy else None),
            limits=replace(theirs.limits, seconds=None, turns=chosen.turns or theirs.limits.turns),
            checks=(),
            registry=registry,
            inbox=self._inbox,
            jobs=Jobs(),
            approver=None if chosen.background else theirs.approver,
            parent=link,
        )
        if self._isolation:
            setup = self._isolation.moved_in(setup, link)
            self._working.push_async_callback(self._isolation.keep)
        else:
            setup = await self._beside_parent(setup)
        self._setup = setup
        if sandbox := setup.place.own_sandbox:
            self._working.push_async_callback(sandbox.close)
        self._working.push_async_callback(setup.jobs.close)
        self.follow_mode()
        if not (chosen.background or chosen.for_person):
            self._overhear_the_person()
        self._announce(setup, setup.parent or link, copy.folder if copy else None)

    async def _beside_parent(self, setup: Setup) -> Setup:
        """Its sandbox is its own even here: that one can be read-only, and takes every process with it."""
        setup.session.company = self._parent.setup.session.company
        if setup.boundary is None:
            return setup
        if setup.boundary.elsewhere:
            return replace(setup, place=await another_connection(setup, self._options))
        sandbox = sandbox_beside(setup, self._options, setup.boundary, setup.repository)
        return replace(setup, place=Place(setup.place.cwd, sandbox))

    def _overhear_the_person(self) -> None:
        """The parent cannot act on steering while it waits, so those who are doing the work hear it too."""

        def overhear(message: UserMessage) -> None:
            if message.source == "person":
                self._inbox.steer(replace(message, text=_OVERHEARD + message.text, source="harness"))

        inbox = _outermost(self._parent.setup).inbox
        for message in inbox.steering:
            overhear(message)
        inbox.overhearing.append(overhear)
        self._working.callback(inbox.overhearing.remove, overhear)

    def _announce(self, setup: Setup, link: Parent, copy: str | None) -> None:
        journal = setup.session.journal
        start = ChildStart(
            child=journal.id,
            name=self.name,
            call_id=link.call_id,
            journal=journal.path,
            copy=copy,
            background=link.background,
        )
        self._parent.setup.session.record(start)
        self.subscribe(Relay(link, journal.id, setup.model.name))
        self._closing.callback(self._take_leave, setup.session)

    def _take_leave(self, session: Session) -> None:
        theirs, result = self._parent.setup, next(session.journal.newest(Result), None)
        if (isolation := self._isolation) and isolation.kept and not isolation.applied:
            isolation.outlast_the_session()
            theirs.session.notify(f"The changes of {self.name} were not applied. They are kept in {isolation.kept}")
        status = result.status if result else "aborted"
        answer = result if self._chosen.for_person and status in ("unverified", "blocked") else None
        for warning in result.warnings if result and not answer else ():
            theirs.session.notify(f"{self.name}: {warning}")
        theirs.session.record(
            ChildEnd(child=session.journal.id, name=self.name, status=status, patch=self.patch, answer=answer)
        )
        if answer:
            note = UserMessage(
                text=f"The user asked the subagent {self.name}. It said:\n\n{answer.text}", source="harness"
            )
            (theirs.inbox.notes.append if self._parent.in_a_run else theirs.session.record)(note)


def _outermost(setup: Setup) -> Setup:
    return _outermost(setup.parent.calls.setup) if setup.parent else setup


def _depth(setup: Setup) -> int:
    return 1 + _depth(setup.parent.calls.setup) if setup.parent else 0


def _free_name(parent: Calls, wanted: str) -> str:
    """`scout`, then `scout-2`; and `general/scout` for the child of a child."""
    above = parent.setup.parent
    first = (f"{above.name}/" if above else "") + one_line(inert(wanted), 64)
    return next(name for name in numbered(first) if name not in parent.children.by_name)
