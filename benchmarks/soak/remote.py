"""`rienda serve`, with a driver who approves, steers and repeats commands, and watchers of whom some stall."""

import asyncio
import contextlib
import json
import re
import socket

import aiohttp
from actor import Actor, Gone
from audit import entries_of
from world import MARK, repository, until

_STEPS = ["bash", "write", "ask", "ask", "task"]
_STALLS = [0] * 6 + [30, 90, float("inf")]  # for each watcher, the most seconds that it stops reading
_BLOCK = re.compile(r'<div class="(person|prose|call (?:done|failed))"')


class Page:
    """Folds the stream as the browser's script does. It drops its connection at random, and comes back."""

    def __init__(self, served, role, name, stall=0):
        self._served, self._role, self.name, self.stall = served, role, name, stall
        self._chance, self._cursor = served.world.chance(f"{served.name} {name}"), ""
        self.blocks, self.state, self.link = {}, {}, None

    def shown(self):
        """Of a `task` call only the name: watchers get no more of one whose subagent was killed."""
        blocks = [block["html"] for block in sorted(self.blocks.values(), key=lambda block: block["place"])]
        found = [(_BLOCK.match(html), re.search(rf"(?<=<b>)task|{MARK.pattern}", html)) for html in blocks]
        return [(kind[1].split()[0], mark[0]) for kind, mark in found if kind and mark]

    async def follow(self):
        world = self._served.world
        while True:
            with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                async with asyncio.timeout(None if self.stall else self._chance.uniform(1, 20)):
                    await self._read(self._served.links[self._role])
            world.counts["pages' reconnections"] += world.is_on
            await asyncio.sleep(self._chance.uniform(0.2, 1))

    async def _read(self, link):
        world, pending = self._served.world, b""
        async with self._served.request("GET", link, f"events?after={self._cursor}") as response:
            while data := await response.content.readany():
                *events, pending = (pending + data).split(b"\n\n")
                for event in events:
                    if found := re.fullmatch(rb"id: (.*)\ndata: (.*)", event):
                        self._cursor, self.link = found[1].decode(), link
                        self._apply(json.loads(found[2]))
                if self.stall and world.is_on and self._chance.random() < 0.05:
                    world.counts["faults: stalls of a watcher"] += 1
                    await world.pause(self.stall * self._chance.uniform(0.2, 1))

    def _apply(self, update):
        if update["anew"]:
            self.blocks = {}
        for change in update["changes"]:
            if "state" in change:
                self.state = change["state"]
            elif "more" in change:
                self.blocks[change["key"]]["html"] += change["more"]
            elif not change["html"]:
                self.blocks.pop(change["key"], None)
            elif not (self._loses(change) and self._served.world.plants("a lost update")):
                self.blocks[change["key"]] = change

    def _loses(self, change):
        return self._served.is_steady and self._role == "watch" and change["html"].startswith('<div class="person"')


