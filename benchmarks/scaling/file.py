"""One large text file: real code, repeated, with a line of its own at the end."""

import typing
from pathlib import Path

from support.project import put
from support.provider import Call

UNIT, SIZES = "KB", (10, 5_000, 50_000)
CODE, LARGEST_ATTACHMENT = Path(typing.__file__).read_bytes(), 16 << 20


def rows(stage, kilobytes):
    size, path = kilobytes * 1000, stage.work / "large.txt"
    put(stage.work, {path: (content := (CODE * (size // len(CODE) + 1))[:size] + b"\nthe needle is here\n")})
    read, lines = Call("read", {"path": "large.txt", "limit": 5}), content.count(b"\n")
    yield "read the start", stage.play(read, sent="Continue with")
    yield "read the end", stage.play(Call("read", {"path": "large.txt", "offset": lines}), sent="needle is here")
    yield "grep", stage.play(Call("grep", {"pattern": "needle"}), flags=("--tools", "+grep"), sent="is here")
    yield "cat", stage.play(Call("bash", {"command": "cat large.txt"}), sent="needle is here")

    def edit(old, new):
        return Call("edit", {"path": "large.txt", "edits": [{"old": old, "new": new}]})

    yield "edit", stage.play(edit("needle is here", "needle was here"), flags=("--check", "grep -q 'le was' large.txt"))
    yield "edit, with no match", stage.play(edit("the noodle was hare", "x"), sent="the needle was here")
    yield "checkpoint", stage.play(Call("bash", {"command": "echo more >> large.txt"}))
    assert "large.txt" in stage.output

    stage.model.play(edit("needle was here", "needle has gone"))
    with stage.terminal() as keyboard:
        keyboard.send("Go.")
        keyboard.see("nverified")
        keyboard.send("/diff")
        keyboard.see("@@")
        keyboard.send("/undo")
        keyboard.see("1 file put back")
    yield "terminal: edit, /diff, /undo", stage.cost

    yield "write over it", stage.play(read, Call("write", {"path": "large.txt", "content": "short\n"}))
    assert path.read_text() == "short\n"
    path.write_bytes(content)
    outcome = {"code": 2, "says": "is over"} if size > LARGEST_ATTACHMENT else {}
    yield "@mention (refused over 16 MB)", stage.run("-p", "--model", "llamacpp/scripted", "@large.txt", **outcome)
