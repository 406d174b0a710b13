"""Clients for `--mode rpc` and `--mode acp`, over real pipes: to a server in the test's loop, or to a process."""

import asyncio
import contextlib
import json
import os
from functools import cache, partial

from rienda import Agent, SessionChoice
from rienda.harness.project import Project
from rienda.views.inlet import Inlet
from rienda.views.outlet import Outlet
from support.project import RIENDA

_LONGEST = 1 << 26


@contextlib.asynccontextmanager
async def _in_loop(serve):
    """Yields the client's writer and reader, and the server's outlet. Leaving ends the input, and waits for the end."""
    loop, (inward, ours), (theirs, outward) = asyncio.get_running_loop(), os.pipe(), os.pipe()
    reader, outlet = asyncio.StreamReader(), Outlet(outward)
    with open(theirs, "rb", 0) as source, open(ours, "wb", 0) as sink:
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), source)
        writer = asyncio.StreamWriter(
            *await loop.connect_write_pipe(lambda: asyncio.StreamReaderProtocol(None), sink), None, loop
        )

        async def run():
            try:
                await serve(Inlet(inward), outlet)
                await outlet.drained()
            finally:
                loop.remove_writer(outward)
                os.close(inward), os.close(outward)

        serving = asyncio.create_task(run())
        try:
            yield writer, reader, outlet
            writer.close()
            await serving
        finally:
            serving.cancel()
            await asyncio.wait([serving])


@contextlib.asynccontextmanager
async def _in_process(folder, *arguments):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        RIENDA, *arguments, cwd=folder, stdin=pipe, stdout=pipe, limit=_LONGEST
    )
    try:
        yield process.stdin, process.stdout, None
        process.stdin.close()
        assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


@cache
def _validator(name):
    from jsonschema import Draft202012Validator

    from rienda.views.rpc.schema import schema

    return Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": schema()["$defs"]})


def hold_to_schema(messages, name):
    """One message of each shape."""
    for message in {(message["type"], *message): message for message in messages}.values():
        _validator(name).validate(message)
    return _validator(name)


class RpcClient:
    """It reads only when it is asked to. `seen` has all that it has read."""

    def __init__(self, writer, reader, outlet):
        self.writer, self.outlet, self._reader = writer, outlet, reader
        self.seen, self._unread, self._lines, self._count = [], b"", [], 0

    def send(self, type, **fields):
        self.writer.write(json.dumps({"type": type, **fields}).encode() + b"\n")

    async def read(self):
        """The next message, or None at the end."""
        while not self._lines:
            if not (data := await self._reader.read(1 << 20)):
                return None
            *lines, self._unread = (self._unread + data).split(b"\n")
            self._lines = lines[::-1]
        self.seen.append(json.loads(self._lines.pop()))
        return self.seen[-1]

    async def until(self, type, **fields):
        while message := await self.read():
            if message.items() >= {"type": type, **fields}.items():
                return message
        raise AssertionError(f"no {type} came; the last were {self.seen[-3:]}")

    async def respond(self, type, **fields):
        self._count += 1
        self.send(type, id=self._count, **fields)
        return await self.until("response", id=self._count)

    async def ask(self, type, **fields):
        """The data of a command that must succeed."""
        response = await self.respond(type, **fields)
        assert response["success"], response
        hold_to_schema([response], "Response")
        return response.get("data")

    async def run(self, message):
        await self.ask("prompt", message=message)
        return await self.until("agent_settled")

    def of(self, type):
        return [message for message in self.seen if message["type"] == type]


@contextlib.asynccontextmanager
async def rpc(workspace, model, session=None, plan=False, **options):
    from rienda.views.rpc.server import RpcServer

    def make_agent(**arguments):
        return Agent.from_project(workspace, **{**options, **arguments, "model": model})

    def serve(inlet, outlet):
        server = RpcServer(make_agent, partial(Project.find, workspace), inlet, outlet)
        return server.serve(SessionChoice(resume=session), plan)

    async with _in_loop(serve) as ends:
        yield RpcClient(*ends)


