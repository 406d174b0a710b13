"""Compares rienda's transport with those of aiohttp, httpx2 and pyreqwest that are installed.

Each is a fresh process that makes one POST to loopback and reads the reply: of one event, and of 20,000.
"""

import statistics
import sys
from importlib.util import find_spec

from shared import timed
from support.provider import Provider, Stream

BODY = b'{"messages": []}'
CLIENTS = {
    "rienda": """
from rienda.models.transport import Client
async def main():
    async with Client(URL, {}).request("/", BODY, 10) as response:
        while await response.read(): pass
""",
    "aiohttp": """
import aiohttp
async def main():
    async with aiohttp.ClientSession() as session, session.post(URL, data=BODY) as response:
        async for _ in response.content.iter_any(): pass
""",
    "httpx2": """
import httpx2
async def main():
    async with httpx2.AsyncClient() as client, client.stream("POST", URL, content=BODY) as response:
        async for _ in response.aiter_raw(): pass
""",
    "pyreqwest": """
from pyreqwest.client import ClientBuilder
async def main():
    async with ClientBuilder().build() as client:
        async with client.post(URL).body_bytes(BODY).streamed_read_buffer_limit(0).build_streamed() as response:
            while await response.body_reader.read_chunk() is not None: pass
""",
}


def main():
    provider = Provider()
    clients = {name: code for name, code in CLIENTS.items() if find_spec(name)}
    for events in (1, 20_000):
        samples = {name: [] for name in clients}
        for _ in range(9):
            for name, code in clients.items():
                provider.play(Stream([b"data: {}\n\n"] * events))
                program = f"import asyncio\nURL, BODY = {provider.url!r}, {BODY!r}\n{code}\nasyncio.run(main())"
                samples[name].append(timed([sys.executable, "-c", program])[0])
        ours = statistics.median(samples["rienda"])
        for name, times in samples.items():
            median = statistics.median(times)
            print(f"{events:>6} events  {name:<10} {median * 1000:6.0f} ms  {median / ours:.2f}x")
    provider.close()


if __name__ == "__main__":
    main()
