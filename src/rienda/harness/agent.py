"""The public `Agent`: a session, and the few commands that every view sends to it."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, overload

from msgspec.structs import replace

from rienda.core.boundary import Boundary
from rienda.core.choices import Mode, Thinking
from rienda.core.copy import Copy
from rienda.core.entries import Check, Result
from rienda.core.errors import RiendaError, UsageError
from rienda.core.events import Event, Listener
from rienda.core.messages import AssistantMessage, Image, UserMessage
from rienda.engine.approvals import Approver
from rienda.engine.inbox import Inbox
from rienda.engine.jobs import Jobs
from rienda.engine.modes import switch_mode
from rienda.engine.permissions import Permissions
from rienda.engine.run import Run
from rienda.engine.session import Session
from rienda.engine.setup import Setup
from rienda.harness.assembly import open_parts
from rienda.harness.layers import combine, validated
from rienda.harness.options import Extension, Options, Questioner, ToolChoice
from rienda.harness.project import Project
from rienda.harness.sessions import SessionChoice
from rienda.harness.workspaces import existing_folder
from rienda.models.contract import Model
from rienda.state.context import Context

if TYPE_CHECKING:
    from rienda.engine.answers import TypedAnswer
    from rienda.engine.until import Until
    from rienda.harness.extensions.controls import Controls
    from rienda.harness.history import History
    from rienda.harness.shell import ShellResult
    from rienda.harness.state import State
    from rienda.harness.window import Window

T = TypeVar("T")
Path = str | os.PathLike[str]


class RunFailed(RiendaError):
    """A run that was to give a typed answer did not succeed."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"the run ended as {result.status}: {result.reason}")
        self.result = result


