"""What the sandbox costs: a download through its proxy, a test suite, and a connection between two of its processes.

Each runs inside and outside in turn. The suite is part of CPython's own, so this Python needs its `test` package.

    python benchmarks/sandbox_cost.py [ROUNDS]
"""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from types import SimpleNamespace

from shared import scratch

from rienda.harness.inspection import inspect_project
from rienda.harness.project import Project

MEGABYTES, CONNECTIONS = 1000, 2000
PYTHON = os.path.realpath(sys.executable)
SERVER = f"""
import socket
listener, piece = socket.create_server(("127.0.0.1", 0)), bytes(1_000_000)
print(listener.getsockname()[1], flush=True)
while True:
    with listener.accept()[0] as client:
        client.recv(4096)
        client.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: {MEGABYTES}000000\\r\\n\\r\\n")
        for _ in range({MEGABYTES}):
            client.sendall(piece)
"""
CONNECTING = f"""
import socket
listener = socket.create_server(("127.0.0.1", 0))
for _ in range({CONNECTIONS}):
    socket.create_connection(listener.getsockname()).close()
    listener.accept()[0].close()
"""


async def measure(workspace: str, port: int, rounds: int) -> None:
    download = f"curl -sSf -o /dev/null http://127.0.0.1:{port}"
    scripts = {
        "download, CONNECT": f"{download} --noproxy '' --proxytunnel",
        "download, plain HTTP": f"{download} --noproxy ''",
        "download, local port": download,
        "test suite": f"{PYTHON} -m test -q test_json test_pathlib test_csv test_tempfile test_argparse",
        "connections": f"{PYTHON} -c '{CONNECTING}'",
    }
    own = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    project = Project.find(workspace, overrides={"sandbox": {"network": [f"localhost:{port}"]}})
    async with inspect_project(project) as (_, place):
        sandbox, output = place.sandbox, bytearray()
        sandbox.supervisor.gate = lambda _: asyncio.sleep(0)  # no run is under way; this stands for its yes
        sink = SimpleNamespace(keep=0, tail=4000, feed=output.extend, skip=int)
        print(f"{sandbox.tier}, medians of {rounds} rounds")
        for name, script in scripts.items():
            inside, outside = [], []
            for _ in range(rounds):
                start = time.perf_counter()
                outcome = await sandbox.run(script, workspace, sink, sandbox.boundary)
                assert outcome.code == 0, output.decode()
                middle = time.perf_counter()
                subprocess.run(["bash", "-c", script], cwd=workspace, env=own, check=True, capture_output=True)
                inside.append(middle - start)
                outside.append(time.perf_counter() - middle)
            ours, theirs = statistics.median(inside), statistics.median(outside)
            ratio = statistics.median(a / b for a, b in zip(inside, outside, strict=True))
            detail = f"{MEGABYTES / ours:.0f} MB/s" if name.startswith("download") else ""
            if name == "connections":
                detail = f"{(ours - theirs) / CONNECTIONS * 1e6:+.0f} µs each"
            print(f"{name:<22}inside {ours:6.2f} s  outside {theirs:6.2f} s  ratio {ratio:5.2f}  {detail}", flush=True)


def main() -> None:
    with scratch() as folder:
        workspace = str(folder)
        with subprocess.Popen([PYTHON, "-c", SERVER], stdout=subprocess.PIPE) as server:
            try:
                asyncio.run(measure(workspace, int(server.stdout.readline()), int(sys.argv[1]) if sys.argv[1:] else 5))
            finally:
                server.kill()


if __name__ == "__main__":
    main()
