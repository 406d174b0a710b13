"""How soon Slack's events are acknowledged under load, and whether each message gets exactly one answer.

python benchmarks/slack.py [EVENTS_A_SECOND] [SECONDS]

The app is the real command, in processes of its own. This process plays Slack and the provider. Every event is a new
message in a new thread, and so a whole turn; one in ten is then delivered again. The same events also go to a server
that only says yes, which shows how much of the time is this machine's and this process's.
"""

import asyncio
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import shared  # noqa: F401
from aiohttp import web
from support.slack import Slack

CHANNELS, THINKING = 20, 0.2
ONLY_YES = """
import socket
from aiohttp import web
async def yes(request): await request.read(); return web.Response()
app = web.Application(); app.router.add_post("/", yes)
listener = socket.create_server(("127.0.0.1", 0))
web.run_app(app, sock=listener, print=lambda _: print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True))
"""


async def provide(request: web.Request) -> web.Response:
    asked = re.findall(r"question-\d+", await request.text())[-1]
    await asyncio.sleep(THINKING)
    event = {"choices": [{"delta": {"content": f"An answer to {asked}"}, "finish_reason": "stop"}]}
    return web.Response(text=f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n", content_type="text/event-stream")


async def send(slack: Slack, rate: int, count: int) -> str:
    """On a schedule that does not wait for acknowledgements."""

    async def one(number: int) -> None:
        payload = slack.event("UACME", f"C{number % CHANNELS}", f"question-{number}")
        for _ in range(1 if number % 10 else 2):
            await slack.deliver(payload)

    start = time.perf_counter()
    async with asyncio.TaskGroup() as group:
        for number in range(count):
            await asyncio.sleep(start + number / rate - time.perf_counter())
            group.create_task(one(number))
    taken = sorted(seconds * 1000 for seconds in slack.acknowledged)
    late = sum(ms > 100 for ms in taken)
    p99 = statistics.quantiles(taken, n=100)[-1]
    return f"p50 {statistics.median(taken):5.1f}  p99 {p99:5.1f}  max {taken[-1]:5.1f} ms, {late} over 100 ms"


def cpu_seconds(pid: int) -> float:
    """Of all its threads, and of its children."""
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    children = [int(child) for task in tasks for child in (task / "children").read_text().split()]
    own = sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9
    return own + sum(map(cpu_seconds, children))


async def measure(way: str, provider: str, rate: int, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w") as log:
        channels = "".join(f'[channels.C{n}]\nprofile = "p"\nteams = ["TACME"]\n' for n in range(CHANNELS))
        Path(folder, "board.csv").write_text("id,partner,title,status\n")
        Path(folder, "slack.toml").write_text(
            f'model = "openai/scripted"\n[board]\ncsv = "board.csv"\n{channels}'
            '[profiles.p]\ntools = ["board"]\naccepted_by = "the benchmark"\n'
        )
        arguments = ["-m", "rienda", "slack", f"{folder}/slack.toml", *["--port", "0"] * (way == "Events API")]
        async with Slack() as slack:
            own = {"HOME": folder, "RIENDA_HOME": f"{folder}/home", "OPENAI_BASE_URL": provider, "OPENAI_API_KEY": "k"}
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                *(["-c", ONLY_YES] if way == "only yes" else arguments),
                env={"PATH": os.defpath, **own, **slack.environment},
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
            )
            try:
                ready = (await process.stdout.readline()).decode()
                assert ready, Path(log.name).read_text()
                slack.events_url = None if way == "Socket Mode" else ready.split()[-1]
                before = cpu_seconds(process.pid)
                print(f"{way:12} {await send(slack, rate, count)}", flush=True)
                sent = time.perf_counter()
                if way == "only yes":
                    return
                await slack.until(lambda: len(slack.posts) >= count)
                behind, cpu = time.perf_counter() - sent, cpu_seconds(process.pid) - before
                await asyncio.sleep(1)  # for any second answer
            finally:
                process.terminate()
                await process.wait()
    answers = Counter(text.split()[-1] for text in slack.texts())
    lost = sum(f"question-{number}" not in answers for number in range(count))
    twice = sum(times > 1 for times in answers.values())
    print(f"{'':12} {lost} lost, {twice} answered twice, the last after {behind:.1f} s; ", end="")
    print(f"{cpu / count * 1000:.1f} ms of CPU for each")


async def main(rate: int = 100, seconds: int = 10) -> None:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", provide)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(f"{rate * seconds:,} messages, {rate} a second; the time to acknowledge")
    for way in ("only yes", "Events API", "Socket Mode"):
        await measure(way, f"http://127.0.0.1:{runner.addresses[0][1]}/v1", rate, rate * seconds)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
