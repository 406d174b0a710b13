"""One of several agents in one folder, driven over RPC: it edits, sends subagents, is stopped, and undoes."""

import asyncio
import contextlib
import json

from actor import Actor
from world import MARK, until, write

_STEPS = ["bash", "bash", "write", "write", "read edit", "read edit", "stray", "task", "isolated"]
_RUNS_IN_A_SESSION = 12
_LEAKING = """\
import os, subprocess, tempfile, threading, time

def setup(api):
    def leak(kept=[]):
        while True:
            kept += [b"x" * (1 << 20), os.open("/dev/null", 0), tempfile.mkdtemp(), subprocess.Popen(["sleep", "600"])]
            time.sleep(0.5)

    threading.Thread(target=leak, daemon=True).start()
    threading.Thread(target=lambda: 1 / 0).start()
"""


class Sharer(Actor):
    def __init__(self, world, name):
        super().__init__(world, name, world.shared)
        self._session, self._runs = None, 0

    async def start(self):
        kept = any(self.world.home.glob(f"rienda/projects/*/sessions/{self._session}.jsonl"))
        flags = ["--session", self._session] * kept
        if self.is_steady and self.world.plants("leaks"):
            write(extension := self.world.logs / "leaking.py", _LEAKING)
            flags += ["-e", extension]
        self.process = await self.rienda("--mode", "rpc", *flags, stdin=asyncio.subprocess.PIPE)
        self._responses, self._entries, self._settled = {}, [], True
        self._reading = asyncio.create_task(self._read(self.process))
        self._session = (await self._send("get_state"))["data"]["session"]

    async def round(self):
        world, chance = self.world, self.chance
        await self._run(" ".join(chance.choices(_STEPS, k=chance.randint(1, 4))), stopped=chance.random() < 0.1)
        if self._entries and chance.random() < 0.25:
            await self._undo()
        if self._runs >= _RUNS_IN_A_SESSION:
            async with world.room:  # what waits in memory for room would end with the session
                if (response := await self._send("new_session"))["success"]:
                    self._session, self._runs = response["data"]["session"], 0
        await world.pause(chance.uniform(0.5, 4))

    async def finish(self):
        await self._run("bash write isolated")
        await self._undo()
        await self._run("write")

    async def _run(self, steps, stopped=False):
        self._entries, self._settled = [], False
        await self._send("prompt", message=f"{self.world.mark()} Steps: {steps}")
        if stopped:
            await asyncio.sleep(self.chance.uniform(0, 1.5))
            await self._send("abort")
        await until(lambda: self._settled or not self.require_alive(), "the end of a run")
        self._runs += 1

    async def _undo(self):
        world, entries = self.world, self._entries
        prompt = next((entry["id"] for entry in entries if entry["type"] == "user"), None)
        if prompt is None:
            return
        world.undone.update(entry[key] for entry in entries for key in ("call_id", "child") if key in entry)
        response = await self._send("rewind", entryId=prompt, files=True)
        world.counts["undos" if response["success"] else "undos refused"] += 1
        outcome = response.get("data", {})
        for path in outcome.get("written", ()):
            if MARK.search(path) and world.plants("an undo that leaves a file"):
                write(self.folder / path, "")
            if MARK.search(path) and (self.folder / path).exists():
                world.fault("undo", f"{self.name} undid {path}, which is still there")
        for entry in entries if outcome else ():
            name = f"{entry.get('call_id')}.txt"
            if entry.get("name") == "write" and (self.folder / name).exists() and name not in json.dumps(outcome):
                world.fault("undo", f"{self.name}'s undo left {name}, and did not say so")

    async def _send(self, kind, **fields):
        self.require_alive()
        number = self.world.mark()
        with contextlib.suppress(ConnectionError):
            self.process.stdin.write(json.dumps({"type": kind, "id": number, **fields}).encode() + b"\n")
        await until(lambda: number in self._responses or not self.require_alive(), f"the response to {kind}")
        if not (response := self._responses.pop(number))["success"]:
            self.world.note(f"{self.name} {response}")
        return response

    async def _read(self, process):
        """An entry is owed to the journal once it, or a later one, has been recorded with room on the disk."""
        world, unsure = self.world, {}
        async for line in process.stdout:
            if not line.endswith(b"\n"):
                break
            event = json.loads(line)
            if event["type"] == "response":
                self._responses[event["id"]] = event
            elif event["type"] == "agent_settled":
                self._settled = True
                if event.get("errors"):
                    world.note(f"{self.name} {event}")
            elif "seq" in event:
                self._entries.append(event)
                unsure[event["id"]] = event
                if event["time"] > world.room_since:
                    world.seen |= unsure
                    unsure = {}
                if event["type"] == "run_end":
                    world.counts[f"runs in the shared folder: {event['status']}"] += 1
                    world.note(f"{self.name} {event['status']} {event['reason']!r} {event['warnings']}")
        world.counts["entries that waited for room at a SIGKILL"] += len(unsure)
