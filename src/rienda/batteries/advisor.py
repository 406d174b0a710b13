"""The advisor: a second model that reads along, and can change nothing. No turn waits for it."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from rienda import RiendaError
from rienda.core.text import without_middle

if TYPE_CHECKING:
    from rienda import ExtensionAPI

_INSTRUCTIONS = """\
You are not the agent described above. You advise it, while it works without waiting for you. Each message shows what \
it has done since the last. Speak only if it is making a mistake that it seems not to see: it has misread the task, \
broken something, or claimed what it has not shown. You may read files to make sure. Most of the time, answer with the \
level "none". A "note" goes to the user alone. A "concern" goes to the agent, so say in two sentences what to do."""
_LONGEST_ITEM, _LONGEST_UPDATE = 4_000, 40_000  # characters
_MOST_CONCERNS = 3  # in one run, so that two models cannot argue for ever


@dataclass
class Advice:
    level: Literal["none", "note", "concern"]
    text: str = ""


class Advisor:
    """It is made for a run when that has taken its first step, and ends with it."""

    def __init__(self, api: ExtensionAPI) -> None:
        self._api = api
        self._unread: list[str] = []
        self._answer = ""
        self._has_acted = False  # since the advisor last looked
        self._news = asyncio.Event()
        self._caught_up = asyncio.Event()
        self._reading: asyncio.Task[None] | None = None
        self._concerns: list[str] = []

    def observe(self, event: Any) -> None:
        if event.type == "user" and event.source == "person":
            self._add(f"User: {event.text}")
        elif event.type == "assistant":
            self._answer = event.text and f"Agent: {event.text}"
            self._add(self._answer, *(f"Call: {call.name} {call.arguments}" for call in event.calls))
        elif event.type == "tool_result" and not event.within:
            self._add(f"{'Error' if event.error else 'Result'} of {event.name}: {event.text}")
            self._has_acted = True
        elif event.type == "run_end":
            self._stop()

    def before_request(self) -> str | None:
        """Shows the advisor the last turn, and gives the agent whatever has come of earlier ones."""
        if self._has_acted:
            self._show()
        return self._take_concerns()

    async def before_finishing(self, _reply: object) -> str | None:
        """An answer is where work is claimed, so a person may choose to wait for the advisor's word on it."""
        seconds = self._api.settings.advisor.wait_seconds
        if seconds and self._reading and not self._reading.done() and not self._concerns:
            self._show()
            self._api.set_status("the advisor reads the answer")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._caught_up.wait(), seconds)
            self._api.set_status("")
            if not self._caught_up.is_set():
                self._api.notify(f"The advisor did not review the answer within {seconds:g} s.")
        return self._take_concerns()

    def _show(self) -> None:
        self._has_acted = False
        self._caught_up.clear()
        self._reading = self._reading or asyncio.create_task(self._read_along())
        self._news.set()

    def _take_concerns(self) -> str | None:
        said, self._concerns = "\n".join(self._concerns), []
        return f"An advisor, which is another model and may be wrong, says: {said}" if said else None

    async def _read_along(self) -> None:
        tools, raised = ("read", "grep", "find", "ls"), 0
        try:
            async with self._api.child(
                "advisor", instructions=_INSTRUCTIONS, roles=["advisor"], tools=tools, read_only=True, background=True
            ) as child:
                while raised < _MOST_CONCERNS and await self._news.wait():
                    self._news.clear()
                    update, self._unread = "\n\n".join(self._unread)[-_LONGEST_UPDATE:], []
                    advice = await child.run(update, output=Advice)
                    if advice.level != "none" and advice.text.strip():
                        self._api.notify(f"Advisor: {advice.text}")
                        raised += advice.level == "concern"
                        self._concerns += [advice.text] * (advice.level == "concern")
                    if self._concerns or not self._news.is_set():
                        self._caught_up.set()
        except RiendaError as error:
            if self._api.running:
                self._api.notify(f"The advisor is silent for the rest of this run: {error}")
        finally:
            self._caught_up.set()

    def _add(self, *items: str) -> None:
        self._unread += (without_middle(item, _LONGEST_ITEM) for item in items if item)

    def _stop(self) -> None:
        """The run has closed its child already."""
        if self._reading:
            self._reading.cancel()
            self._api.set_status("")
        self._reading, self._has_acted, self._concerns = None, False, []
        self._unread = []
        self._add(self._answer)  # the next prompt may refer to it
        self._news.clear()


def setup(api: ExtensionAPI) -> None:
    advisor = Advisor(api)
    api.on("event", advisor.observe)
    api.on("request", advisor.before_request)
    api.on("finish", advisor.before_finishing)
