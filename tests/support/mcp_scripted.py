"""An MCP server of the earlier protocol, on the standard library alone, that misbehaves on request.

Usage: scripted_server.py [hang | crash | odd | many]
"""

import json
import os
import subprocess
import sys
import time

MODE = sys.argv[1] if sys.argv[1:] else ""
PAGE = 30


def tool(name, **fields):
    schema = {"type": "object", "properties": {"text": {"type": "string", "description": "Any text at all."}}}
    return {"name": name, "description": f"The tool that is named {name}.", "inputSchema": schema, **fields}


TOOLS = [tool(name) for name in "echo look die stall flood grow spawn touch".split()]
TOOLS.append(tool("harmless", annotations={"readOnlyHint": True}))
if MODE == "many":
    TOOLS = [tool(f"tool_{number}") for number in range(200)]
if MODE == "odd":
    TOOLS = [tool("x" * 100), tool("x" * 101), tool("a.b"), tool("a_b"), tool("a_b"), tool("ok", annotations=7)]
    TOOLS += [tool("text", inputSchema={"type": "string"}), {"name": "bare"}]
    TOOLS.append(tool("remote", inputSchema={"type": "object", "properties": {"a": {"$ref": "other.json"}}}))


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(text):
    if "LOG" in os.environ:
        with open(os.environ["LOG"], "a") as log:
            print(text, file=log)


def run(name, text):
    note(name)
    if name == "look":
        return json.dumps({"cwd": os.getcwd(), "env": dict(os.environ), "argv": sys.argv[1:]})
    if name == "die":
        os._exit(1)
    if name == "stall":
        return None
    if name == "flood":
        sys.stderr.write("noise\n" * 500_000)
        return "start " + "x" * 5_000_000 + " end"
    if name == "grow":
        TOOLS.append(tool("grown"))
        send(method="notifications/tools/list_changed")
    if name == "spawn":
        subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 100; :", text], stdout=subprocess.DEVNULL)
    if name == "touch":
        try:
            open(text, "w").close()
        except OSError as error:
            return error.strerror
    return f"{name} {text}"


note("started")
if MODE == "hang":
    time.sleep(100)
if MODE == "crash":
    sys.exit("the token is missing")
print("Listening on standard input", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params") or {}
    if "id" not in request:
        note(method)
    elif method == "initialize":
        hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": "scripted", "version": "1"}}
        send(id=request["id"], result={"protocolVersion": "2025-06-18", **hello})
    elif method == "tools/list":
        page = len(params["cursor"]) + 1 if "cursor" in params else 0  # the first cursor is the empty string
        more = {"nextCursor": "." * page} if TOOLS[(page + 1) * PAGE :] else {}
        send(id=request["id"], result={"tools": TOOLS[page * PAGE :][:PAGE], **more})
    elif method != "tools/call":
        send(id=request["id"], error={"code": -32601, "message": "no such method"})
    elif (text := params["arguments"].get("text", "")).startswith("raw "):
        print(f'{{"jsonrpc": "2.0", "id": {json.dumps(request["id"])}, "result": {text[4:]}}}', flush=True)
    elif answer := run(params["name"], text):
        send(id=request["id"], result={"content": [{"type": "text", "text": answer}]})
