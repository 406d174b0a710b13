"""A session on the web, from its start to its end, and what its owner can say about the links."""

import asyncio
import contextlib
import io
from typing import Any, Self

import segno

from rienda.core.errors import UsageError
from rienda.core.text import plural
from rienda.views.driver import Driver
from rienda.views.remote.board import Role
from rienda.views.remote.feed import Feed
from rienda.views.remote.links import ROLES, Links
from rienda.views.remote.routes import Routes
from rienda.web.server import serving

_RIGHTS = {
    "control": "whoever has it can do all that you can approve",
    "watch": "it sees the session, and can send nothing",
}
_WHITE_ON_BLACK = "\x1b[97;40m{}\x1b[0m"  # a code must keep its colours, whatever the terminal's are


class Share:
    """Use it with `async with`, while the driver's agent is open. `address` is the keywords of `serving`."""

    def __init__(self, driver: Driver, **address: Any) -> None:
        self.links = Links()
        self._driver, self._address, self._closing = driver, address, contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            self.feed = Feed(self._driver, self.links)
            stack.callback(self.feed.close)
            self.feed.follow(self._driver.work.agent)
            app = Routes(self._driver, self.links, self.feed).app
            self.site = await stack.enter_async_context(serving(app, **self._address))
            stack.push_async_callback(self._say_goodbye)
            self._closing = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    def url(self, role: Role) -> str:
        return f"{self.site.url}/#{self.links.current[role].token}"

    def revoke(self, role: Role) -> None:
        """Replaces the link, and cuts off whoever is connected with the old one."""
        self.links.replace(role)
        self.feed.conversation.censor.learn(self.links.secrets)
        self.feed.wake()

    def obey(self, words: list[str], *, colour: bool) -> list[str]:
        """Carries out `[revoke] [control|watch]`, and gives the lines to show: the links, and the first one's code."""
        revoking = words[:1] == ["revoke"]
        named = [role for role in ROLES if words[revoking:] in ([], [role])]
        if not named:
            raise UsageError(f"{' '.join(words)!r} is not one of: control, watch, revoke [control|watch], off")
        for role in named * revoking:
            self.revoke(role)
        lines = [f"Revoked: {' and '.join(named)}. Here is what takes its place.", ""] * revoking
        lines += _code(self.url(named[0]), colour)
        for role in named:
            streams = self.links.current[role].streams
            connected = f" ({plural(streams, 'page')} open)" * bool(streams)
            scanned = " (the code above)" * (role == named[0])
            lines += ["", f"{role.capitalize()} link{scanned}: {_RIGHTS[role]}{connected}", self.url(role)]
        return lines

    async def _say_goodbye(self) -> None:
        """The pages get the last events and the reason, unless they are too slow for that."""
        moment = 0.01 + 0.001 * self.links.streams
        self.feed.update()
        await asyncio.sleep(moment)
        self.links.end()
        self.feed.wake()
        await asyncio.sleep(moment)


def _code(url: str, colour: bool) -> list[str]:
    segno.make_qr(url, error="L").terminal(drawn := io.StringIO(), border=2, compact=True)
    return [_WHITE_ON_BLACK.format(row) if colour else row for row in drawn.getvalue().splitlines()]
