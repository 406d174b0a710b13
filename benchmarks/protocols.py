"""What RPC and ACP cost beside JSON mode: the CPU time of the whole process, on a small run and on a large one.

The client only splits lines, so the figures are rienda's own. Usage: protocols.py [RUNS]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.project import RIENDA, git, put
from support.provider import Call, Provider, Say, Stream, chat_frames

TURNS, DELTAS = 200, 100


def large_run():
    """Each turn streams its words, and reads 10 KB that no other turn has read."""
    for turn in range(TURNS):
        first, *rest = chat_frames(Say("word ", [Call("read", {"path": f"{turn}.txt"})]))
        yield Stream([first] * DELTAS + rest)
    yield "Done."


def exchange(process, message, marker):
    """Sends a message, and returns the first line after it that holds `marker`."""
    process.stdin.write(json.dumps(message).encode() + b"\n")
    process.stdin.flush()
    return json.loads(next(line for line in process.stdout if marker in line))


def request(process, method, **params):
    reply = exchange(process, {"jsonrpc": "2.0", "id": "mine", "method": method, "params": params}, b'"mine"')
    return reply["result"]


def as_json(process, _):
    process.stdin.write(b"Go.")
    process.stdin.close()
    assert json.loads(process.stdout.readlines()[-1])["text"] == "Done."


def over_rpc(process, _):
    assert exchange(process, {"type": "prompt", "message": "Go."}, b'"run_end"')["text"] == "Done."


def over_acp(process, workspace):
    request(process, "initialize", protocolVersion=1)
    session = request(process, "session/new", cwd=workspace, mcpServers=[])["sessionId"]
    reply = request(process, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go."}])
    assert reply == {"stopReason": "end_turn"}


def load(process, workspace):
    request(process, "initialize", protocolVersion=1)
    session = request(process, "session/list", cwd=workspace)["sessions"][0]["sessionId"]
    request(process, "session/load", sessionId=session, cwd=workspace, mcpServers=[])


def measure(mode, client, workspace, env):
    """CPU seconds, and seconds until the client had its answer."""
    command, started = [RIENDA, "--mode", mode, "--model", "openai/scripted"], time.perf_counter()
    with subprocess.Popen(command, cwd=workspace, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        client(process, workspace)
        elapsed = time.perf_counter() - started
        process.stdin.close()
        process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, elapsed


def main():
    runs, provider = int(sys.argv[1]) if sys.argv[1:] else 5, Provider()
    clients = {"json": as_json, "rpc": over_rpc, "acp": over_acp}
    with tempfile.TemporaryDirectory() as workspace, tempfile.TemporaryDirectory() as home:
        git(workspace, "init", "--quiet")
        put(workspace, {f"{turn}.txt": f"line of file {turn:03} {'.' * 80}\n" * 100 for turn in range(TURNS)})
        env = {"PATH": os.environ["PATH"], "HOME": home, "RIENDA_HOME": f"{home}/.rienda", "OPENAI_API_KEY": "key"}
        env |= {f"{name}_BASE_URL": f"{provider.url}/v1" for name in ("OPENAI", "OLLAMA", "LLAMACPP", "LMSTUDIO")}
        for name, script in (("1 turn", lambda: ["Done."]), (f"{TURNS} turns", large_run)):
            samples = {mode: [] for mode in clients}
            for mode, client in [*clients.items()] * runs:
                provider.play(*script())
                samples[mode].append(measure(mode, client, workspace, env))
            medians = {mode: [*map(statistics.median, zip(*rows, strict=True))] for mode, rows in samples.items()}
            for mode, (cpu, elapsed) in medians.items():
                ratio = cpu / medians["json"][0]
                print(f"{name:<10}{mode:<5}{cpu * 1000:7.0f} ms of CPU {ratio:5.2f}x {elapsed * 1000:7.0f} ms elapsed")
        cpu, elapsed = measure("acp", load, workspace, env)
        print(f"{'load that':<10}{'acp':<5}{cpu * 1000:7.0f} ms of CPU {'':6} {elapsed * 1000:7.0f} ms elapsed")
    provider.close()


if __name__ == "__main__":
    main()