@contextlib.asynccontextmanager
async def rpc_process(folder, *arguments):
    async with _in_process(folder, "--mode", "rpc", *arguments) as ends:
        yield RpcClient(*ends)


class Editor:
    """The SDK's client. `answers` are option ids or async functions, one for each permission request or form.

    The SDK forgives a wrong field, so every update is also held strictly against its model.
    """

    def __init__(self, folder, writer, reader):
        import acp

        self.folder, self.writer = str(folder), writer
        self.answers, self.asked, self.updates, self.messages = [], [], [], []
        self._arrived = asyncio.Event()
        self.agent = acp.connect_to_agent(self, writer, reader, use_unstable_protocol=True, observers=[self._observe])

    def _observe(self, event):
        if event.direction == "incoming":
            self.messages.append(event.message)
            if event.message.get("method") == "session/update":
                self.updates.append(event.message["params"])
            self._arrived.set()

    async def session_update(self, **_):
        pass

    async def request_permission(self, tool_call, options, **_):
        self.asked.append((tool_call, options))
        chosen = await answer() if callable(answer := self.answers.pop(0)) else answer
        return {"outcome": {"outcome": "selected", "optionId": chosen} if chosen else {"outcome": "cancelled"}}

    async def create_elicitation(self, message, mode, **_):
        self.asked.append((message, mode))
        return {"action": "accept", "content": {"answer": self.answers.pop(0)}}

    async def new(self, folder=None, servers=()):
        return (await self.agent.new_session(cwd=str(folder or self.folder), mcp_servers=list(servers))).session_id

    async def say(self, session, *blocks):
        prompt = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        return (await self.agent.prompt(session_id=session, prompt=prompt)).stop_reason

    async def until(self, condition):
        while not (value := condition()):
            self._arrived.clear()
            await self._arrived.wait()
        return value

    def of(self, kind, session=None):
        chosen = (each["update"] for each in self.updates if session in (None, each["sessionId"]))
        return [update for update in chosen if update["sessionUpdate"] == kind]

    def text(self, session=None):
        return "".join(update["content"]["text"] for update in self.of("agent_message_chunk", session))

    def calls(self):
        """Each tool call as the editor shows it by now."""
        shown = {}
        for update in (each["update"] for each in self.updates if "toolCallId" in each["update"]):
            assert (update["sessionUpdate"] == "tool_call") == (update["toolCallId"] not in shown), update
            shown.setdefault(update["toolCallId"], {}).update(update)
        return list(shown.values())


@contextlib.asynccontextmanager
async def _editing(folder, ends, capabilities):
    from rienda.views.acp.server import schema  # by way of rienda, whose import of the SDK is the quicker

    async with ends as (writer, reader, _):
        editor = Editor(folder, writer, reader)
        try:
            given = schema.ClientCapabilities.model_validate(capabilities or {})
            editor.greeting = await editor.agent.initialize(protocol_version=1, client_capabilities=given)
            yield editor
        finally:
            await editor.agent.close()
    for sent in editor.updates:
        read = schema.SessionNotification.model_validate(sent)
        assert read.model_dump(mode="json", by_alias=True, exclude_unset=True) == sent


def editor(workspace, model, capabilities=None, plan=False, **options):
    from rienda.views.acp.server import AcpServer

    def make_agent(**arguments):
        extensions = [*options.get("extensions", ()), *arguments["extensions"]]
        return Agent.from_project(**{**options, **arguments, "model": model, "extensions": extensions})

    def serve(inlet, outlet):
        return AcpServer(make_agent, Project.find, inlet, outlet, keep=True, plan=plan, with_mcp=True).serve()

    return _editing(workspace, _in_loop(serve), capabilities)


def editor_process(folder, *arguments):
    return _editing(folder, _in_process(folder, "--mode", "acp", *arguments), None)
