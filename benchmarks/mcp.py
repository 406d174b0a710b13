"""What 200 MCP tools add to the prefix, and to the time from the start of the process to its first request.

Usage: mcp.py [RUNS]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time

from shared import RIENDA, live_in
from support.mcp_sessions import configure, scripted
from support.project import git
from support.provider import Call, Provider

MOST_BYTES, MOST_RATIO = 1_000, 1.10


def run(provider, workspace, home, *steps):
    """Seconds to the first request, and the bytes of its system prompt and tools."""
    live_in(home, provider.url)
    arrived = []
    provider.play(lambda *_: arrived.append(time.perf_counter()) or steps[0], *steps[1:])
    started = time.perf_counter()
    command = [RIENDA, "-p", "Go.", "--model", "openai/scripted"]
    subprocess.run(command, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    body = provider.requests[0].body
    return arrived[0] - started, len(json.dumps([body["messages"][0], body["tools"]], separators=(",", ":")))


def main():
    runs, provider = int(sys.argv[1]) if sys.argv[1:] else 21, Provider()
    with tempfile.TemporaryDirectory() as folder:
        workspace, plain, equipped = (tempfile.mkdtemp(dir=folder) for _ in range(3))
        git(workspace, "init", "--quiet")
        configure(equipped, many=scripted("many"))
        run(provider, workspace, equipped, Call("toolbox", {"describe": "mcp__many__tool_199"}), "Done.")
        assert "Any text at all." in provider.requests[-1].body["messages"][-1]["content"]
        pairs = [[run(provider, workspace, home, "Done.") for home in (plain, equipped)] for _ in range(runs)]
    provider.close()
    for name, rows in zip(("no server", "200 tools"), zip(*pairs, strict=True), strict=True):
        times = [seconds * 1000 for seconds, _ in rows]
        print(f"{name:<12}{statistics.median(times):7.1f} ms, at best {min(times):6.1f} {rows[0][1]:7,} bytes")
    ratio = statistics.median(with_tools[0] / without[0] for without, with_tools in pairs)
    growth = pairs[0][1][1] - pairs[0][0][1]
    print(f"{ratio:.2f}x the time (at most {MOST_RATIO:.2f}), {growth} bytes more (at most {MOST_BYTES:,})")
    return ratio > MOST_RATIO or growth > MOST_BYTES


if __name__ == "__main__":
    sys.exit(main())
