"""A session shared on the web, and a client that sees what the page would show.

async with shared(partial(Agent, model, workspace=folder)) as session:  # or: async with Visitor.at(link) as driver
    async with session.visit("control") as driver:
        await driver.send("prompt", message="Fix it.")
        await driver.send("approve", request=await driver.request(), allowed=True)
        await driver.see("The last answer.")
        await driver.idle()
"""

import asyncio
import contextlib
import json
import time
from html import unescape
from types import SimpleNamespace
from urllib.parse import urlsplit

from rienda.core.messages import Text
from rienda.models.prices import Price, Tariff
from support.web import ask, connect


@contextlib.asynccontextmanager
async def shared(make_agent, **address):
    """`make_agent` takes the keywords `approver` and `questioner`."""
    from rienda.views.desk import Desk
    from rienda.views.driver import Driver, open_agent
    from rienda.views.remote.share import Share
    from rienda.views.work import Work

    desk = Desk()
    agent = await open_agent(make_agent, desk, plan=False)
    work = Work(lambda: agent)
    async with agent, Share(Driver(work, desk), **address) as share:

        def visit(role):
            return Visitor.at(share.url(role), share.site.port)

        try:
            yield SimpleNamespace(agent=agent, desk=desk, work=work, share=share, visit=visit)
        finally:
            await work.close()


class Visitor:
    """`changes` is all that the stream has brought, over every connection."""

    def __init__(self, link, port=None):
        self.port = port or urlsplit(link).port
        self.headers = {"Authorization": f"Bearer {urlsplit(link).fragment}"}
        self.cursor, self.blocks, self.state, self.changes, self.ended = "", {}, {}, [], None

    @classmethod
    def at(cls, link, port=None):
        return cls(link, port).connected()

    @contextlib.asynccontextmanager
    async def connected(self):
        """Goes on from where an earlier connection stopped."""
        async with connect(self.port, f"/api/events?after={self.cursor}", self.headers) as self.stream:
            assert self.stream.status == 200
            await self.until(lambda: self.state)
            yield self

    @property
    def html(self):
        return "\n".join(block["html"] for block in sorted(self.blocks.values(), key=lambda block: block["place"]))

    async def get(self, path):
        return await ask(self.port, path, headers=self.headers)

    async def send(self, kind, **fields):
        """Gives the HTTP reply."""
        return await ask(self.port, "/api/commands", json.dumps({"type": kind, **fields}), self.headers)

    async def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            event = None
            with contextlib.suppress(TimeoutError):
                event = await asyncio.wait_for(self.stream.next(), deadline - time.monotonic())
            assert event, f"it never happened. The page:\n{self.html}"
            self.apply(*event)
        return value

    async def see(self, text):
        await self.until(lambda: text in unescape(self.html))

    async def request(self, *, besides=None):
        """The id of the approval or question that is open."""
        return await self.until(
            lambda: next(
                (id for block in self.blocks.values() if (id := block.get("request", besides)) != besides), None
            )
        )

    async def idle(self):
        await self.until(lambda: not self.state["busy"])

    def apply(self, cursor, update):
        self.cursor, self.ended = cursor or self.cursor, update.get("ended")
        if update.get("anew"):
            self.blocks.clear()
        for change in update.get("changes", ()):
            self.changes.append(change)
            if "state" in change:
                self.state = change["state"]
            elif "more" in change:
                self.blocks[change["key"]]["html"] += change["more"]
            elif change["html"]:
                self.blocks[change["key"]] = dict(change)
            else:
                self.blocks.pop(change["key"], None)


class Fed:
    """A model that says what the test hands it, a delta at a time. None ends a reply, and an error fails it."""

    name, context, tariff = "fed", 200_000, Tariff.flat(Price(input=3.0, output=15.0))

    def __init__(self):
        self._pieces = asyncio.Queue()

    def say(self, *pieces):
        for piece in pieces:
            self._pieces.put_nowait(piece)

    async def said(self):
        await self._pieces.join()

    async def respond(self, request, draft):
        draft.on_sent()
        text, others = "", []
        while True:
            piece = await self._pieces.get()
            self._pieces.task_done()
            if isinstance(piece, Exception):
                raise piece
            if piece is None:
                break
            if isinstance(piece, str):
                draft.on_text(piece)
                text += piece
            else:
                others.append(piece)
        draft.parts, draft.stop, draft.received = (*[Text(text)] * bool(text), *others), "done", len(text)

    async def close(self):
        pass
