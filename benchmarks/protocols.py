"""What RPC and ACP cost beside JSON mode: the CPU time of the whole process, on a small run and on a large one.

The client only splits lines, so the figures are rienda's own. Usage: protocols.py [RUNS]
"""

import json
import os
import subprocess
import sys
import time

from scaling.stage import Peer
from shared import RIENDA, medians, scratch
from support.project import git, put
from support.provider import Call, Provider, Say, Stream, chat_frames

TURNS, DELTAS = 200, 100


def large_run():
    """Each turn streams its words, and reads 10 KB that no other turn has read."""
    for turn in range(TURNS):
        first, *rest = chat_frames(Say("word ", [Call("read", {"path": f"{turn}.txt"})]))
        yield Stream([first] * DELTAS + rest)
    yield "Done."


def as_json(process, _):
    process.stdin.write(b"Go.")
    process.stdin.close()
    assert json.loads(process.stdout.readlines()[-1])["text"] == "Done."


def over_rpc(process, _):
    assert Peer(process).exchange('"run_end"', type="prompt", message="Go.")["text"] == "Done."


def over_acp(process, workspace):
    Peer(process).request("initialize", protocolVersion=1)
    session = Peer(process).request("session/new", cwd=str(workspace), mcpServers=[])["sessionId"]
    reply = Peer(process).request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go."}])
    assert reply == {"stopReason": "end_turn"}


def load(process, workspace):
    Peer(process).request("initialize", protocolVersion=1)
    session = Peer(process).request("session/list", cwd=str(workspace))["sessions"][0]["sessionId"]
    Peer(process).request("session/load", sessionId=session, cwd=str(workspace), mcpServers=[])


def measure(mode, client, workspace):
    """CPU seconds, and seconds until the client had its answer."""
    command, started = [RIENDA, "--mode", mode, "--model", "openai/scripted"], time.perf_counter()
    with subprocess.Popen(command, cwd=workspace, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        client(process, workspace)
        elapsed = time.perf_counter() - started
        process.stdin.close()
        process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, elapsed


def main():
    runs, provider = int(sys.argv[1]) if sys.argv[1:] else 5, Provider()
    clients = {"json": as_json, "rpc": over_rpc, "acp": over_acp}
    with scratch(provider.url) as workspace:
        git(workspace, "init", "--quiet")
        put(workspace, {f"{turn}.txt": f"line of file {turn:03} {'.' * 80}\n" * 100 for turn in range(TURNS)})
        for name, script in (("1 turn", lambda: ["Done."]), (f"{TURNS} turns", large_run)):
            samples = {mode: [] for mode in clients}
            for mode, client in [*clients.items()] * runs:
                provider.play(*script())
                samples[mode].append(measure(mode, client, workspace))
            costs = {mode: medians(rows) for mode, rows in samples.items()}
            for mode, (cpu, elapsed) in costs.items():
                ratio = cpu / costs["json"][0]
                print(f"{name:<10}{mode:<5}{cpu * 1000:7.0f} ms of CPU {ratio:5.2f}x {elapsed * 1000:7.0f} ms elapsed")
        cpu, elapsed = measure("acp", load, workspace)
        print(f"{'load that':<10}{'acp':<5}{cpu * 1000:7.0f} ms of CPU {'':6} {elapsed * 1000:7.0f} ms elapsed")
    provider.close()


if __name__ == "__main__":
    main()
