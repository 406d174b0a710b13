"""The actions, on the newest tab that is open."""

import asyncio
import contextlib
import re
from typing import Any

from playwright.async_api import BrowserContext, CDPSession, Error, Locator, Page
from playwright.async_api import TimeoutError as TimedOut

from rienda.batteries.browser.activity import Activity
from rienda.batteries.browser.messages import Report, Step
from rienda.batteries.browser.relay import Relay, authority

_FRAME_MS, _ACTION_MS, _WAIT_MS = 2_000, 5_000, 15_000
_MOST_CHARACTERS = 4 << 20


class Mistake(Exception):
    """Its text is for the model."""


class Tabs:
    def __init__(self, context: BrowserContext, relay: Relay, downloads: str) -> None:
        self._context, self._relay = context, relay
        self._activity = Activity(context, relay, downloads)
        self._marks: dict[Page, str] = {}  # what each tab's refs start with, since Playwright's would be alike
        self._watched: dict[Page, asyncio.Task[None]] = {}
        self._crashed: set[Page] = set()
        context.set_default_timeout(0)  # the host keeps the time, and stops its clock while the person decides
        context.on("page", self._adopt)

    async def take(self, step: Step) -> Report:
        self._activity.begin_step()
        self._activity.accepting = step.text if step.accept else None
        self._relay.attended = step.action not in ("snapshot", "console", "screenshot", "wait")
        if step.action == "open":
            self._relay.wanted.clear()
        self._relay.wanted |= {authority(host) for host in step.hosts}
        try:
            report = await self._carry_out(step)
        except Mistake as mistake:
            report = Report(str(mistake), error=True)
        except Error as error:
            await self._context.cookies()  # raises in turn if the whole browser is gone
            crashed = self._crashed.intersection(self._context.pages) or "crashed" in error.message.partition("\n")[0]
            report = Report("The page crashed. Use open." if crashed else _explained(error), error=True)
        self._relay.attended, self._activity.accepting = False, None
        report.text = "\n".join([*self._activity.drain_notes(), report.text]).encode(errors="replace").decode()
        return report

    @property
    def _page(self) -> Page:
        if not self._context.pages:
            raise Mistake("No page is open. Use open.")
        return self._context.pages[-1]

    async def _carry_out(self, step: Step) -> Report:
        match step.action:
            case "console":
                return Report("\n".join(self._activity.drain_console()) or "Nothing new.")
            case "screenshot":
                if step.ref:
                    image = await (await self._element(step.ref)).screenshot(timeout=_WAIT_MS)
                else:
                    image = await self._page.screenshot()
                return Report(f"Page: {self._page.url}", screenshot=image)
            case "wait":
                await self._wait_for(step.text)
            case "snapshot":
                pass
            case _:
                await self._act(step)
                await self._activity.settled()
        return Report(await self._snapshot(), error=self._page.url.startswith("chrome-error:"))

    async def _act(self, step: Step) -> None:
        if step.action == "open":
            return await self._open(step.url)
        if step.action == "back":
            return await self._back()
        if not step.ref:
            return await self._page.keyboard.press(step.text)
        element = await self._element(step.ref)
        match step.action:
            case "click":
                await element.click(timeout=_ACTION_MS, no_wait_after=True)
            case "type":
                await _type(element, step.text)
            case "select":
                await _select(element, step.text)
            case "press":
                await element.press(step.text, timeout=_ACTION_MS, no_wait_after=True)
            case "upload":
                async with self._page.expect_file_chooser(timeout=_WAIT_MS) as chooser:
                    await element.click(timeout=_ACTION_MS)
                try:
                    await (await chooser.value).set_files(step.path)
                except OSError as error:
                    raise Mistake(f"The browser cannot read {step.path}: {error.strerror}.") from None
        return None

    async def _open(self, url: str) -> None:
        """In the first tab, which keeps the site's session storage, unless that has crashed."""
        for page in self._context.pages:
            if page in self._crashed or page is not self._context.pages[0]:
                await page.close()
        page = self._context.pages[0] if self._context.pages else await self._context.new_page()
        await self._watched[page]
        moved = asyncio.Event()
        page.once("framenavigated", lambda _: moved.set())
        try:
            await page.goto(url, wait_until="commit")
        except Error as error:
            if "Download is starting" in error.message:
                return
            if not (cause := re.search(r"net::ERR_(?!ABORTED)(\w+)", error.message)):
                raise
            await moved.wait()  # to Chromium's error page, which would otherwise interrupt the next step
            if authority(url) in self._relay.refusals:  # a note says why
                raise Mistake(f"{url} did not open.") from None
            raise Mistake(f"{url} did not open: {cause[1].replace('_', ' ').capitalize()}.") from None

    async def _back(self) -> None:
        page = self._page
        if await page.opener() and await page.evaluate("history.length") == 1:
            await page.close()
        else:
            await page.go_back(wait_until="commit")

    async def _wait_for(self, text: str) -> None:
        """In any frame, since the snapshot shows them all."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_MS / 1000):
                while True:
                    for frame in self._page.frames:
                        with contextlib.suppress(Error):  # it has gone meanwhile
                            if frame.url and await frame.get_by_text(text).filter(visible=True).count():
                                return
                    await asyncio.sleep(0.05)
        raise Mistake(f"{text!r} did not show in {_WAIT_MS // 1000} s.\n{await self._snapshot()}")

    async def _element(self, ref: str) -> Locator:
        if found := re.fullmatch(rf"{self._marks[self._page]}((?:f\d+)?e\d+)", ref):
            with contextlib.suppress(Error):  # its frame is gone
                if await (element := self._page.locator(f"aria-ref={found[1]}")).count():
                    return element
        raise Mistake(f"{ref!r} is not a ref on the page as it is now. Use one of these.\n{await self._snapshot()}")

    async def _snapshot(self) -> str:
        page = self._page
        tree = (await self._tree(page)).replace(" [ref=", f" [ref={self._marks[page]}")
        if len(tree) > _MOST_CHARACTERS:
            tree = f"{tree[:_MOST_CHARACTERS]}\n[The rest is left out: the snapshot is over 4 MB.]"
        tab = " (in a new tab; back leaves it)" if len(self._context.pages) > 1 else ""
        return f"Page: {page.url[:2000]}{tab}\nTitle: {(await page.title())[:500]}\n{tree or '[The page is empty.]'}"

    async def _tree(self, page: Page) -> str:
        """Playwright leaves out a frame that never arrives only when its time is up. A script can hold up the body."""
        lacks_a_frame = not all(frame.url for frame in page.frames)
        for patience in (_FRAME_MS, _WAIT_MS) if lacks_a_frame else (_WAIT_MS,):
            with contextlib.suppress(TimedOut):
                return await page.aria_snapshot(mode="ai", timeout=patience)
        self._activity.note(f"Loading was stopped after {_WAIT_MS // 1000} s, so parts of the page may be missing.")
        has_body = await page.evaluate("window.stop(), Boolean(document.body)")
        return await page.aria_snapshot(mode="ai") if has_body else ""

    def _adopt(self, page: Page) -> None:
        self._marks[page] = f"t{len(self._marks)}" if self._marks else ""
        self._watched[page] = asyncio.create_task(self._want_destinations(page))
        page.on("crash", self._crashed.add)

    async def _want_destinations(self, page: Page) -> None:
        """Holds each hop of the tab's navigations until the relay knows of it. Playwright's routes miss redirects."""
        session: CDPSession = await self._context.new_cdp_session(page)
        top = (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]

        async def paused(event: dict[str, Any]) -> None:
            if event["frameId"] == top:
                self._relay.wanted.add(authority(event["request"]["url"]))
            with contextlib.suppress(Error):  # the navigation was given up meanwhile
                await session.send("Fetch.continueRequest", {"requestId": event["requestId"]})

        session.on("Fetch.requestPaused", paused)
        await session.send("Fetch.enable", {"patterns": [{"resourceType": "Document"}]})


async def _type(element: Locator, text: str) -> None:
    """A field for a date drops in silence what has another form than its own."""
    is_for_dates = await element.evaluate("field => /^(date|time|month|week)/.test(field.type)", timeout=_ACTION_MS)
    await element.fill(text, timeout=_ACTION_MS)
    if is_for_dates and text and not await element.input_value(timeout=_ACTION_MS):
        raise Mistake(f"The field did not take {text!r}. Write 2030-12-31, 23:59, 2030-12-31T23:59 or the like.")


async def _select(element: Locator, text: str) -> None:
    """A label comes before another option's value, since a snapshot shows only labels."""
    is_label = await element.get_by_role("option", name=text, exact=True).count()
    await element.select_option(None if is_label else text, label=text if is_label else None, timeout=_ACTION_MS)


def _explained(error: Error) -> str:
    """Playwright's first line, and from its log the last thing that stood in the way."""
    first, _, log = error.message.partition("\n")
    obstacles = re.findall(r"- (.*(?:intercepts pointer|is not |did not find|outside of the viewport).*)", log)
    return " ".join([re.sub(r"^\w+\.\w+: (Error: )?", "", first), *obstacles[-1:]])
