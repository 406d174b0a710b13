"""A language server or debug adapter that does what its script says, for what no real one does on demand.

The script maps a method or command to its answer: {"result": …}, with "first" for messages to send before it (so many
"times") and a file that it "writes"; or "crash", "hang", or {"raw": text}. What the client says to the server's own
requests is kept in `heard.jsonl`. It pushes a diagnostic for each line with BAD in it.
"""

import json
import subprocess
import sys
import time

script = json.loads(sys.argv[1])


def send(message):
    body = json.dumps(message).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    sys.stdout.buffer.flush()


def push(document, text):
    places = [{"line": number, "character": 0} for number, line in enumerate(text.split("\n")) if "BAD" in line]
    found = [{"range": {"start": at, "end": at}, "message": "bad"} for at in places]
    for version, diagnostics in ((document["version"], found), (document["version"] - 1, [])):  # the second is stale
        params = {"uri": document["uri"], "version": version, "diagnostics": diagnostics}
        send({"method": "textDocument/publishDiagnostics", "params": params})


while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    name, params = message.get("method", message.get("command")), message.get("params")
    answer = script.get(name, {"result": {"capabilities": {}} if name == "initialize" else None})
    if name is None or message.get("type") == "response":
        with open("heard.jsonl", "a") as file:
            print(json.dumps(message), file=file)
    elif answer in ("crash", "hang"):
        subprocess.Popen(["bash", "-c", "sleep 300; :", *sys.argv[2:]], start_new_session=answer == "hang")
        open("reached", "w").close()
        time.sleep(300) if answer == "hang" else sys.exit("out of cheese")
    elif "raw" in answer:
        print(answer["raw"], end="", flush=True)
    elif name == "textDocument/didOpen":
        push(params["textDocument"], params["textDocument"]["text"])
    elif name == "textDocument/didChange":
        push(params["textDocument"], params["contentChanges"][0]["text"])
    elif "id" in message or "seq" in message:
        if "writes" in answer:
            open(answer["writes"], "w").close()
        for other in answer.get("first", []) * answer.get("times", 1):
            send(other)
        if "id" in message:
            send({"id": message["id"], "result": answer["result"]})
        else:
            reply = {"type": "response", "request_seq": message["seq"], "command": name, "success": True}
            send(reply | {"body": answer.get("result")})
