"""A model provider on loopback that plays a script over Chat Completions or Messages, and records its requests."""

import contextlib
import json
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    """`arguments` given as a string go out as they are, so they can be broken."""

    name: str
    arguments: dict | str
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:12]}")

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    tokens: tuple = (100, 10)  # input and output
    truncated: bool = False


@dataclass
class Fail:
    status: int
    body: str = '{"error": {"message": "scripted failure"}}'
    headers: dict = field(default_factory=dict)


@dataclass
class Stream:
    """Frames exactly as given: a dict is an event, bytes go out raw, and a number is a pause in seconds."""

    frames: list
    complete: bool = True  # otherwise the connection is dropped
    wait: float = 0  # before the headers


@dataclass
class Hold:
    """Sends the headers and `frames`, or nothing if there are none, and waits for the client to close."""

    frames: list = field(default_factory=list)
    hung_up: threading.Event = field(default_factory=threading.Event)


class Drop:
    """Closes the connection without a reply."""


def chat_frames(say):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}

    frames = [chunk({"role": "assistant", "content": say.text})]
    for index, call in enumerate(say.calls):
        head = {"index": index, "id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
        frames += [
            chunk({"tool_calls": [head]}),
            chunk({"tool_calls": [{"index": index, "function": {"arguments": call.text}}]}),
        ]
    frames.append(chunk({}, "length" if say.truncated else "tool_calls" if say.calls else "stop"))
    usage = {"prompt_tokens": say.tokens[0], "completion_tokens": say.tokens[1], "total_tokens": sum(say.tokens)}
    return [*frames, {**chunk({}), "choices": [], "usage": usage}, b"data: [DONE]\n\n"]


def messages_frames(say):
    usage = {"input_tokens": say.tokens[0], "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": say.text})] if say.text else []
    for call in say.calls:
        start = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        blocks.append((start, {"type": "input_json_delta", "partial_json": call.text}))
    frames = [{"type": "message_start", "message": message}]
    for index, (start, delta) in enumerate(blocks):
        frames += [
            {"type": "content_block_start", "index": index, "content_block": start},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    reason = "max_tokens" if say.truncated else "tool_use" if say.calls else "end_turn"
    ending = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": say.tokens[1]}}
    return [*frames, ending, {"type": "message_stop"}]


@dataclass
class Request:
    path: str
    headers: dict
    raw: bytes
    port: int  # the client's, which tells connections apart

    @property
    def body(self):
        return json.loads(self.raw)

    def _pieces(self):
        """Each call, result and other message as (kind, call id, text), on either wire."""
        for message in self.body["messages"]:
            content = message["content"]
            if message["role"] == "tool":
                yield "result", message["tool_call_id"], content
                continue
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if block["type"] == "tool_result":
                    yield "result", block["tool_use_id"], "".join(part.get("text", "") for part in block["content"])
                elif block["type"] == "tool_use":
                    yield "call", block["id"], ""
                elif block["type"] == "text":
                    yield message["role"], None, block["text"]
            yield from (("call", call["id"], "") for call in message.get("tool_calls", ()))

    @property
    def results(self):
        return {call_id: text for kind, call_id, text in self._pieces() if kind == "result"}

    @property
    def user_texts(self):
        return [text for kind, _, text in self._pieces() if kind == "user"]

    @property
    def is_paired(self):
        """Whether each call is answered once, before anything else is said, as real providers demand."""
        waiting = []
        for kind, call_id, _ in self._pieces():
            if kind == "call":
                waiting.append(call_id)
            elif kind == "result" and call_id in waiting:
                waiting.remove(call_id)
            elif kind == "result" or (waiting and kind != "assistant"):
                return False
        return not waiting


class Provider(ThreadingHTTPServer):
    """A step is text, a Call, a list of Calls, a Say, Fail, Stream, Hold or Drop, or a function giving one."""

    daemon_threads = True

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models = []
        self.steps = []
        self.requests = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def play(self, *steps):
        self.steps, self.requests = list(steps), []

    def handle_error(self, request, client_address):
        """A client that goes away mid-reply is part of many tests."""

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._fail(Fail(200, json.dumps({"data": [{"id": name} for name in self.server.models]})))

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        raw = self.rfile.read(size := int(headers["content-length"]))
        if len(raw) < size:
            return
        request = Request(self.path, headers, raw, self.client_address[1])
        self.server.requests.append(request)
        step = self.server.steps.pop(0) if self.server.steps else Fail(400, "the script has run out")
        step = Fail(400, "a call and its result are not paired") if not request.is_paired else step
        step = step(request) if callable(step) else step
        if isinstance(step, str | Call | list):
            step = Say(step) if isinstance(step, str) else Say(calls=step if isinstance(step, list) else [step])
        if isinstance(step, Say):
            step = Stream((messages_frames if self.path.endswith("/messages") else chat_frames)(step))
        if isinstance(step, Drop):
            self.close_connection = True
        elif isinstance(step, Hold):
            self._hold(step)
        else:
            (self._fail if isinstance(step, Fail) else self._stream)(step)

    def _hold(self, hold):
        self.close_connection = True
        if hold.frames:
            self._stream(Stream(hold.frames, complete=False))
        with contextlib.suppress(OSError):
            self.rfile.read(1)
        hold.hung_up.set()

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _fail(self, fail):
        body = fail.body.encode()
        self._head(fail.status, {"content-type": "application/json", "content-length": len(body), **fail.headers})
        self.wfile.write(body)

    def _stream(self, stream):
        self.server.closing.wait(stream.wait)
        self.close_connection = not stream.complete
        with contextlib.suppress(OSError):
            self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
            for frame in stream.frames:
                if isinstance(frame, int | float):
                    self.server.closing.wait(frame)
                    continue
                if isinstance(frame, dict):
                    named = f"event: {frame['type']}\n" if "type" in frame else ""
                    frame = f"{named}data: {json.dumps(frame)}\n\n".encode()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(frame), frame))
            if stream.complete:
                self.wfile.write(b"0\r\n\r\n")
