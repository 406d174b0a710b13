"""A real Chromium, started once in a test process.

Playwright lives in an event loop on a thread of its own, since every test has a new loop. So a test hands over a
coroutine function, and the test's own loop stays free to serve the pages:

    async def scenario(browser):
        page = await browser.open(site.url, dark=True)
        await page.get_by_role("button", name="Send").click()
        assert browser.problems == []

    await browse(scenario)  # in a test that is not async: asyncio.run(browse(scenario))
"""

import asyncio
import atexit
import functools
import os
import shutil
import tempfile
import threading

import pytest

from rienda.environment.worker.processes import descendants

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
PATIENCE_MS = 60_000
_drivers = set()


class Browser:
    """One scenario's pages. Names that end in .test lead to 127.0.0.1, and other names lead nowhere.

    `problems` holds the pages' uncaught errors and breaches of their policy; `requested`, all that they asked for.
    """

    def __init__(self, chromium):
        self._chromium, self._contexts = chromium, []
        self.problems, self.requested = [], []

    async def open(self, url, *, width=390, height=844, dark=False, **options):
        """A page that shares nothing with the others. Unless it is made wider, it is a phone's."""
        phone = width < 600
        context = await self._chromium.new_context(
            viewport={"width": width, "height": height},
            color_scheme="dark" if dark else "light",
            **{"is_mobile": phone, "has_touch": phone, **options},
        )
        self._contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        page = await context.new_page()
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.problems.append(line.text))
        page.on("request", lambda request: self.requested.append(request.url))
        await page.goto(url)
        return page

    async def close(self):
        for context in self._contexts:
            await context.close()


async def browse(scenario):
    """Gives what `await scenario(browser)` gives. Skips the test if there is no Chromium."""
    loop, chromium = _started()

    async def play():
        browser = Browser(chromium)
        try:
            return await scenario(browser)
        finally:
            await browser.close()

    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(play(), loop))


def shared_processes():
    """Those of this Chromium, which belong to no one test."""
    return {pid for driver in _drivers for pid in (driver, *descendants(driver))}


@functools.cache
def _started():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    from playwright.async_api import async_playwright, expect

    loop, scratch = asyncio.new_event_loop(), tempfile.mkdtemp(prefix="browser-", dir="/tmp")
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def call(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    with pytest.MonkeyPatch.context() as patch:  # the browser outlives the first test's folders
        patch.setenv("HOME", scratch)
        patch.setenv("TMPDIR", scratch)
        before = set(descendants(os.getpid()))
        playwright = call(async_playwright().start())
        _drivers.update(set(descendants(os.getpid())) - before)
    chromium = call(playwright.chromium.launch(executable_path=program, args=FLAGS))
    expect.set_options(timeout=PATIENCE_MS)

    @atexit.register
    def stop():
        call(chromium.close())
        call(playwright.stop())
        shutil.rmtree(scratch, ignore_errors=True)

    return loop, chromium
