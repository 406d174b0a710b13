"""The program behind `browser`. It runs in the sandbox, starts Chromium, and takes the host's steps one at a time."""

import asyncio
import contextlib
import ctypes
import itertools
import os
import re
import shutil
import signal
import sys
import tempfile
from typing import Any
from urllib.parse import urlsplit

import msgspec
from playwright.async_api import CDPSession, Error, Playwright, ProxySettings, async_playwright

from rienda.batteries.browser.messages import Enquiry, Launch, Report, Ruling, Step
from rienda.batteries.browser.relay import Relay, authority
from rienda.batteries.browser.tabs import Tabs
from rienda.environment.worker.processes import descendants

# Playwright adds those that turn off updates, sync, extensions and other background requests.
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-audio-output",
    "--disable-auto-reload",
    "--allow-insecure-localhost",
    # A snapshot would wait for a lazy frame. This replaces Playwright's flag, so it too says that there is a mouse.
    "--blink-settings=lazyLoadEnabled=false,"
    "primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
]
# What Chromium requests for itself, outside the pages' context, then leads nowhere.
_ONLY_BY_THE_RELAY = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, "
    "EXCLUDE localhost, EXCLUDE 127.0.0.1, EXCLUDE 0.0.0.0, EXCLUDE ::1",
]
_LONGEST_LINE = 16 << 20
_SET_CHILD_SUBREAPER = 36


class Driver:
    def __init__(self, downloads: str) -> None:
        self._downloads = downloads
        self._steps: asyncio.Queue[Step] = asyncio.Queue()
        self._rulings: dict[int, asyncio.Future[Ruling]] = {}
        self._numbers = itertools.count()

    async def run(self) -> None:
        """Returns when the host closes the input, whatever the browser is doing then."""
        lines = asyncio.StreamReader(_LONGEST_LINE)
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
        async for line in lines:
            match msgspec.json.decode(line, type=Launch | Step | Ruling):
                case Launch() as launch:
                    self._working = asyncio.create_task(self._work(launch))
                case Step() as step:
                    self._steps.put_nowait(step)
                case Ruling() as ruling:
                    self._rulings.pop(ruling.number).set_result(ruling)

    async def _work(self, launch: Launch) -> None:
        failure = "The browser did not start"
        try:
            tabs = await self._launch(await async_playwright().start(), launch)
            failure = "The browser failed, and was closed"
            while True:
                _say(await tabs.take(await self._steps.get()))
        except Exception as error:
            _say(Report(f"{failure}: {_cause(error)}", error=True, fatal=True))

    async def _launch(self, playwright: Playwright, launch: Launch) -> Tabs:
        relay = Relay(proxy := os.environ.get("https_proxy", ""), self._enquire)
        flags, route = _FLAGS, None
        if launch.proxied:
            login, server = urlsplit(proxy), f"http://127.0.0.1:{await relay.listen()}"
            route = ProxySettings(server=server, bypass="localhost,*.localhost,127.0.0.1,0.0.0.0,[::1]")
            route |= {"username": login.username, "password": login.password} if login.username else {}
            flags = [*_FLAGS, *_ONLY_BY_THE_RELAY]
        env: dict[str, str | float | bool] = {**os.environ, "TMPDIR": "."}  # the path of its socket must be short
        own_sandbox = not launch.confined and os.geteuid() != 0  # it starts neither inside ours nor as root
        browser = await playwright.chromium.launch(
            executable_path=launch.program, args=flags, env=env, timeout=0, chromium_sandbox=own_sandbox
        )
        browser.on("disconnected", lambda _: _say(Report("The browser crashed.", error=True, fatal=True)))
        if not launch.proxied:
            await _screen_requests(await browser.new_browser_cdp_session(), relay)
        return Tabs(await browser.new_context(proxy=route), relay, self._downloads)

    async def _enquire(self, host: str, port: int, may_ask: bool) -> Ruling:
        self._rulings[number := next(self._numbers)] = ruling = asyncio.Future[Ruling]()
        _say(Enquiry(number, host, port, may_ask))
        return await ruling


async def _screen_requests(session: CDPSession, relay: Relay) -> None:
    """With no proxy in the way, Chromium holds each request and each redirect for a ruling. It holds no WebSocket."""

    async def paused(event: dict[str, Any]) -> None:
        request = {"requestId": event["requestId"]}
        with contextlib.suppress(Error):  # it was given up meanwhile
            if (place := authority(event["request"]["url"])) and await relay.may_pass(place):
                await session.send("Fetch.continueRequest", request)
            else:
                await session.send("Fetch.failRequest", request | {"errorReason": "AccessDenied"})

    session.on("Fetch.requestPaused", paused)
    await session.send("Fetch.enable", {"patterns": [{"urlPattern": "http*"}]})


def _say(message: Report | Enquiry) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
    sys.stdout.buffer.flush()


def _cause(error: Exception) -> str:
    """Of a failed start, Chromium's own last words say more than Playwright's."""
    text = error.message if isinstance(error, Error) else repr(error)
    said = dict.fromkeys(re.findall(r"\[pid=\d+\]\[err\] (.+)", text))
    ended = re.findall(r"<process did exit: (.*)>", text)
    fatal = [line for line in said if ":FATAL:" in line]
    return "\n".join([*(fatal or list(said))[-5:], *ended[-1:]]) or text.partition("\n")[0]


def _end_descendants() -> None:
    """Returns when they are gone."""
    while family := descendants(os.getpid()):
        for process in family:
            with contextlib.suppress(OSError):
                os.kill(process, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


async def _main() -> None:
    """The profile is thrown away, so nothing is gained by letting Chromium take its time to close."""
    if sys.platform == "linux":  # Chromium's crash handler leaves its parent, and is to stay among our descendants
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    temporary = tempfile.gettempdir()
    profile = tempfile.mkdtemp(prefix="browser-")
    os.chdir(profile)
    os.environ |= {"TMPDIR": profile, "XDG_CONFIG_HOME": profile, "XDG_DATA_HOME": profile}
    try:
        await Driver(f"{temporary}/downloads").run()
    finally:
        _end_descendants()
        shutil.rmtree(profile, ignore_errors=True)
        os._exit(0)


if __name__ == "__main__":
    asyncio.run(_main())
