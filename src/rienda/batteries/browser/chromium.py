"""The host's end of one sandbox's browser: starting its driver, taking steps, and ending it."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

import msgspec

from rienda import Connect, RiendaError, ToolError
from rienda.batteries.browser.messages import Enquiry, Launch, Report, Ruling, Step
from rienda.batteries.browsing import receive, running, send

if TYPE_CHECKING:
    from rienda import Piped, Place

_SAID: msgspec.json.Decoder[Report | Enquiry] = msgspec.json.Decoder(Report | Enquiry)
# Or Chromium would knock at the desktop's message buses, and the person would be asked about their sockets.
_NO_BUSES = {"DBUS_SYSTEM_BUS_ADDRESS": "disabled:", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
_NO_PAGE = "No page is open."


class Chromium:
    """Whoever uses it holds its `turn`."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self.turn = asyncio.Lock()
        self._steps: asyncio.Queue[Step] = asyncio.Queue()
        self._report: asyncio.Future[Report] | None = None
        self._life: asyncio.Task[None] | None = None
        self._fate = _NO_PAGE  # why it is not running

    @property
    def is_running(self) -> bool:
        return self._life is not None and not self._life.done()

    async def start(self, program: str) -> None:
        self._steps, self._fate = asyncio.Queue(), _NO_PAGE
        self._life = asyncio.create_task(self._live(program))

    async def take(self, step: Step) -> Report:
        """A step that is interrupted may be stuck anywhere in the browser, so that ends it."""
        if self._life and self.is_running:
            self._report = report = asyncio.get_running_loop().create_future()
            self._steps.put_nowait(step)
            try:
                await asyncio.wait([report, self._life], return_when=asyncio.FIRST_COMPLETED)
            finally:
                if not report.done() or report.result().fatal:
                    await self.close()
            if report.done():
                return report.result()
        fate, self._fate = self._fate, _NO_PAGE
        raise ToolError(f"{fate} Use open.")

    async def close(self) -> None:
        """Returns when its processes are gone."""
        if life := self._life:
            if not life.cancelling():
                life.cancel()
            await asyncio.wait([life])

    async def _live(self, program: str) -> None:
        launch = Launch(program, proxied=self._place.sandbox.tier in ("bubblewrap", "seatbelt"))
        try:
            async with running("rienda.batteries.browser.driver", ["playwright"], self._place, _NO_BUSES) as driver:
                send(driver, launch)
                forwarding = asyncio.create_task(self._forward(driver))
                try:
                    await self._listen(driver)
                finally:
                    forwarding.cancel()
        except (ToolError, RiendaError) as error:
            self._fate = f"{error}".rstrip(".") + ". It also ends when the sandbox restarts or the mode changes."

    async def _forward(self, driver: Piped) -> None:
        while True:
            send(driver, await self._steps.get())

    async def _listen(self, driver: Piped) -> None:
        while True:
            said = await receive(driver, _SAID, "The browser")
            if isinstance(said, Enquiry):
                send(driver, Ruling(said.number, self._place.verdict_on(Connect(said.host, said.port)) == "allow"))
            elif self._report and not self._report.done():
                self._report.set_result(said)
            elif said.fatal:
                self._fate = said.text
                return
