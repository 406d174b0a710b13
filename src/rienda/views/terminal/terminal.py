"""Turns what the person asks for into commands to the agent. It holds no agent logic."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from functools import partial
from itertools import dropwhile
from typing import Any

from rienda import __version__
from rienda.core.boundary import Boundary
from rienda.core.entries import ApprovalRequest
from rienda.core.errors import RiendaError, UsageError
from rienda.core.events import Entry
from rienda.engine.approvals import Answer
from rienda.environment.host import find_program
from rienda.harness.agent import Agent
from rienda.harness.project import Project
from rienda.harness.sessions import SessionChoice
from rienda.models.select import NoModel, NotDownloaded
from rienda.views.terminal import commands, extensions
from rienda.views.terminal.display import Display
from rienda.views.terminal.editor import Draft, project_files
from rienda.views.terminal.render import warm_up
from rienda.views.terminal.screen import Action, Pressed, Screen, Submitted

_REPLAYED_ENTRIES = 400
_TICK_SECONDS = 0.1


class Terminal:
    """`arguments` are those of `Agent.from_project`, from which each of its sessions is opened."""

    def __init__(self, screen: Screen, arguments: dict[str, Any]) -> None:
        self.screen, self.arguments = screen, arguments
        self.display = screen.content = Display(screen)
        self._agent: Agent | None = None
        self._choice: SessionChoice = arguments.pop("session")  # what to open while none is
        self.fresh = SessionChoice(keep=self._choice.keep)
        self._work: asyncio.Task[None] | None = None

    @property
    def agent(self) -> Agent:
        if self._agent is None:
            raise UsageError("no session is open. Fix what stopped it, and then /reload")
        return self._agent

    def project(self) -> Project:
        given = {name: self.arguments[name] for name in ("workspace", "config", "trust")}
        return Project.find(overrides=self.arguments["settings"], **given)

    async def serve(self, pick_session: bool, first: Draft | None) -> None:
        """Until the person quits. Raises if no session can be opened at all."""
        self.display.say(f"rienda {__version__} · /help for commands and keys")
        if not (project := self.project()).trusted:
            from rienda.views.terminal.commands.boundary import ask_for_trust

            await ask_for_trust(self, project)
        session = self._choice
        if pick_session:
            from rienda.views.terminal.commands import sessions

            session = SessionChoice(resume=await sessions.pick_session(self, project.store.summaries()))
        await self._open_first(session)
        self._warming = asyncio.create_task(asyncio.to_thread(warm_up))
        if first:
            self.screen.requests.put_nowait(Submitted(first, False))
        while True:
            request = await self.screen.requests.get()
            with self._reporting():
                await (self._submitted(request) if isinstance(request, Submitted) else self._act(request))
            self.screen.refresh()

    async def _open_first(self, session: SessionChoice) -> None:
        while True:
            try:
                return await self.open(session)
            except (NoModel, NotDownloaded) as missing:
                from rienda.views.terminal.commands.models import first_model

                if (model := await first_model(self, missing)) is None:
                    raise
                self.arguments["model"] = model

    async def open(self, session: SessionChoice, *, replay: bool = True) -> None:
        """Changes to another session. If that cannot be opened, the present one stays."""
        asking: dict[str, Any] = {"approver": self._approve, "questioner": partial(extensions.ask, screen=self.screen)}
        agent = await Agent.from_project(session=session, **asking, **self.arguments).__aenter__()
        earlier, self._agent = self._agent, agent
        self.display.follow(agent, self._recent_entries() if replay else [])
        agent.subscribe(self.display.feed)
        extensions.install(agent, self.screen, self.display)
        agent.warm_up().add_done_callback(lambda _: self.screen.refresh())
        editor, project = self.screen.editor, self.project()
        editor.cwd, editor.history_path = project.cwd, f"{project.data}/prompts.jsonl" if session.keep else None
        editor.boundary = agent.boundary
        editor.hides = hides = partial(_is_hidden, agent.boundary)
        if agent.boundary:
            editor.list_files = partial(project_files, project.cwd, find_program("git", agent.boundary), hides)
        if earlier:
            await earlier.close()

    async def reopen(self) -> None:
        """Opens the same session again, so that changed settings apply."""
        if agent := self._agent:
            used = bool(agent.history.entries())
            if used and not agent.state.kept:
                raise UsageError("this session is not kept, so that applies from /new on")
            self._choice = SessionChoice(resume=agent.state.session) if used else self.fresh
            self._agent = self.display.agent = None
            await agent.close()
        await self.open(self._choice, replay=False)

    def _recent_entries(self) -> list[Entry]:
        entries = self.agent.history.entries()
        if len(entries) <= _REPLAYED_ENTRIES:
            return entries
        self.display.say("Earlier messages are left out here; /tree and /export have them all.")
        return list(dropwhile(lambda entry: entry.type not in ("user", "assistant"), entries[-_REPLAYED_ENTRIES:]))

    async def close(self) -> None:
        """Ends the session, once the screen has gone, and leaves its last lines and how to resume it."""
        if self._work:
            self._work.cancel()
            await asyncio.wait([self._work])
        if agent := self._agent:
            if agent.state.kept and agent.history.entries():
                self.display.say(f"To resume: rienda --session {agent.state.session}")
            self.display.agent = None
            await agent.close()
        self.display.print([])
        with contextlib.suppress(OSError):
            print(*self.display.finished(self.screen.width), sep="\n", flush=True)

    def start(self, label: str, work: Coroutine[Any, Any, object]) -> None:
        """Begins something that takes time. Esc stops it, and what the person sends meanwhile is queued."""
        self.screen.working, self.display.activity = True, (label, time.monotonic())
        self._work = asyncio.create_task(self._working(work))

    async def _working(self, work: Awaitable[object]) -> None:
        ticking = asyncio.create_task(self._tick())
        succeeded = False
        try:
            with self._reporting():
                outcome = await work
                succeeded = getattr(outcome, "status", None) not in ("error", "limit", "aborted")
        finally:
            ticking.cancel()
            self.screen.working, self.display.activity, self._work = False, None, None
            self.screen.refresh()
        state = self.agent.state
        if succeeded and (state.steering or state.follow_ups):
            self.start("Working", self.agent.run())
        else:
            self._give_back(self.agent.take_back())

    async def _tick(self) -> None:
        while True:
            self.screen.refresh()
            await asyncio.sleep(_TICK_SECONDS)

    async def _submitted(self, request: Submitted) -> None:
        shown, text = request.draft.shown, request.draft.text  # a paste that begins with / or ! is no command
        name, argument = (commands.parse(shown) and commands.parse(text)) or ("", "")
        built_in = commands.COMMANDS.get(name)
        if self._work and (shown.startswith("!") or (built_in and not built_in.while_working)):
            self.screen.editor.restore(request.draft.shown)
            self.screen.hint("That has to wait until the work is done. Esc stops it now.")
        elif built_in:
            await commands.load(name)(self, argument)
        elif shown.startswith("!"):
            self.start("Running", self._shell(text))
        elif name in self.agent.extensions.commands:
            await self._extension(self.agent.extensions.run(name, argument), request.follow_up)
        else:
            self._send(request)

    async def _extension(self, running: Awaitable[str | None], follow_up: bool = False) -> None:
        """Text that an extension's command or key returns is the person's prompt."""

        async def send() -> None:
            if prompt := await running:
                (self.agent.follow_up if follow_up else self.agent.steer)(prompt)

        if self._work:
            await send()
        else:
            self.start("Running", send())

    def _send(self, request: Submitted) -> None:
        draft, agent = request.draft, self.agent
        try:
            (agent.follow_up if request.follow_up else agent.steer)(draft.text, images=draft.images)
        except UsageError:
            self.screen.editor.restore(draft.shown)
            raise
        if self._work is None:
            self.start("Working", agent.run())

    async def _shell(self, line: str) -> None:
        if not (command := line.lstrip("!").strip()):
            return
        share, transcript, result = not line.startswith("!!"), self.display.transcript, None
        transcript.begin_shell(command, share)
        try:
            result = await self.agent.shell(command, share=share)
        finally:
            transcript.end_shell(result.output if result else "", result.code if result else None)

    async def _act(self, action: Action | Pressed) -> None:
        transcript = self.display.transcript
        if isinstance(action, Pressed):
            await self._extension(self.agent.extensions.press(action.key))
        elif action == "abort":
            self._give_back(self.agent.abort())
            if self._work and not self.agent.state.running:
                self._work.cancel()
        elif action == "take_back":
            self._give_back(self.agent.take_back())
        elif action == "expand":
            self.display.print([])
            transcript.expanded = not transcript.expanded
            self.display.print(transcript.expansion(self.screen.width) if transcript.expanded else [])
            self.screen.hint(f"Output is shown {'in full' if transcript.expanded else 'shortened'}")
        elif action == "show_thinking":
            transcript.show_thinking = not transcript.show_thinking
            self.screen.hint(f"Thinking is {'shown' if transcript.show_thinking else 'hidden'}")
        else:
            name, argument = ("thinking", "next") if action == "cycle_thinking" else (action, "")
            await commands.load(name)(self, argument)

    def _give_back(self, texts: list[str]) -> None:
        for text in reversed(texts):
            self.screen.editor.restore(text)

    async def _approve(self, request: ApprovalRequest) -> Answer:
        from rienda.views.terminal.approval import ask

        return await ask(request, self.screen, self.display)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        """Nothing that goes wrong in a command ends the session."""
        try:
            yield
        except RiendaError as error:
            self.display.complain(str(error))
        except Exception as error:
            self.display.complain(f"Unexpected failure, which is a bug: {error!r}")


def _is_hidden(boundary: Boundary | None, path: str) -> bool:
    """A person may attach a file from outside the boundary, but not one that a rule hides."""
    shield = boundary.shield(path) if boundary else None
    return shield is not None and shield.access == "none"


Handler = Callable[[Terminal, str], Awaitable[None]]
