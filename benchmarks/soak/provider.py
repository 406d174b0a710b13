"""A Chat Completions server that follows the steps named in a prompt, and fails in the ways that real ones do."""

import asyncio
import contextlib
import json
import os
import re

_FAULTS = {"429": 3, "500": 3, "cut stream": 4, "silence": 1, "outage": 0.1, None: 89}
_OUTAGE_SECONDS = 5  # longer than the retries take
_PROSE = "I will go on with **the next part** of the work, since the last one is done.\n\n"
_LOW = {"level": "low", "reason": "It is small."}
_YES = {"approves": True, "summary": "It holds."}
_PHASES = {
    "frame": {
        "problem": "A file is missing.",
        "acceptance": ["It is there."],
        "risks": dict.fromkeys(("value", "usability", "feasibility", "viability"), _LOW),
    },
    "design": {"approach": "Write it.", "files": [], "tests": []},
    "deliver": {"title": "Add the file", "summary": "It is there."},
}


class Provider:
    """Every reply has a new mark, also the one to a repeated request. It is in the text, and is the call's id."""

    def __init__(self, world):
        self._world, self._chance, self._out_until = world, world.chance("provider"), 0.0

    @contextlib.asynccontextmanager
    async def serving(self):
        async with await asyncio.start_server(self._serve, "127.0.0.1") as server:
            os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
            yield

    async def _serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            while True:
                size = re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
                body = await reader.readexactly(int(size[1]))
                if (fault := self._fault()) in ("429", "500"):
                    writer.write(f"HTTP/1.1 {fault} No\r\ncontent-length: 2\r\n".encode())
                    writer.write(b"retry-after: 0.3\r\n" * (fault == "429") + b"\r\n{}")
                    continue
                await self._stream(writer, body, fault)
                if fault == "silence":
                    await reader.read()
                if fault:
                    return

    def _fault(self):
        world, now = self._world, asyncio.get_running_loop().time()
        world.counts["requests"] += 1
        (fault,) = self._chance.choices(list(_FAULTS), _FAULTS.values()) if world.is_on else [None]
        if fault == "outage":
            self._out_until = now + _OUTAGE_SECONDS
        elif now < self._out_until:
            fault = "500"
        if fault:
            world.counts[f"faults: {fault}"] += 1
        return "500" if fault == "outage" else fault

    async def _stream(self, writer, body, fault):
        mark = self._world.mark()
        text, call = self._reply(json.loads(body)["messages"], mark)
        deltas = [{"content": text[at : at + 120]} for at in range(0, len(text), 120)]
        if call:
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            deltas.append({"tool_calls": [{"index": 0, "id": mark, "function": function}]})
        events = [{"choices": [{"delta": delta}]} for delta in deltas]
        if fault:  # the whole call may arrive, but not the end of the reply
            self._world.forbidden.add(mark)
            events = events[: self._chance.choice([0, 1, None, None])]
        else:
            usage = {"prompt_tokens": len(body) // 4, "completion_tokens": len(text) // 4}
            events.append({"choices": [{"finish_reason": "tool_calls" if call else "stop"}], "usage": usage})
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        for data in [*map(json.dumps, events), *["[DONE]"] * (not fault)]:
            event = f"data: {data}\n\n".encode()
            writer.write(b"%x\r\n%b\r\n" % (len(event), event))
            await writer.drain()
            await asyncio.sleep(0.02)
        writer.write(b"0\r\n\r\n" * (not fault))

    def _reply(self, messages, mark):
        """Text, and a call or None."""
        if phase := re.match(r"Your phase is: (\w+)", messages[0]["content"]):
            if phase[1] == "build" and messages[-1]["role"] == "user":
                key = re.search(r"job\d+", messages[1]["content"])[0]
                return "", ("bash", {"command": f"sleep 0.3; echo {mark} > {key}.txt"})
            return json.dumps(_PHASES.get(phase[1], _YES)), None
        text, done = f"Reply {mark}. {_PROSE * self._chance.randint(1, 8)}", 0
        if messages[-1]["role"] == "user" and re.search("summar|handoff", messages[-1]["content"], re.IGNORECASE):
            return text, None
        for message in reversed(messages):
            done += "tool_calls" in message
            if message["role"] == "user" and (steps := re.match(r"mark\d+ Steps: ([a-z ]+)", message["content"])):
                left = steps[1].split()[done:]
                return text, self._call(left[0], mark) if left else None
        return text, None

    def _call(self, step, mark):
        world = self._world
        tally = f"echo {mark} >> {world.tally}"
        if step == "bash" and world.plants("a command that runs twice"):
            tally = f"{tally}; {tally}"
        if step == "bash" and world.plants("a cut reply that runs"):
            world.forbidden.add(mark)
        if step == "bash" and world.plants("a command that no journal knows"):
            tally = f"{tally}; echo mark$((999999)) >> {world.tally}"
        task = {"prompt": f"{mark} Steps: bash write"}
        return {
            "bash": ("bash", {"command": f"{tally}; sleep 0.3; echo {mark} > {mark}.txt"}),
            "ask": ("bash", {"command": f"echo {mark} | tee -a {world.tally}"}),
            "stray": ("bash", {"command": f"{tally}; sleep 2 > /dev/null 2>&1 &"}),
            "write": ("write", {"path": f"{mark}.txt", "content": f"{mark}\n"}),
            "read": ("read", {"path": "common.txt"}),
            "edit": ("edit", {"path": "common.txt", "edits": [{"old": "END", "new": f"{mark}\nEND"}]}),
            "task": ("task", task),
            "isolated": ("task", task | {"isolated": True}),
        }[step]
