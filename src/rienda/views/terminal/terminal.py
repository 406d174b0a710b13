"""Turns what the person asks for into commands to the agent. It holds no agent logic."""

import asyncio
import contextlib
import gc
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from rienda import __version__
from rienda.core.errors import UsageError
from rienda.harness.agent import Agent
from rienda.harness.sessions import SessionChoice
from rienda.models.select import NoModel, NotDownloaded
from rienda.views.terminal import commands
from rienda.views.terminal.display import Display
from rienda.views.terminal.editor import Draft
from rienda.views.terminal.render import warm_up
from rienda.views.terminal.screen import Action, Pressed, Screen, Submitted
from rienda.views.terminal.sessions import Sessions
from rienda.views.terminal.work import ShownWork

_WAIT = "That has to wait until the work is done. Esc stops it now."


class Terminal:
    def __init__(self, screen: Screen, arguments: dict[str, Any]) -> None:
        self.screen = screen
        self.display = screen.content = Display(screen)
        self.sessions = Sessions(screen, self.display, arguments)
        self.work = ShownWork(self.sessions, screen, self.display)

    @property
    def agent(self) -> Agent:
        return self.sessions.agent

    async def serve(self, pick_session: bool, first: Draft | None) -> None:
        """Until the person quits. Raises if no session can be opened at all."""
        self.display.say(f"rienda {__version__} · /help for commands and keys")
        await self._begin(pick_session)
        self._warming = asyncio.create_task(asyncio.to_thread(warm_up))
        # What has loaded by then stays. A full collection that walked it would hold up a keystroke.
        self._warming.add_done_callback(lambda _: gc.freeze())
        request = Submitted(first, False) if first else await self.screen.requests.get()
        while True:
            with self.display.reporting():
                await (self._submitted(request) if isinstance(request, Submitted) else self._act(request))
            self.screen.refresh()
            request = await self.screen.requests.get()

    async def close(self) -> None:
        """Ends the session, once the screen has gone, and leaves its last lines and how to resume it."""
        await self.work.close()
        agent = self.sessions.current
        resumable = agent.state.session if agent and agent.state.kept and agent.history.entries() else None
        await self.sessions.stop_sharing(quietly=True)
        await self.sessions.close()
        for text in self.screen.unsent():
            self.display.say(f"Not sent: {text}")
        if resumable:
            self.display.say(f"To resume: rienda --session {resumable}")
        self.display.print([])
        with contextlib.suppress(OSError):
            print(*self.display.finished(self.screen.width), sep="\n", flush=True)

    async def _begin(self, pick_session: bool) -> None:
        """Settles trust, the session and the model, asking where it has to."""
        sessions = self.sessions
        if not (project := sessions.project()).trusted:
            from rienda.views.terminal.commands.boundary import ask_for_trust

            await ask_for_trust(self, project)
        if pick_session:
            from rienda.state.summaries import summaries
            from rienda.views.terminal.commands.sessions import pick_session as pick

            picked = await pick(self, summaries(project.store))
            sessions.wanted = SessionChoice(resume=picked, name=sessions.wanted.name)
        while True:
            try:
                return await sessions.open(sessions.wanted)
            except (NoModel, NotDownloaded) as missing:
                from rienda.views.terminal.commands.models import first_model

                if (model := await first_model(self, missing)) is None:
                    raise
                sessions.arguments["model"] = model

    async def _submitted(self, request: Submitted) -> None:
        shown, text = request.draft.shown, request.draft.text  # a paste or a file that begins with / or ! is text
        name, argument = (commands.parse(shown) and commands.parse(text)) or ("", "")
        name = commands.meant(name, self.screen.added_command)
        own_command, built_in = shown.startswith("!") and text.startswith("!"), commands.COMMANDS.get(name)
        if self.work.busy and (own_command or (built_in and not built_in.while_working)):
            self._refuse(request, _WAIT)
        elif built_in:
            await commands.load(name)(self, argument)
        elif name and (problem := commands.mistyped(text, self.screen.commands, self.screen.added_command)):
            self._refuse(request, problem)
        elif own_command:
            self.work.start("Running", self._shell(text))
        elif name:
            self.work.start("Running", self._extension(partial(self.agent.extensions.run, name, argument), request))
        else:
            self._send(request)

    def _refuse(self, request: Submitted, reason: str) -> None:
        self.screen.editor.restore(request.draft.shown)
        self.screen.hint(reason)

    def _send(self, request: Submitted) -> None:
        try:
            self._queue(request)
        except UsageError as error:
            self._refuse(request, str(error))
        else:
            self.work.send_queued()

    async def _extension(self, run: Callable[[], Awaitable[str | None]], request: Submitted | None = None) -> None:
        """Text that an extension's command or key returns is the person's prompt."""
        if not (prompt := await run()):
            return
        if request is None:
            self.agent.steer(prompt)
            return
        try:
            self._queue(request._replace(draft=self.screen.editor.prompted(request.draft, prompt)))
        except UsageError:
            self.screen.editor.restore(request.draft.shown)
            raise

    def _queue(self, request: Submitted) -> None:
        draft = request.draft
        (self.agent.follow_up if request.follow_up else self.agent.steer)(draft.text, images=draft.images)

    async def _shell(self, line: str) -> None:
        if not (command := line.lstrip("!").strip()):
            return
        agent, share, transcript, result = self.agent, not line.startswith("!!"), self.display.transcript, None
        transcript.begin_shell(command, share)
        try:
            result = await agent.shell(command, share=share)
        finally:
            transcript.end_shell(result.output if result else "", result.code if result else None)

    async def _act(self, action: Action | Pressed) -> None:
        transcript = self.display.transcript
        if isinstance(action, Pressed):
            self.work.start("Running", self._extension(partial(self.agent.extensions.press, action.key)))
        elif action == "abort":
            self.work.give_back(self.work.stop())
        elif action == "take_back":
            self.work.give_back(self.agent.take_back())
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
            if self.work.busy and not commands.COMMANDS[name].while_working:
                self.screen.hint(_WAIT)
            else:
                await commands.load(name)(self, argument)


Handler = Callable[[Terminal, str], Awaitable[None]]
