"""What the web chat adds to a reply's first token, with many chats at once.

python benchmarks/companion.py [CHATS] [TURNS]

The chat is the real command, in a process of its own. This process plays the visitors and the provider, so one clock
times both: added = from a visitor's request to their first token, less the time for which the provider held it.
"""

import asyncio
import json
import random
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from shared import live_in

from rienda.apps.companion.starter import write_example

THINKING, TOKEN_SECONDS, TOKENS = 0.5, 0.04, 40
FACTS = ['{"level": "beginner"}', '{"segment": "founder"}', '{"goal": "send invoices"}', '{"ready": true}']
STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"

held: dict[bytes, float] = {}  # by the name of a turn


def chunk(text: str, finish: str | None = None) -> bytes:
    event = f"data: {json.dumps({'choices': [{'delta': {'content': text}, 'finish_reason': finish}]})}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(event), event)


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    return head, await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))


async def provide(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    word = chunk(" word")
    while True:
        try:
            _, body = await read_message(reader)
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            return writer.close()
        arrived, turn = time.perf_counter(), re.findall(rb"turn-\d+-\d+", body)[-1]
        writer.write(STREAM)
        await asyncio.sleep(THINKING)
        held[turn] = time.perf_counter() - arrived
        for _ in range(TOKENS):
            writer.write(word)
            await asyncio.sleep(TOKEN_SECONDS)
        facts = FACTS[int(turn.rpartition(b"-")[2]) % len(FACTS)]
        writer.write(chunk(" <dec") + chunk(f"lare>{facts}</declare>", "stop") + LAST_CHUNK)


async def visit(port: int, number: int, turns: int, start: float, direct: bool) -> list[float]:
    """Each message follows the last reply at once, so the chat is never idle. `direct` asks the provider itself."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    headers, added = f"host: localhost\r\nx-forwarded-for: 10.0.{number >> 8}.{number & 255}\r\n".encode(), []
    if not direct:
        writer.write(b"GET /session HTTP/1.1\r\n%b\r\n" % headers)
        headers += b"cookie: %b\r\n" % re.search(rb"set-cookie: ([^;]+)", (await read_message(reader))[0])[1]
    await asyncio.sleep(start - time.perf_counter())
    for at in range(turns):
        body = b'{"message": "I run a bakery, and I would like help with my invoices. %b"}' % (
            turn := b"turn-%d-%d" % (number, at)
        )
        sent, sized = time.perf_counter(), b"content-type: application/json\r\ncontent-length: %d\r\n" % len(body)
        writer.write(b"POST /message HTTP/1.1\r\n%b%b\r\n%b" % (headers, sized, body))
        await reader.readuntil(b"word")
        added.append(time.perf_counter() - sent - held.pop(turn))
        rest = await reader.readuntil(b"\r\n" + LAST_CHUNK)
        assert direct or (rest.count(b"word") == TOKENS - 1 and b"dec" not in rest and b'"end"' in rest), rest
    writer.close()
    return added


async def crowd(port: int, chats: int, turns: int, spread: float, direct: bool = False) -> str:
    chance, start = random.Random(0), time.perf_counter() + 1
    visits = (visit(port, number, turns, start + chance.uniform(0, spread), direct) for number in range(chats))
    added = [seconds * 1000 for each in await asyncio.gather(*visits) for seconds in each]
    return f"p50 {statistics.median(added):6.1f} ms   p95 {statistics.quantiles(added, n=20)[-1]:6.1f} ms"


def scheduled(pid: int) -> list[float]:
    """The milliseconds for which it has run, and those for which it has waited for a core."""
    return [int(field) / 1e6 for field in Path(f"/proc/{pid}/schedstat").read_text().split()[:2]]


async def main(chats: int, turns: int, folder: Path) -> None:
    write_example(folder, "en")
    limits = f"per_visitor = {turns}\nper_day = 1000000\nat_once = {chats}"
    (folder / "companion.toml").write_text(f"version = 1\nweb.proxies = 1\n[limits]\n{limits}\n")
    provider = await asyncio.start_server(provide, "127.0.0.1", 0, backlog=2048)
    provider_port = provider.sockets[0].getsockname()[1]
    live_in(folder, f"http://127.0.0.1:{provider_port}")
    command = ["-m", "rienda", "companion", "serve", folder, "--port", "0", "--model", "llamacpp/stand-in"]
    server = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=-1)
    try:
        port = int((await server.stdout.readline()).rpartition(b":")[2])
        one_turn = THINKING + TOKENS * TOKEN_SECONDS
        print(f"{chats} chats, {TOKENS} tokens a reply. Added to the first token:")
        for name, spread, count in (("all under way", one_turn, turns), ("all sent in one instant", 0, 1)):
            print(f"{name:24} no chat  {await crowd(provider_port, chats, count, spread, direct=True)}")
            before = scheduled(server.pid)
            figures = await crowd(port, chats, count, spread)
            ran, waited = ((now - was) / chats / count for now, was in zip(scheduled(server.pid), before, strict=True))
            print(f"{name:24} the chat {figures}   a turn: {ran:.1f} ms of CPU, {waited:.1f} waiting for a core")
        print("Peak memory:", re.search(r"VmHWM:\s*(.*)", Path(f"/proc/{server.pid}/status").read_text())[1])
    finally:
        server.terminate()
        await server.wait()
        provider.close()


if __name__ == "__main__":
    given = [int(word) for word in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(*given, *(200, 4)[len(given) :], Path(scratch)))
