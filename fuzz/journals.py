"""A damaged journal opens with every whole entry, or is refused. It then takes new entries, and can be forked."""

import contextlib
import json
import tempfile
from pathlib import Path

from rienda.core.errors import UsageError
from rienda.core.messages import UserMessage
from rienda.state.context import FOLDED, Context
from rienda.state.journal import Journal

WORDS = ["\n", "\r\n", "\0", " ", "\xef\xbb\xbf", "\xff", "{", "}", '"', "a", "b", "c", "seq", "parent", "offset"]
_HEADER = {"type": "session", "id": "s", "version": 1}
_CALL = {"call_id": "c", "name": "read"}
_ENTRIES = [
    {"type": "prefix", "system": "a", "tools": []},
    {"type": "user", "text": "a"},
    {"type": "assistant", "parts": [{"type": "call", "id": "c", "name": "read", "arguments": "{}"}], "model": "m"}
    | {"stop": "done", "usage": {"input": 1}},
    {"type": "call_start", "subject": "a", **_CALL},
    {"type": "tool_result", "text": "a", **_CALL},
    {"type": "reset", "reason": "a", "drop_images": True, "pruned": [["c", "a"]]},
    {"type": "compaction", "text": "a", "kept_from": "b", "tokens_before": 2, "tokens_after": 1},
    {"type": "of a later version"},
    _HEADER,
]
_WHOLE = b'\n{"type":"user","seq":1,"id":"whole","text":"a"}\n'
_FOLDER = tempfile.TemporaryDirectory()


def line(source, fields):
    whole = json.dumps(source.spoiled(fields)).encode() + b"\n"
    cut = whole[: source.pick(range(len(whole)))] + source.text(most=3).encode("latin-1")
    return source.pick([whole, whole, whole, cut])


def check(source):
    path, lines = Path(_FOLDER.name, "s.jsonl"), [line(source, _HEADER)]
    for seq in range(source.pick(range(8))):
        place = {"seq": seq, "id": source.pick("abcdef"), "parent": source.pick([None, *"abcdef"])}
        lines.append(line(source, source.pick(_ENTRIES) | place))
    if has_whole := source.pick([False, True]):
        lines.insert(source.pick(range(len(lines))) + 1, _WHOLE)
    path.write_bytes(before := source.give(b"".join(lines)))
    try:
        journal = Journal.open(str(path))
    except UsageError as error:
        assert not has_whole or "has format" in str(error)  # noqa: PT017
        assert path.read_bytes() == before
        return
    with contextlib.closing(journal):
        assert ("whole" in journal) == has_whole
        Context(journal.branch(*FOLDED)).unanswered()
        added, transcript = journal.append(UserMessage(text="new")), journal.transcript()
        assert [entry.id for entry in journal.fork(journal.head, None).transcript()] == [e.id for e in transcript]
    with contextlib.closing(Journal.open(str(path))) as again:
        assert again.transcript() == transcript
        assert transcript[-1] == added
    assert path.read_bytes().startswith(before)