class Served(Actor):
    def __init__(self, world, name):
        super().__init__(world, name, world.disk / name)
        repository(self.folder, {"README": "A project.\n"})
        self.links, self._pages, self._answered = {}, [], set()
        self._driver = Page(self, "control", "the driver")

    async def act(self):
        connector = aiohttp.TCPConnector(socket_factory=_small_socket, force_close=True)
        timeout, self._following = aiohttp.ClientTimeout(), []
        async with aiohttp.ClientSession(connector=connector, timeout=timeout, read_bufsize=1024) as self._client:
            try:
                await super().act()
            finally:
                for task in self._following:
                    task.cancel()

    def request(self, method, link, path, **arguments):
        address, _, token = link.partition("#")
        headers = {"Authorization": f"Bearer {token}"}
        return self._client.request(method, f"{address}api/{path}", headers=headers, **arguments)

    def has_to_hold(self):
        return journal.stat().st_size if (journal := self._journal()) else 0

    def _journal(self):
        return next(self.world.home.glob(f"rienda/projects/{self.name}-*/sessions/*.jsonl"), None)

    async def start(self):
        self.process, links = await self.rienda("serve", *["-c"] * bool(self._journal())), []
        while len(links) < 2:
            if not (line := await self.process.stdout.readline()):
                raise Gone
            links += re.findall(r"http://\S+", line.decode())
        self.links = dict(zip(("control", "watch"), links, strict=True))
        if not self._pages:
            watchers = [Page(self, "watch", f"watcher {at}", stall) for at, stall in enumerate(_STALLS)]
            self._pages = [self._driver, *watchers]
            self._following = [asyncio.create_task(page.follow()) for page in self._pages]

    async def round(self):
        chance = self.chance
        await self._run(" ".join(chance.choices(_STEPS, k=chance.randint(1, 4))), chance.randint(0, 2))
        if chance.random() < 0.3:
            async with self.world.room:
                await self._run("", 0)  # its entries take along those that waited for room
                await self._compare([page for page in self._pages if not page.stall])
        await self.world.pause(chance.uniform(0.5, 3))

    async def finish(self):
        await self._run("ask bash", 1)
        await self._compare(self._pages)

    async def _run(self, steps, steerings):
        world, driver, marks = self.world, self._driver, [self.world.mark() for _ in range(1 + steerings)]
        room_since = world.room_since
        await self._send("steer", message=f"{marks[0]} Steps: {steps}")
        for mark in marks[1:]:
            await asyncio.sleep(self.chance.uniform(0, 1))
            await self._send(self.chance.choice(["steer", "follow_up"]), message=f"{mark} Mind this too.")
            world.counts["steerings and follow-ups"] += 1

        def open_requests():
            blocks = driver.blocks.values() if driver.link == self.links["control"] else ()
            return [block for block in blocks if "request" in block and block["request"] not in self._answered]

        def unsent():
            return re.findall(r"Not sent: (mark\d+)", "".join(block["html"] for block in driver.blocks.values()))

        def is_over():
            if driver.state.get("busy", True):
                return False
            return {*marks} <= {mark for _, mark in driver.shown()[-100:]} | {*unsent()}

        while not is_over():
            await until(lambda: self.require_alive() and (open_requests() or is_over()), f"the end of {marks}")
            for block in open_requests():
                await self._answer(block)
        if room_since == world.room_since < float("inf"):
            world.accepted |= {*marks} - {*unsent()}

    async def _answer(self, block):
        allowed = self.chance.random() < 0.7
        self._answered.add(block["request"])
        if not allowed:
            self.world.forbidden.add(MARK.search(block["html"])[0])
        await self._send("approve", request=block["request"], allowed=allowed)
        self.world.counts["approvals given" if allowed else "approvals denied"] += 1

    async def _send(self, kind, **fields):
        """As a page that may not have heard the response, and so sends the command again."""
        command, copies = {"type": kind, "id": self.world.mark(), **fields}, self.chance.choice([1, 1, 2, 3])

        async def post():
            async with self.request("POST", self.links["control"], "commands", json=command) as response:
                if response.status != 200:
                    self.world.fault("progress", f"{self.name} refused {command}: {await response.text()}")

        self.world.counts["commands sent again"] += copies - 1
        if any(await asyncio.gather(*(post() for _ in range(copies)), return_exceptions=True)):
            await until(lambda: not self.require_alive(), "the end of a server that does not answer", 10)

    async def _compare(self, pages):
        def differing():
            recorded = list(_to_show(entries_of(self._journal())))
            return [(page, {*page.shown()} ^ {*recorded}) for page in pages if page.shown() != recorded]

        for _ in range(30):
            await asyncio.sleep(0.7)
            if not (self.require_alive() and differing()):
                break
        for page, difference in differing():
            self.world.fault("watchers", f"{page.name} of {self.name} differs in {sorted(difference) or 'order'}")
            self._pages.remove(page)
        self.world.counts["pages compared with their journal"] += len(pages)


def _to_show(entries):
    for entry in entries:
        if entry["type"] == "user" and entry.get("source", "person") == "person":
            yield "person", MARK.search(entry["text"])[0]
        elif entry["type"] == "assistant" and (mark := MARK.search(json.dumps(entry["parts"]))):
            yield "prose", mark[0]
        elif entry["type"] == "tool_result" and not entry.get("within"):
            yield "call", "task" if entry["name"] == "task" else entry["call_id"]


def _small_socket(address):
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    return made
