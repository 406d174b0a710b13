"""A Pi session as a rienda journal. Each of Pi's entries becomes one of ours, so the whole tree carries over."""

import base64
import contextlib
from functools import partial
from typing import Any

import msgspec

from rienda.core.compaction import Compaction, Reset
from rienda.core.entries import Custom
from rienda.core.errors import UsageError
from rienda.core.events import Entry, Value
from rienda.core.messages import (
    I_RAN,
    AssistantMessage,
    Call,
    Image,
    Part,
    Reasoning,
    Stop,
    Text,
    ToolResult,
    UserMessage,
)
from rienda.core.text import from_json, scrub, to_json
from rienda.core.usage import Usage
from rienda.state.journal import Journal, new_id
from rienda.state.store import Store

Json = dict[str, Any]

_NEWEST_VERSION = 3
_LONGEST_LINE = 64 << 20  # a longer one counts as damage
_STOPS: dict[str, Stop] = {"length": "truncated", "aborted": "interrupted", "error": "interrupted"}


class PiSession(Value):
    """`entries` are by line number. `lost` names the lines that could not be read."""

    cwd: str
    entries: dict[int, Json]
    lost: list[str]


class Imported(Value):
    session: str
    messages: int
    lost: list[str]


def read(path: str) -> PiSession:
    entries, lost = dict[int, Json](), []
    try:
        with open(path, encoding="utf-8-sig", errors="replace", newline="\n") as file:
            for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
                with contextlib.suppress(ValueError):
                    if isinstance(entry := from_json(line), dict):
                        entries[number] = scrub(entry)
                if number not in entries and line.strip():
                    lost.append(f"line {number} is damaged")
                if line.strip() and next(iter(entries.values()), {}).get("type") != "session":
                    break  # the rest of some other file may be of any size
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    header = entries.pop(min(entries)) if entries else {}
    if header.get("type") != "session" or not isinstance(header.get("cwd"), str):
        raise UsageError(f"{path} is not a Pi session: it does not start with Pi's header, in UTF-8")
    if (version := header.get("version", 1)) not in range(1, _NEWEST_VERSION + 1):
        raise UsageError(f"{path} has Pi's format {version!r}, and rienda reads up to {_NEWEST_VERSION}")
    if version == 1:
        _link(list(entries.values()))
    if not any(entry.get("type") == "message" for entry in entries.values()):
        raise UsageError(f"{path} holds no messages")
    return PiSession(header["cwd"], entries, lost)


def _link(entries: list[Json]) -> None:
    """The first format is a list without ids, and points to an entry by its place after the header."""
    for place, entry in enumerate(entries, 1):
        entry |= {"id": str(place), "parentId": str(place - 1) if place > 1 else None}
        if "firstKeptEntryIndex" in entry:
            entry["firstKeptEntryId"] = str(entry["firstKeptEntryIndex"])


def save(session: PiSession, store: Store, workspace: str | None) -> Imported:
    with contextlib.closing(store.new_session(workspace)) as journal:
        translation, lost = _Translation(journal, store, _edits(session)), list(session.lost)
        for line, entry in session.entries.items():
            try:
                translation.add(entry)
            except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
                lost.append(f"line {line} is malformed ({error!r})")
        journal.append(Reset(reason="imported from Pi"))  # its reasoning is signed for another prefix
        journal.sync()
        names = [entry.get("name") for entry in session.entries.values() if entry.get("type") == "session_info"]
        if names and names[-1]:
            store.rename(journal.id, str(names[-1]))
        messages = sum(1 for _ in journal.newest(UserMessage, AssistantMessage, ToolResult))
        return Imported(journal.id, messages, lost)


def _edits(session: PiSession) -> dict[str, Json | None]:
    """The last edit of each entry on the active branch. None hides the entry from the model."""
    by_id = {str(entry.get("id")): entry for entry in session.entries.values()}
    edits: dict[str, Json | None] = {}
    entry: Json | None = next(reversed(session.entries.values()))
    while entry:
        if entry.get("type") == "context_edit":
            edits.setdefault(str(entry.get("targetId")), entry.get("replacement"))
        entry = by_id.pop(str(entry.get("parentId")), None)
    return edits


