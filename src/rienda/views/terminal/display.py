"""What the screen shows of a session: its transcript, what is queued, and the footer."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from textwrap import TextWrapper
from typing import TYPE_CHECKING, NamedTuple

from rienda.core.entries import Result
from rienda.core.errors import RiendaError
from rienda.core.events import Event
from rienda.core.text import one_line, scrub
from rienda.views.evidence import Style
from rienda.views.terminal.branch import branch_name
from rienda.views.terminal.prelude import has_colour
from rienda.views.terminal.render import Transcript, footer
from rienda.views.terminal.screen import Screen

if TYPE_CHECKING:
    from rienda.harness.agent import Agent

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MOST_QUEUED_ROWS = 4
_WATCH_SECONDS = 1


class Activity(NamedTuple):
    label: str
    since: float


class Display:
    """A failure to draw is shown in a line, and never reaches the run."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self.style = Style(colour=has_colour())
        self.transcript = Transcript(self.style.colour)
        self.agent: Agent | None = None
        self.activity: Activity | None = None
        self._printed: list[str] = []
        self._fresh = True  # whether the transcript has yet to give a line
        self._branch: str | None = None
        self._name = ""
        self._watch(None)

    def follow(self, agent: Agent, entries: Iterable[Event]) -> None:
        """Starts on a session, or on another branch of it, with `entries` as what has been said."""
        self.print([])
        self.agent, earlier, self.transcript = agent, self.transcript, Transcript(self.style.colour)
        self.transcript.expanded, self.transcript.show_thinking = earlier.expanded, earlier.show_thinking
        self._fresh = True
        for entry in entries:
            self.transcript.feed(entry)
        self.look_around()

    def look_around(self) -> None:
        """Reads again what the footer shows and no event tells."""
        if self.agent:
            self._branch, self._name = branch_name(self.agent.state.cwd), self.agent.history.name
        self._screen.refresh()

    def _watch(self, seen: object) -> None:
        """A job ends, and an extension sets its status, without an event."""
        now = self.agent and (self.agent.jobs.list(), self.agent.extensions.statuses)
        if now != seen:
            self._screen.refresh()
        asyncio.get_running_loop().call_later(_WATCH_SECONDS, self._watch, now)

    def feed(self, event: Event) -> None:
        try:
            self.transcript.feed(event)
        except Exception as error:
            self._printed += self._undrawn(error)
        if isinstance(event, Result):
            self.look_around()
        self._screen.refresh()

    def print(self, lines: Iterable[str]) -> None:
        """Adds styled lines to the scrollback, after everything that is finished."""
        self._take_finished(seconds=60)
        if lines := list(lines):
            self._printed += ["", *lines]
        self._screen.refresh()

    def say(self, text: str) -> None:
        self.print(map(self.style.dim, self._wrapped(text)))

    def table(self, rows: Sequence[tuple[str, str]]) -> None:
        width = max(len(label) for label, _ in rows)
        self.print(f"{self.style.dim(label.ljust(width))}  {self.style.plain(text)}" for label, text in rows)

    def complain(self, text: str) -> None:
        self.print(map(self.style.warn, self._wrapped(text)))

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """Nothing that goes wrong in a command ends the session."""
        try:
            yield
        except RiendaError as error:
            self.complain(str(error))
        except Exception as error:
            self.complain(f"Unexpected failure, which is a bug: {error!r}")

    def _wrapped(self, text: str) -> list[str]:
        wrapper = TextWrapper(self._screen.width, break_long_words=False, break_on_hyphens=False)
        return [row for line in text.split("\n") for row in wrapper.wrap(line)]

    def finished(self, width: int) -> list[str]:
        self._take_finished()
        if self.transcript.behind:
            self._screen.refresh(now=True)
        lines, self._printed = self._printed, []
        return list(map(scrub, lines))

    def _take_finished(self, **budget: float) -> None:
        lines = self._guarded(lambda: self.transcript.finished(self._screen.width, **budget))
        self._printed += ["", *lines] if lines and lines[0] and self._fresh else lines
        self._fresh &= not lines

    def live(self, width: int, rows: int) -> list[str]:
        below = [*self._queue(width), *self._spinner()]
        above = self._guarded(lambda: self.transcript.live(width, max(1, rows - len(below) - 1)))
        return [*above, *([""] if below else []), *below]

    def footer(self, width: int) -> list[str]:
        if (agent := self.agent) is None:
            return []
        colour, jobs, statuses = self.style.colour, len(agent.jobs.list()), " · ".join(agent.extensions.statuses)
        rows = self._guarded(
            lambda: footer(agent.state, width=width, colour=colour, branch=self._branch, name=self._name, jobs=jobs)
        )
        return [self.style.dim(one_line(statuses, width - 1)), *rows] if statuses else rows

    def _queue(self, width: int) -> list[str]:
        if self.agent is None:
            return []
        state = self.agent.state
        queued = [
            *(f"Steering: {text}" for text in state.steering),
            *(f"Follow-up: {text}" for text in state.follow_ups),
        ]
        rows = [self.style.dim(one_line(text, width - 1)) for text in queued[-_MOST_QUEUED_ROWS:]]
        more = f"{len(queued) - len(rows)} more · " if len(queued) > len(rows) else ""
        return [*rows, self.style.dim(f"{more}Alt+Up takes them back")] if rows else []

    def _spinner(self) -> list[str]:
        if self.activity is None or self._screen.asking:  # Esc is then the dialog's
            return []
        label, elapsed = self.activity.label, time.monotonic() - self.activity.since
        return [self.style.dim(f"{_SPINNER[int(elapsed * 10) % len(_SPINNER)]} {label} · {elapsed:.0f} s · Esc stops")]

    def _guarded(self, draw: Callable[[], list[str]]) -> list[str]:
        try:
            return draw()
        except Exception as error:
            return self._undrawn(error)

    def _undrawn(self, error: Exception) -> list[str]:
        return [self.style.warn(one_line(f"This could not be drawn: {error!r}"))]
