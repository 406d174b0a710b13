"""What a crowd of watchers adds to a paced run, and how long a long session takes to open in a browser.

Usage: watchers.py [WATCHERS [TURNS]]. The second part needs Playwright, and `chromium` on PATH.
"""

import asyncio
import multiprocessing
import socket
import sys
import time
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from shared import medians, scratch
from support.browser import browse
from support.remote import shared

from rienda import Agent
from rienda.testing import Reply, ScriptedModel, call

ROUNDS = 3
FLOOD = 16 << 20  # more than the buffers of a socket's two ends take
PACED_TURNS, WORDS, WORD_SECONDS = 10, 50, 0.01
PROSE = "I will read **the next part** of `cart.py`, because:\n\n- the total is wrong\n- the coupon counts twice\n\n"
LAST = "That was the last turn."


class Paced(ScriptedModel):
    """Streams 100 words a second. Each wait begins when the one before has ended, so every delay adds up."""

    async def respond(self, request, draft):
        for _ in range(WORDS):
            await asyncio.sleep(WORD_SECONDS)
            draft.on_text("word ")
        await super().respond(request, draft)


def steps(turns):
    return [*(Reply(f"{PROSE}Part {n}.", [call("read", path="cart.py", offset=n + 1)]) for n in range(turns - 1)), LAST]


def request_for(link):
    token = urlsplit(link).fragment
    return f"GET /api/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\r\n".encode()


async def stall(share):
    """Connects a watcher that does not read, and fills its socket with a block that is then withdrawn."""
    board, watcher = share.feed.conversation.board, socket.create_connection(("127.0.0.1", share.site.port))
    watcher.sendall(request_for(share.url("watch")))
    while not share.links.streams:
        await asyncio.sleep(0.01)
    for _ in range(FLOOD >> 16):
        board.extend("flood", "#" * (1 << 16))
        share.feed.wake()
        await asyncio.sleep(0.001)
    board.remove("flood")
    return watcher


def wake_up(watcher):
    """The watcher gets the end of the run. It was stalled until now if it got neither the whole flood nor any delta."""
    received = bytearray()
    with watcher:
        while LAST.encode() not in received[-(1 << 17) :]:
            received += watcher.recv(1 << 16)
    assert received.count(b"#") < FLOOD
    assert b'"more":"word' not in received


def watch(link, count, pipe):
    """In a process of its own. Sends back how many saw the end."""
    address = urlsplit(link)

    async def one():
        reader, writer = await asyncio.open_connection(address.hostname, address.port, limit=1 << 24)
        writer.write(request_for(link))
        await reader.readuntil(LAST[:-5].encode())
        return writer

    async def crowd():
        pipe.send(len(await asyncio.gather(*(one() for _ in range(count)))))

    asyncio.run(crowd())


async def timed_run(agent):
    wall, cpu = time.perf_counter(), time.process_time()
    assert (await agent.run("Fix the cart.")).text == LAST
    return time.perf_counter() - wall, time.process_time() - cpu


async def alone(folder):
    async with Agent(Paced(*steps(PACED_TURNS)), workspace=folder) as agent:
        await agent.warm_up()
        return await timed_run(agent)


async def watched(folder, count):
    async with shared(partial(Agent, Paced(*steps(PACED_TURNS)), workspace=folder)) as session:
        await session.agent.warm_up()
        stalled = await stall(session.share)
        processes = multiprocessing.get_context("spawn")
        ours, theirs = processes.Pipe()
        crowd = processes.Process(target=watch, args=(session.share.url("watch"), count - 1, theirs), daemon=True)
        crowd.start()
        while session.share.links.current["watch"].streams < count:
            await asyncio.sleep(0.05)
        times = await timed_run(session.agent)
        assert await asyncio.to_thread(ours.recv) == count - 1
        crowd.join()
        await asyncio.to_thread(wake_up, stalled)
        return times


async def opening(folder, turns):
    """Seconds to fold the journal, and then from asking for the page to its last block on the screen."""
    model = ScriptedModel(*steps(turns))
    async with shared(partial(Agent, model, workspace=folder, settings={"limits": {"turns": turns}})) as session:
        assert (await session.agent.run("Fix the cart.")).text == LAST

        async def scenario(browser):
            page = await browser.open("about:blank")
            begun = time.perf_counter()
            await page.goto(session.share.url("watch"))
            await page.wait_for_function(
                "text => { const last = document.querySelector('#blocks > :last-child');"
                "const bottom = last?.textContent.includes(text) && last.getBoundingClientRect().bottom;"
                "return bottom > 0 && bottom <= innerHeight }",
                arg=LAST,
            )
            seconds = time.perf_counter() - begun
            assert await page.locator(".call").count() == turns - 1
            return seconds

        rounds = []
        for _ in range(ROUNDS):
            begun = time.perf_counter()
            session.share.feed.follow(session.agent)  # so that nothing is drawn yet
            rounds.append((time.perf_counter() - begun, await browse(scenario)))
        return medians(rounds)


async def main(count=200, turns=500):
    with scratch() as folder:
        Path(folder, "cart.py").write_text("".join(f"total_{n} = {n}\n" for n in range(turns + 100)))
        rounds = [(*await alone(folder), *await watched(folder, count)) for _ in range(ROUNDS)]
        wall, cpu, crowded_wall, crowded_cpu = medians(rounds)
        print(f"{'not shared':<28}{wall:6.2f} s {cpu:6.2f} s of CPU")
        label = f"{count} watchers, one stalled"
        print(f"{label:<28}{crowded_wall:6.2f} s {crowded_cpu:6.2f} s of CPU {crowded_wall / wall - 1:+7.1%}")
        for length in (2, turns):  # the first shows what the browser takes by itself
            fold, page = await opening(folder, length)
            print(f"{f'opening {length} turns':<28}{fold + page:6.2f} s, of which {fold:.2f} s to fold the journal")


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
