"""Which session the terminal is in, and the change to another."""

from functools import partial
from itertools import dropwhile
from typing import TYPE_CHECKING, Any

from rienda import Answer
from rienda.core.boundary import Boundary
from rienda.core.entries import ApprovalRequest
from rienda.core.errors import UsageError
from rienda.core.events import Entry
from rienda.core.text import one_line
from rienda.harness.agent import Agent
from rienda.harness.project import Project
from rienda.harness.sessions import SessionChoice
from rienda.views.desk import Desk
from rienda.views.terminal import extensions
from rienda.views.terminal.display import Display
from rienda.views.terminal.editor import project_files
from rienda.views.terminal.screen import Screen

if TYPE_CHECKING:
    from rienda.views.remote.share import Share

_REPLAYED_ENTRIES = 400


class Sessions:
    """`arguments` are those of `Agent.from_project`, from which each session is opened."""

    def __init__(self, screen: Screen, display: Display, arguments: dict[str, Any]) -> None:
        self._screen, self._display, self.arguments = screen, display, arguments
        self.current: Agent | None = None
        self.wanted: SessionChoice = arguments.pop("session")  # what to open while none is
        self.fresh = SessionChoice(keep=self.wanted.keep)
        self._trusted: Project | bool = arguments.pop("trust")  # by the flag, or as the person was shown it
        self.desk = Desk()
        self.desk.attach(self._approve, lambda asked: extensions.ask(asked, screen, shared=bool(self.share)))
        self.share: Share | None = None

    @property
    def agent(self) -> Agent:
        if self.current is None:
            raise UsageError("no session is open. Fix what stopped it, and then /reload")
        return self.current

    def project(self) -> Project:
        return self._find(self._trusts())

    def trust_for_now(self, shown: Project | None) -> None:
        """It holds until the program ends, or until the project loosens anything other than what was `shown`."""
        self._trusted = shown or False

    async def open(self, session: SessionChoice, *, replay: bool = True) -> None:
        """Changes to another session. If that cannot be opened, the present one stays."""
        screen, display, project = self._screen, self._display, self.project()
        agent = await Agent.from_project(
            session=session,
            trust=self._trusts(),
            approver=self.desk.approver,
            questioner=self.desk.questioner,
            **self.arguments,
        ).__aenter__()
        if replay:  # a link is for the session that it was made in
            await self.stop_sharing()
        earlier, self.current = self.current, agent
        if self.share:
            self.share.feed.follow(agent)
        display.follow(agent, self._recent_entries() if replay else [])
        agent.subscribe(display.feed)
        extensions.install(agent, screen, display)
        agent.warm_up().add_done_callback(lambda _: screen.refresh())
        editor = screen.editor
        editor.cwd, editor.history_path = project.cwd, f"{project.data}/prompts.jsonl" if session.keep else None
        editor.boundary = agent.boundary
        editor.hides = hides = partial(_is_hidden, agent.boundary)
        if agent.boundary:
            editor.list_files = partial(project_files, project.cwd, agent.boundary, hides)
        if earlier:
            await self._end(earlier)

    async def reopen(self) -> None:
        """Opens the same session again, so that changed settings apply."""
        if agent := self.current:
            used = bool(agent.history.entries())
            if used and not agent.state.kept:
                raise UsageError("this session is not kept, so that applies from /new on")
            self.wanted = (
                SessionChoice(resume=agent.state.session)
                if used
                else SessionChoice(keep=self.fresh.keep, name=agent.history.name)
            )
            await self.close()
        await self.open(self.wanted, replay=False)

    async def stop_sharing(self, *, quietly: bool = False) -> None:
        share, self.share = self.share, None
        if share:
            await share.__aexit__()
            if not quietly:
                self._display.say("Sharing has ended, and its links no longer work.")

    async def close(self) -> None:
        if self.share:
            self.share.feed.follow(None)
        agent, self.current, self._display.agent = self.current, None, None
        if agent:
            await self._end(agent)

    async def _end(self, agent: Agent) -> None:
        for job in agent.jobs.list():
            self._display.say(f"Stopped job {job.number}: {one_line(job.command, 60)}")
        await agent.close()

    def _find(self, trust: bool) -> Project:
        given = self.arguments
        return Project.find(
            workspace=given["workspace"], config=given["config"], overrides=given["settings"], trust=trust
        )

    def _trusts(self) -> bool:
        shown = self._trusted
        return shown if isinstance(shown, bool) else shown.loosening == self._find(False).loosening

    def _recent_entries(self) -> list[Entry]:
        entries = self.agent.history.entries()
        if len(entries) <= _REPLAYED_ENTRIES:
            return entries
        self._display.say("Earlier messages are left out here; /tree and /export have them all.")
        return list(dropwhile(lambda entry: entry.type not in ("user", "assistant"), entries[-_REPLAYED_ENTRIES:]))

    async def _approve(self, request: ApprovalRequest) -> Answer:
        from rienda.views.terminal.approval import ask

        return await ask(request, self._screen, self._display)


def _is_hidden(boundary: Boundary | None, path: str) -> bool:
    """A person may attach a file from outside the boundary, but not one that a rule hides."""
    shield = boundary.shield(path) if boundary else None
    return shield is not None and shield.access == "none"
