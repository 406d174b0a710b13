"""A tool call as an editor shows it: its kind, its title, the files that it is about, and its diffs."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

from rienda.core.entries import ApprovalRequest
from rienda.core.history import Written
from rienda.core.messages import Call, ToolResult
from rienda.core.text import from_json, inert, one_line, visible
from rienda.views.acp.content import fenced, text_block
from rienda.views.acp.wire import Json

Blobs = Callable[[str], bytes | None]

_KINDS = {
    "read": "read",
    "ls": "read",
    "write": "edit",
    "edit": "edit",
    "grep": "search",
    "find": "search",
    "toolbox": "search",
    "bash": "execute",
    "check": "execute",
    "codemode": "execute",
    "fetch": "fetch",
    "network": "fetch",
    "task": "think",
    "todo": "think",
}
_EMPTY = "-1: \n"  # how a preview shows that there was nothing
_LARGEST_DIFF = 1 << 20


def heading(call_id: str, name: str, subject: str) -> Json:
    title = subject if name == "bash" and subject else f"{name} {subject}"
    return {"toolCallId": call_id, "title": one_line(inert(title), 200), "kind": _KINDS.get(name, "other")}


def proposed(call: Call, cwd: str) -> Json:
    """The model wrote the arguments, so they may be anything."""
    arguments: Any = {}
    with contextlib.suppress(ValueError):
        arguments = from_json(call.arguments)
    arguments = arguments if isinstance(arguments, dict) else {}
    subjects = (arguments.get(key) for key in ("command", "pattern", "path", "url"))
    shown = heading(call.id, call.name, next((subject for subject in subjects if isinstance(subject, str)), ""))
    if shown["kind"] in ("read", "edit", "search") and isinstance(path := arguments.get("path"), str):
        location: Json = {"path": _absolute(path, cwd)}
        if type(line := arguments.get("offset")) is int and 0 < line < 1 << 31:
            location["line"] = line
        shown["locations"] = [location]
    return shown | {"status": "pending", "rawInput": arguments}


def finished(result: ToolResult, blobs: Blobs) -> Json:
    diffs = [diff for written in result.written if (diff := _diff(written, blobs))]
    shown = {"toolCallId": result.call_id, "status": "failed" if result.error else "completed"}
    if diffs and len(diffs) == len(result.written) and not result.error:
        return shown | {"content": diffs, "locations": list(map(_first_change, diffs))}
    return shown | {"content": [*diffs, output(result.text)]}


def to_approve(request: ApprovalRequest, call_id: str, cwd: str) -> Json:
    """What is approved must be what is seen, so the subject comes whole, however the title is cut."""
    opens = f"\nopens, for this call: {', '.join(request.opens)}" if request.opens else ""
    content = [output(visible(f"{request.subject}\n\n{request.reason}\nrule: {request.rule}{opens}"))]
    if request.preview:
        rows = [(row[:1], row.partition(": ")[2]) for row in request.preview.removeprefix(_EMPTY).split("\n")]
        old, new = ("".join(f"{line}\n" for sign, line in rows if sign == side) for side in "-+")
        content.insert(0, {"type": "diff", "path": _absolute(request.subject, cwd), "oldText": old, "newText": new})
    return heading(call_id, request.tool, visible(request.subject)) | {"status": "pending", "content": content}


def output(text: str) -> Json:
    return {"type": "content", "content": text_block(fenced(text))}


def _absolute(path: str, cwd: str) -> str:
    return os.path.normpath(os.path.join(cwd, os.path.expanduser(path.replace("\0", ""))))


def _diff(written: Written, blobs: Blobs) -> Json | None:
    """None for a file that is very large, or whose copy has gone."""
    before, after = blobs(written.before) if written.before else b"", blobs(written.after)
    if before is None or after is None or max(len(before), len(after)) > _LARGEST_DIFF:
        return None
    old = before.decode(errors="replace") if written.before else None
    return {"type": "diff", "path": written.path, "oldText": old, "newText": after.decode(errors="replace")}


def _first_change(diff: Json) -> Json:
    pairs = zip((diff["oldText"] or "").split("\n"), lines := diff["newText"].split("\n"), strict=False)
    line = next((number for number, (old, new) in enumerate(pairs, 1) if old != new), len(lines))
    return {"path": diff["path"], "line": line}