class _Translation:
    def __init__(self, journal: Journal, store: Store, edits: dict[str, Json | None]) -> None:
        self._journal, self._store, self._edits = journal, store, edits
        self._ours: dict[str | None, str | None] = {None: None}  # entry ids, by Pi's
        self._calls: dict[str, str] = {}  # the latest call with each of Pi's ids, which some providers use again

    def add(self, entry: Json) -> None:
        """What the model never saw is kept as it is. After a lost parent, the session goes on across the gap."""
        journal = self._journal
        journal.head = self._ours.get(entry.get("parentId"), journal.head)
        self._ours[entry["id"]] = journal.head  # if it turns out malformed, its children hang from its parent
        self._ours[entry["id"]] = journal.append(self._translate(entry) or Custom(name="pi", data=entry)).id

    def _translate(self, entry: Json) -> Entry | None:
        if (edit := self._edits.get(entry["id"], {})) is None:
            return None
        match entry["type"]:
            case "message":
                return self._message(entry["message"] | edit)
            case "custom_message":
                return self._message({**entry, "role": "custom"} | edit)
            case "branch_summary":
                return UserMessage(text=f"A summary of a branch that was left:\n\n{entry['summary']}", source="harness")
            case "compaction":
                return Compaction(
                    text=f"A summary of the conversation so far:\n\n{entry['summary']}",
                    kept_from=self._first_message_from(entry.get("firstKeptEntryId")),
                    tokens_before=int(entry.get("tokensBefore") or 0),
                    tokens_after=0,
                )
        return None

    def _first_message_from(self, first: str | None) -> str | None:
        branch, start = self._journal.lineage(self._journal.head), self._ours.get(first)
        kept = branch[branch.index(start) :] if start and start in branch else []
        return next((message.id for message in self._journal.read(kept, UserMessage, AssistantMessage)), None)

    def _message(self, message: Json) -> Entry | None:
        content = message.get("content") or []
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if (role := message["role"]) == "assistant":
            return self._reply(message, blocks)
        if role == "bashExecution" and not message.get("excludeFromContext"):
            ending = f"\n[Exit code {code}]" if (code := message.get("exitCode")) else ""
            return UserMessage(text=f"{I_RAN}{message['command']}\n{message['output']}{ending}", source="shell")
        text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
        images = tuple(self._image(block) for block in blocks if block["type"] == "image")
        if role == "toolResult":
            call, name = self._calls.get(message["toolCallId"], ""), str(message["toolName"])
            error = bool(message.get("isError"))
            return ToolResult(call_id=call, name=name, text=text or "[No output]", error=error, images=images)
        if role in ("user", "custom", "hookMessage") and (text or images):
            return UserMessage(text=text, images=images, source="person" if role == "user" else "harness")
        return None

    def _reply(self, message: Json, blocks: list[Json]) -> AssistantMessage | None:
        stop, parts = _STOPS.get(message.get("stopReason", ""), "done"), list[Part]()
        for block in blocks:
            if block["type"] == "text" and block["text"]:
                parts.append(Text(str(block["text"])))
            elif block["type"] == "thinking":
                parts.append(Reasoning(str(block["thinking"]), {}))
            elif block["type"] == "toolCall" and stop != "interrupted":  # Pi runs no call of a broken reply
                self._calls[block["id"]] = new_id()
                parts.append(Call(self._calls[block["id"]], str(block["name"]), to_json(block["arguments"]).decode()))
        if all(isinstance(part, Reasoning) for part in parts):
            return None
        model = f"{message.get('provider')}/{message.get('model')}"
        return AssistantMessage(parts=tuple(parts), model=model, stop=stop, usage=_usage(message.get("usage") or {}))

    def _image(self, block: Json) -> Image:
        return Image(self._store.put_blob(base64.b64decode(block["data"], validate=True)), str(block["mimeType"]))


def _usage(usage: Json) -> Usage:
    """Figures that make no sense are unknown, and no reason to lose the reply."""
    counts = {"input": "input", "cache_read": "cacheRead", "cache_write": "cacheWrite", "output": "output"}
    try:
        fields = {ours: usage.get(theirs, 0) for ours, theirs in counts.items()}
        return msgspec.convert({**fields, "cost": usage["cost"]["total"]}, Usage)
    except (KeyError, TypeError, ValueError):
        return Usage(cost=None)