class Agent:
    """Use it with `async with`, which ends its sandbox and releases its session. docs/python.md has the arguments."""

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        thinking: Thinking | None = None,
        workspace: Path | None = None,
        tools: Sequence[ToolChoice] | None = None,
        checks: Sequence[str | Check] = (),
        instructions: str | None = None,
        settings: Mapping[str, Any] | None = None,
        journal: Path | None = None,
        approver: Approver | None = None,
        questioner: Questioner | None = None,
        extensions: Sequence[Extension] = (),
    ) -> None:
        """Takes nothing from its surroundings but provider keys. `settings` has the keys of harness.toml."""
        if isinstance(tools, str) or isinstance(checks, str):
            raise UsageError("tools and checks are lists, not strings")
        self._options = Options(
            model=model,
            thinking=thinking,
            workspace=None if workspace is None else existing_folder(workspace),
            tools=tools,
            checks=checks,
            instructions=instructions,
            settings=combine([validated(settings or {}, "settings")]),
            approver=approver,
            questioner=questioner,
            extensions=extensions,
            copy=workspace if isinstance(workspace, Copy) else None,
        )
        self._choice = SessionChoice(path=None if journal is None else os.path.abspath(journal))
        self._inbox = Inbox()
        self._listeners: list[Listener] = []
        self._closing = contextlib.AsyncExitStack()
        self._setup: Setup | None = None
        self._run: Run | None = None
        self._turn = asyncio.Lock()  # one run at a time; another waits for it
        self._commands: set[asyncio.Task[str | None]] = set()  # those of extensions that are under way
        self._aborts = 0

    @classmethod
    def from_project(
        cls,
        folder: Path = ".",
        *,
        workspace: Path | None = None,
        config: Path | None = None,
        settings: Mapping[str, Any] | None = None,
        trust: bool = False,
        session: SessionChoice | None = None,
        context_files: bool = True,
        extra_instructions: str = "",
        extension_files: Sequence[Path] = (),
        no_extensions: bool = False,
        without: Sequence[str] = (),
        **arguments: Any,
    ) -> Self:
        """The agent that the command line runs: with settings, context files and sessions from its surroundings."""
        project = Project.find(folder, workspace=workspace, config=config, overrides=settings, trust=trust)
        agent = cls(**arguments)
        agent._options = replace(
            agent._options.within(project),
            copy=folder if isinstance(folder, Copy) else None,
            context_files=context_files,
            extra_instructions=extra_instructions,
            extension_files=tuple(os.path.abspath(os.path.expanduser(path)) for path in extension_files),
            no_extensions=no_extensions,
            without=frozenset(without),
        )
        agent._choice = session or agent._choice
        return agent

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @overload
    async def run(
        self, prompt: str | None = None, *, images: Sequence[bytes] = (), until: Until | None = None
    ) -> Result: ...
    @overload
    async def run(self, prompt: str, *, output: type[T], images: Sequence[bytes] = ()) -> T: ...
    async def run(
        self, prompt: str | None = None, *, output: Any = None, images: Sequence[bytes] = (), until: Until | None = None
    ) -> Any:
        """Works until the model is done and the checks have spoken. With no prompt: what is queued, or else it resumes.

        With `output` it returns the answer as that type, and raises RunFailed unless the run succeeded.
        """
        if output is None:
            return await self._execute(prompt, images, None, until=until)
        from rienda.engine.answers import TypedAnswer

        answer = TypedAnswer(output)
        result = await self._execute(prompt, images, answer, until=until)
        if result.status not in ("verified", "unverified"):
            raise RunFailed(result)
        return answer.value

    async def stream(self, prompt: str | None = None, *, images: Sequence[bytes] = ()) -> AsyncGenerator[Event, None]:
        """A run's events, of which the last is its Result. Closing the iterator early aborts the run."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        running = asyncio.create_task(self._execute(prompt, images, None, events.put_nowait))
        running.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            running.result()
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Calls `listener` with every event, until the returned function is called."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener) if listener in self._listeners else None

    def steer(self, text: str, *, images: Sequence[bytes] = ()) -> None:
        """Sends a message that enters before the next request. A slow command moves to the background."""
        self._inbox.steer(self._said(text, images))

    def follow_up(self, text: str, *, images: Sequence[bytes] = ()) -> None:
        """Sends a message that enters when the run would otherwise end."""
        self._inbox.follow_ups.append(self._said(text, images))

    def take_back(self) -> list[str]:
        """Withdraws the messages that are still queued, and returns them."""
        return self._inbox.take_back()

    def abort(self) -> list[str]:
        """Stops the run, any that wait for it, and any command, at once. Returns the messages that were queued."""
        self._aborts += 1
        if self._run:
            self._run.stop()
        for command in self._commands:
            command.cancel()
        return self.take_back()

    async def set_model(self, model: str | Model, thinking: Thinking | Literal["same"] | None = None) -> None:
        """For the runs that follow. "same" keeps the level, unless the model's name ends in one."""
        setup = await self._open()
        if thinking is None or thinking == "same":
            thinking = self._roles.level_in(model) or (setup.thinking if thinking else None)
        opened = await self._roles.open(model, thinking)
        tools = self._options.tools_for(opened.name, setup.registry.tools)
        self._setup = replace(setup, model=opened, thinking=thinking, tools=tools)

    def set_mode(self, mode: Mode) -> None:
        """From the next call on, also in a run. `permissions.modes` lists those that the settings allow."""
        switch_mode(self._parts, mode)

    async def shell(self, command: str, *, share: bool = True) -> ShellResult:
        """Runs a person's own command, outside the sandbox. With `share`, the model sees it at its next request."""
        from rienda.harness.shell import run_own_command

        return await run_own_command(await self._open(), command, share)

    async def forward(self, port: int) -> int:
        """Makes a port of the sandbox reachable from the host, and returns the host's."""
        return await (await self._open()).place.sandbox.forward(port)

    def fresh_copy(self) -> contextlib.AbstractAsyncContextManager[Copy]:
        """An isolated copy of the workspace, prepared by `workspace.setup`. It can be another agent's workspace."""
        from rienda.harness.copies import fresh_copy

        return fresh_copy(self._parts, self._options)

    def warm_up(self) -> asyncio.Future[object]:
        """Starts the sandbox ahead of the first run, and tells listeners now what that run would have told them."""
        setup = self._parts
        setup.session.release_notices()
        setup.hooks.ready()
        sandbox = setup.place.own_sandbox
        return asyncio.gather(*([sandbox.ready()] if sandbox else []), return_exceptions=True)  # type: ignore[return-value]

    @property
    def state(self) -> State:
        from rienda.harness.state import describe

        return describe(self._parts, running=self._run is not None)

    @property
    def history(self) -> History:
        """The session's tree, and the files' way back."""
        from rienda.harness.history import History

        return History(self._parts, self._turn)

    @property
    def window(self) -> Window:
        """What fills the model's context, and the ways to make room in it."""
        from rienda.harness.window import Window

        return Window(self._parts, self._turn)

    @property
    def extensions(self) -> Controls:
        """The commands, keys and status texts that extensions have added."""
        from rienda.harness.extensions.controls import Controls

        return Controls(self._parts, self._turn, self._commands)

    @property
    def boundary(self) -> Boundary | None:
        return self._parts.boundary

    @property
    def secrets(self) -> Mapping[str, str]:
        """The values that are kept from the model, each with its name, for a view that others can see."""
        return self._parts.secrets

    @property
    def jobs(self) -> Jobs:
        return self._parts.jobs

    @property
    def permissions(self) -> Permissions:
        return self._parts.permissions

    async def close(self) -> None:
        self.abort()
        async with self._turn:
            setup, self._setup = self._setup, None
            if setup and setup.session.context.messages:
                _keep_own_commands(self._inbox, setup.session)
            await self._closing.aclose()

    @property
    def _parts(self) -> Setup:
        if self._setup is None:
            raise UsageError("this agent is not open; use it with `async with`")
        return self._setup

    def _said(self, text: str, images: Sequence[bytes]) -> UserMessage:
        return UserMessage(text=text, images=tuple(_attach(data, self._parts.session) for data in images))

    async def _open(self) -> Setup:
        if self._setup is None:
            async with contextlib.AsyncExitStack() as stack:
                parts = await open_parts(self._options, self._choice, self._inbox, self._listeners, stack)
                (self._setup, self._roles), self._closing = parts, stack.pop_all()
        return self._setup

    async def _execute(
        self,
        prompt: str | None,
        images: Sequence[bytes],
        answer: TypedAnswer[Any] | None,
        listener: Listener | None = None,
        until: Until | None = None,
    ) -> Result:
        aborts = self._aborts
        async with self._turn:
            setup = await self._open()
            message = self._said(prompt or "", images) if images or (prompt and prompt.strip()) else self._inbox.next()
            message = message or _resumption(setup.session.context)
            unsubscribe = self.subscribe(listener) if listener else None
            try:
                setup.session.release_notices()
                with setup.hooks.pursuing(until):
                    self._run = Run(setup, answer)
                    if self._aborts != aborts:
                        self._run.stop()
                    return await self._run.execute(message)
            finally:
                self._run = None
                if unsubscribe:
                    unsubscribe()


def _resumption(context: Context) -> UserMessage | None:
    """What to say, if anything, so that the model carries on."""
    if not context.messages:
        raise UsageError("the prompt is empty, and there is no earlier work to resume")
    said_last = isinstance(context.messages[-1], AssistantMessage) and not context.unanswered()
    return UserMessage(text="Continue.", source="harness") if said_last else None


def _keep_own_commands(inbox: Inbox, session: Session) -> None:
    """The model sees them when the session is opened again. No view is told, since it may show another by now."""
    if commands := [note for note in inbox.notes if note.source == "shell"]:
        for entry in (*session.context.unanswered(), *commands):
            session.journal.append(entry)
    inbox.notes.clear()


def _attach(data: bytes, session: Session) -> Image:
    from rienda.tools.contract import ToolError
    from rienda.tools.images import describe

    try:
        (picture,) = describe("An image", data).pictures
    except ToolError as error:
        raise UsageError(str(error)) from None
    return Image(session.store.put_blob(picture.data), picture.media_type)
