"""The program behind `browser`. It runs in the sandbox, starts Chromium, and takes the host's steps one at a time."""

import asyncio
import contextlib
import itertools
import os
import re
import shutil
import signal
import sys
import tempfile
from urllib.parse import urlsplit

import msgspec
from playwright.async_api import Error, Playwright, ProxySettings, async_playwright

from rienda.batteries.browser.messages import Enquiry, Launch, Report, Ruling, Step
from rienda.batteries.browser.relay import Relay
from rienda.batteries.browser.tabs import Tabs
from rienda.environment.worker.processes import descendants

# Playwright adds those that turn off updates, sync, extensions and other background requests.
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-audio-output", "--allow-insecure-localhost"]
# What Chromium requests for itself, outside the pages' context, then leads nowhere.
_ONLY_BY_THE_RELAY = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, "
    "EXCLUDE localhost, EXCLUDE 127.0.0.1, EXCLUDE 0.0.0.0, EXCLUDE ::1",
]
_LONGEST_LINE = 16 << 20


class Driver:
    def __init__(self, downloads: str) -> None:
        self._downloads = downloads
        self._steps: asyncio.Queue[Step] = asyncio.Queue()
        self._rulings: dict[int, asyncio.Future[bool]] = {}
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
                case Ruling(number, allowed):
                    self._rulings.pop(number).set_result(allowed)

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
        relay = Relay(proxy := os.environ.get("https_proxy", ""), self._is_allowed)  # noqa: SIM112
        flags, route = _FLAGS, None
        if launch.proxied:
            login, server = urlsplit(proxy), f"http://127.0.0.1:{await relay.listen()}"
            route = ProxySettings(server=server, bypass="localhost,*.localhost,127.0.0.1,0.0.0.0,[::1]")
            route |= {"username": login.username, "password": login.password} if login.username else {}
            flags = [*_FLAGS, *_ONLY_BY_THE_RELAY]
        browser = await playwright.chromium.launch(executable_path=launch.program, args=flags, timeout=0)
        browser.on("disconnected", lambda _: _say(Report("The browser crashed. Use open.", error=True, fatal=True)))
        return Tabs(await browser.new_context(proxy=route), relay, self._downloads)

    async def _is_allowed(self, host: str, port: int) -> bool:
        self._rulings[number := next(self._numbers)] = ruling = asyncio.get_running_loop().create_future()
        _say(Enquiry(number, host, port))
        return await ruling


def _say(message: Report | Enquiry) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
    sys.stdout.buffer.flush()


def _cause(error: Exception) -> str:
    """Of a failed start, Chromium's own last words say more than Playwright's."""
    text = error.message if isinstance(error, Error) else repr(error)
    said = dict.fromkeys(re.findall(r"\[pid=\d+\]\[err\] (.+)", text))
    ended = re.findall(r"<process did exit: (.*)>", text)
    return "\n".join([*list(said)[-5:], *ended[-1:]]) or text.partition("\n")[0]


async def _main() -> None:
    """The profile is thrown away, so nothing is gained by letting Chromium take its time to close."""
    temporary = tempfile.gettempdir()
    profile = tempfile.mkdtemp(prefix="browser-")
    os.environ |= {"TMPDIR": profile, "XDG_CONFIG_HOME": profile, "XDG_CACHE_HOME": profile}
    try:
        await Driver(f"{temporary}/downloads").run()
    finally:
        for process in descendants(os.getpid()):
            with contextlib.suppress(OSError):
                os.kill(process, signal.SIGKILL)
        shutil.rmtree(profile, ignore_errors=True)
        os._exit(0)


if __name__ == "__main__":
    asyncio.run(_main())
