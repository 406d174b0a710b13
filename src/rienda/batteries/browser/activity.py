"""What pages do by themselves: requests, console messages, dialogs and downloads."""

import asyncio
import contextlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterable

from playwright.async_api import BrowserContext, ConsoleMessage, Dialog, Download, Error, Request, Response

from rienda.batteries.browser.relay import Relay, authority

_QUIET_SECONDS, _PATIENCE_SECONDS, _TICK_SECONDS = 0.15, 3.0, 0.025
_MOST_LINES, _MOST_NOTES, _MOST_HOSTS, _LONGEST_LINE = 200, 10, 20, 1_000


class Lines:
    """Counts repeats, and keeps only the latest `most`, since a page may write without end."""

    def __init__(self, most: int) -> None:
        self._most, self._dropped = most, 0
        self._counts: Counter[str] = Counter()

    def add(self, line: str) -> None:
        self._counts[line[:_LONGEST_LINE]] += 1
        if len(self._counts) > self._most:
            self._dropped += self._counts.pop(next(iter(self._counts)))

    def drain(self) -> list[str]:
        lines = [f"[{self._dropped:,} earlier lines were dropped.]"] if self._dropped else []
        lines += [line if count == 1 else f"{line} ({count:,} times)" for line, count in self._counts.items()]
        self._counts, self._dropped = Counter(), 0
        return lines


class Activity:
    def __init__(self, context: BrowserContext, relay: Relay, downloads: str) -> None:
        self._relay, self._downloads = relay, downloads
        self._console = Lines(_MOST_LINES)
        self._notes = Lines(_MOST_NOTES)  # for the next report, whatever it is about
        self._first_problem, self._problems = "", 0  # since the last report
        self._left_out: dict[str, None] = {}
        self._pending: set[Request | Download] = set()  # of those that began during this step
        self._stirred = 0.0
        self.accepting: str | None = None  # the answer to a prompt, if this step accepts dialogs
        context.on("request", self._began)
        context.on("requestfinished", self._ended)
        context.on("requestfailed", self._failed)
        context.on("response", self._answered)
        context.on("console", self._logged)
        context.on("weberror", lambda event: self._problem(f"uncaught: {event.error.stack or event.error.message}"))
        context.on("dialog", self._dialog)
        context.on("page", lambda page: page.on("download", self._download))

    def drain_console(self) -> list[str]:
        self._problems = 0
        return self._console.drain()

    def note(self, text: str) -> None:
        self._notes.add(f"[{text}]")

    def drain_notes(self) -> list[str]:
        notes, hosts = self._notes.drain(), list(self._left_out)
        if self._problems:
            more = f" And {self._problems - 1:,} more." if self._problems > 1 else ""
            notes.append(f"[{self._first_problem}.{more} See console.]")
        self._left_out, self._problems = {}, 0
        if hosts:
            named = ", ".join(hosts[:_MOST_HOSTS]) + (" and others" if hosts[_MOST_HOSTS:] else "")
            notes.append(f"[Not loaded, since no rule allows them: {named}. If needed, ask for them in hosts.]")
        return notes

    def begin_step(self) -> None:
        self._pending.clear()

    async def settled(self) -> None:
        """Waits until the step's requests are over. Only a navigation, or a question, is waited for without limit."""
        patience, self._stirred = _PATIENCE_SECONDS, time.monotonic()
        while patience > 0 and (self._pending or time.monotonic() - self._stirred < _QUIET_SECONDS):
            await asyncio.sleep(_TICK_SECONDS)
            if not (self._relay.undecided or any(map(_is_unanswered_navigation, self._requests()))):
                patience -= _TICK_SECONDS

    def _requests(self) -> Iterable[Request]:
        return (request for request in self._pending if isinstance(request, Request))

    def _began(self, request: Request | Download) -> None:
        if isinstance(request, Download) or request.resource_type not in ("eventsource", "media"):
            self._pending.add(request)

    def _ended(self, request: Request | Download) -> None:
        self._pending.discard(request)
        self._stirred = time.monotonic()

    def _failed(self, request: Request) -> None:
        self._ended(request)
        place = authority(request.url)
        if place and place in self._relay.withheld:
            self._left_out[f"{place[0]}:{place[1]}"] = None
        elif refusal := self._relay.refusals.get(place):
            self.note(refusal)
        elif request.failure != "net::ERR_ABORTED":  # the page moved on, or the response is a download
            self._problem(f"failed: {request.method} {request.url}: {request.failure}")

    def _answered(self, response: Response) -> None:
        if response.status >= 400 and not response.url.endswith("/favicon.ico"):
            self._problem(f"failed: {response.request.method} {response.url}: HTTP {response.status}")

    def _logged(self, message: ConsoleMessage) -> None:
        if message.text.startswith("Failed to load resource"):  # a failed request has a line of its own
            return
        source = message.location
        where = f" ({source['url']}:{source['lineNumber'] + 1})" if source["url"] else ""
        (self._problem if message.type == "error" else self._console.add)(f"{message.type}: {message.text}{where}")

    def _problem(self, line: str) -> None:
        self._console.add(line)
        if not self._problems:
            self._first_problem = line.partition("\n")[0][:200]
        self._problems += 1

    async def _dialog(self, dialog: Dialog) -> None:
        accepted = self.accepting is not None or dialog.type in ("alert", "beforeunload")
        fate = "accepted" if accepted else "dismissed; to say yes, repeat the action with accept"
        self.note(f"A dialog ({dialog.type}) said {dialog.message[:500]!r}, and was {fate}.")
        with contextlib.suppress(Error):  # its page has gone
            await (dialog.accept(self.accepting or dialog.default_value) if accepted else dialog.dismiss())

    async def _download(self, download: Download) -> None:
        self._began(download)
        os.makedirs(self._downloads, exist_ok=True)
        folder = tempfile.mkdtemp(prefix="", dir=self._downloads)  # so that none replaces another of its name
        path = os.path.join(folder, os.path.basename(download.suggested_filename))
        try:
            await download.save_as(path)
            self.note(f"Downloaded to {path}")
        except Error as error:
            self.note(f"The download of {download.url} failed: {error.message}")
        self._ended(download)


def _is_unanswered_navigation(request: Request) -> bool:
    try:
        in_frame = request.frame.parent_frame is not None
    except Error:  # that of a service worker, or of a tab that is only just opening
        in_frame = False
    return request.is_navigation_request() and not in_frame and request.existing_response is None
