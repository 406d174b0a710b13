"""The host's end of one sandbox's browser: starting its driver, taking steps, and ending it."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

import msgspec

from rienda import Connect, RiendaError, ToolError
from rienda.batteries.browser.messages import Enquiry, Launch, Report, Ruling, Step
from rienda.batteries.browsing import receive, running, send

if TYPE_CHECKING:
    from rienda import CallContext, ExtensionAPI, Piped, Place

_SAID: msgspec.json.Decoder[Report | Enquiry] = msgspec.json.Decoder(Report | Enquiry)
# Or Chromium would knock at the desktop's message buses, and the person would be asked about their sockets.
_NO_BUSES = {"DBUS_SYSTEM_BUS_ADDRESS": "disabled:", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
_DRIVER = "rienda.batteries.browser.driver"
_NO_PAGE = "No page is open."


class Chromium:
    """Whoever uses it holds its `turn`."""

    def __init__(self, api: ExtensionAPI, place: Place) -> None:
        self._api, self._place = api, place
        self.turn = asyncio.Lock()
        self._steps: asyncio.Queue[Step] = asyncio.Queue()
        self._report: asyncio.Future[Report] | None = None
        self._life: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._shown = ""  # the last report that had refs
        self._fate = _NO_PAGE  # why it is not running

    @property
    def is_running(self) -> bool:
        return self._life is not None and not self._life.done()

    @property
    def _proxied(self) -> bool:
        return self._place.sandbox.tier in ("bubblewrap", "seatbelt")

    def element(self, ref: str) -> str:
        """Its role and name when it was last shown, such as `button "Send"`."""
        before, found, _ = self._shown.partition(f" [ref={ref}]")
        return before.rpartition("\n")[2].lstrip(" -'") if found else ""

    def start(self, program: str, call: CallContext) -> None:
        self._steps, self._fate = asyncio.Queue(), _NO_PAGE
        self._life = asyncio.create_task(self._live(program, call))

    async def take(self, step: Step) -> Report:
        """A step that is interrupted may be stuck anywhere in the browser, so that ends it."""
        if self._life and self.is_running:
            self._report = report = asyncio.Future[Report]()
            self._steps.put_nowait(step)
            try:
                either: list[asyncio.Future[Any]] = [report, self._life]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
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
            life.cancel()
            await asyncio.wait([life])

    async def _live(self, program: str, call: CallContext) -> None:
        launch = Launch(program, self._proxied, confined=self._place.sandbox.tier != "none")
        try:
            async with running(_DRIVER, ["playwright"], self._api, call, _NO_BUSES) as driver:
                send(driver, launch)
                self._beside(self._forward(driver))
                try:
                    await self._listen(driver)
                finally:
                    for task in self._tasks:
                        task.cancel()
        except (ToolError, RiendaError) as error:
            self._fate = f"{error}".rstrip(".") + ". It also ends when the sandbox restarts or the mode changes."

    def _beside(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _rule(self, enquiry: Enquiry, driver: Piped) -> None:
        """The proxy then finds the person's answer given, and does not ask again. Without one, only a `deny` counts."""
        connection = Connect(enquiry.host, enquiry.port)
        if not self._proxied and self._place.verdict_on(connection) != "deny":
            send(driver, Ruling(enquiry.number, allowed=True))
        elif enquiry.may_ask:
            refusal = await self._place.sandbox.supervisor.gate(connection)
            send(driver, Ruling(enquiry.number, refusal is None, refusal or ""))
        else:
            send(driver, Ruling(enquiry.number, self._place.verdict_on(connection) == "allow"))

    async def _forward(self, driver: Piped) -> None:
        while True:
            send(driver, await self._steps.get())

    async def _listen(self, driver: Piped) -> None:
        while True:
            said = await receive(driver, _SAID, "The browser")
            if isinstance(said, Enquiry):
                self._beside(self._rule(said, driver))
            elif self._report and not self._report.done():
                self._shown = said.text if "[ref=" in said.text else self._shown
                self._report.set_result(said)
            elif said.fatal:
                self._fate = said.text
                return
