"""A model provider on loopback that plays a script over any of the wires, and records its requests."""

import contextlib
import json
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.servers import serve_in_a_thread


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
    cached: int = 0  # of the input tokens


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
    usage["prompt_tokens_details"] = {"cached_tokens": say.cached}
    return [*frames, {**chunk({}), "choices": [], "usage": usage}, b"data: [DONE]\n\n"]


def messages_frames(say):
    usage = {"input_tokens": say.tokens[0] - say.cached, "cache_read_input_tokens": say.cached, "output_tokens": 1}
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


def response_events(items, say):
    """The stream of a response that holds these output `items`, each given with the deltas that announce it."""
    usage = {
        "input_tokens": say.tokens[0],
        "input_tokens_details": {"cached_tokens": say.cached, "cache_write_tokens": 0},
        "output_tokens": say.tokens[1],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": sum(say.tokens),
    }
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    kinds = {
        "message": {"type": "response.output_text.delta", "content_index": 0, "logprobs": []},
        "function_call": {"type": "response.function_call_arguments.delta"},
        "reasoning": {"type": "response.reasoning_summary_text.delta", "summary_index": 0},
    }
    events = [{"type": "response.created", "response": response}]
    for index, (item, deltas) in enumerate(items):
        events += [{**kinds[item["type"]], "item_id": item["id"], "output_index": index, "delta": d} for d in deltas]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    cut = {"incomplete_details": {"reason": "max_output_tokens"}} if say.truncated else {}
    events.append(
        {"type": f"response.{'incomplete' if cut else 'completed'}", "response": {**response, "usage": usage, **cut}}
    )
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def message_item(*pieces, **fields):
    content = [{"type": "output_text", "text": "".join(pieces), "annotations": []}]
    return {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": content,
        **fields,
    }, pieces


def call_item(call):
    item = {"type": "function_call", "id": "fc_1", "status": "completed"}
    return {**item, "call_id": call.id, "name": call.name, "arguments": call.text}, [call.text]


def responses_frames(say):
    return response_events([*([message_item(say.text)] if say.text else []), *map(call_item, say.calls)], say)


def _as_object(call):
    """Where arguments travel as an object, they cannot be broken, only wrong."""
    with contextlib.suppress(ValueError):
        if isinstance(arguments := json.loads(call.text), dict):
            return arguments
    return {}


def candidate(*parts, **fields):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}]}


def gemini_frames(say):
    usage = {"promptTokenCount": say.tokens[0], "cachedContentTokenCount": say.cached}
    usage |= {"candidatesTokenCount": 1, "thoughtsTokenCount": say.tokens[1] - 1}
    calls = [candidate({"functionCall": {"id": c.id, "name": c.name, "args": _as_object(c)}}) for c in say.calls]
    end = candidate({"text": ""}, finishReason="MAX_TOKENS" if say.truncated else "STOP")
    return [candidate({"text": say.text}), *calls, {**end, "usageMetadata": usage}]


def line(**fields):
    return json.dumps(fields).encode() + b"\n"


def ollama_frames(say):
    calls = [{"id": call.id, "function": {"name": call.name, "arguments": _as_object(call)}} for call in say.calls]
    counts = {"prompt_eval_count": say.tokens[0], "eval_count": say.tokens[1]}
    return [
        line(message={"role": "assistant", "content": say.text, "tool_calls": calls}, done=False),
        line(done=True, done_reason="length" if say.truncated else "stop", **counts),
    ]


_FRAMES = {
    "/messages": messages_frames,
    "/responses": responses_frames,
    ":stream": gemini_frames,
    "/api/chat": ollama_frames,
}


@dataclass
class Request:
    path: str
    headers: dict
    raw: bytes
    port: int  # the client's, which tells connections apart

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def conversation(self):
        body = self.body
        return next(body[name] for name in ("messages", "input", "contents") if name in body)

    @property
    def max_output(self):
        body = self.body
        return body.get("max_tokens") or body.get("max_output_tokens") or body["generationConfig"]["maxOutputTokens"]

    def _pieces(self):
        """Each call, result and other message as (kind, call id, text or arguments), on any wire."""
        for message in self.conversation:
            role, content = message.get("role"), message.get("content") or message.get("parts") or ""
            if role == "tool":
                yield "result", message["tool_call_id"], content
            elif message.get("type") == "function_call_output":
                yield "result", message["call_id"], _text(message["output"])
            elif message.get("type") == "function_call":
                yield "call", message["call_id"], message["arguments"]
            elif role:
                for block in [{"text": content}] if isinstance(content, str) else content:
                    yield from _block_pieces(role.replace("model", "assistant"), block)
                yield from (("call", c["id"], c["function"]["arguments"]) for c in message.get("tool_calls", ()))

    @property
    def arguments(self):
        return [
            json.loads(given) if isinstance(given, str) else given
            for kind, _, given in self._pieces()
            if kind == "call"
        ]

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


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _block_pieces(role, block):
    if block.get("type") == "tool_result":
        yield "result", block["tool_use_id"], _text(block["content"])
    elif block.get("type") == "tool_use":
        yield "call", block["id"], block["input"]
    elif call := block.get("functionCall"):
        yield "call", call["id"], call["args"]
    elif result := block.get("functionResponse"):
        yield "result", result["id"], "".join(result["response"].values())
    elif "text" in block:
        yield role, None, block["text"]


class Provider(ThreadingHTTPServer):
    """A step is text, a Call, a list of Calls, a Say, Fail, Stream, Hold or Drop, or a function giving one."""

    daemon_threads = True
    request_queue_size = 128  # it may play every provider at once, and a dropped connection is retried after a second

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models = []
        self.shown = {}  # what Ollama says of a model
        self.steps = []
        self.requests = []
        self.closing = threading.Event()
        self._stop = serve_in_a_thread(self)

    def play(self, *steps):
        self.steps, self.requests = list(steps), []

    def handle_error(self, request, client_address):
        """A client that goes away mid-reply is part of many tests."""

    def close(self):
        self.closing.set()
        self._stop()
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
        if self.path == "/api/show":
            self._fail(Fail(200, json.dumps(self.server.shown)))
            return
        request = Request(self.path, headers, raw, self.client_address[1])
        self.server.requests.append(request)
        step = self.server.steps.pop(0) if self.server.steps else Fail(400, "the script has run out")
        step = Fail(400, "a call and its result are not paired") if not request.is_paired else step
        step = step(request) if callable(step) else step
        if isinstance(step, str | Call | list):
            step = Say(step) if isinstance(step, str) else Say(calls=step if isinstance(step, list) else [step])
        if isinstance(step, Say):
            step = Stream(next((frames for mark, frames in _FRAMES.items() if mark in self.path), chat_frames)(step))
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
