"""A long session, and all that reads it. A prompt takes 20 turns: 16 reads of real code, 2 edits, a command, a reply.

The model's window is 200,000 tokens, so the larger sessions are pruned and summarised as they go.
"""

import json
import typing
from pathlib import Path

from support.project import commit
from support.provider import Call, Say

from scaling.model import PROSE
from scaling.views import follow

UNIT, SIZES = "turns", (20, 500, 5_000)
CODE, TURNS_A_PROMPT = Path(typing.__file__).read_text(), 20


def steps(prompt):
    for turn in range(16):
        yield Say(PROSE, [Call("read", {"path": "cart.py", "offset": (prompt * 16 + turn) % 3000 + 1, "limit": 50})])
    for value in (2 * prompt, 2 * prompt + 1):
        yield Call("edit", {"path": "count.py", "edits": [{"old": f"n = {value}\n", "new": f"n = {value + 1}\n"}]})
    yield Call("bash", {"command": f"echo {prompt} >> log.txt"})


def pi_session(turns, cwd):
    yield {"type": "session", "version": 1, "cwd": cwd}
    for turn in range(turns):
        call = {"type": "toolCall", "id": f"c{turn}", "name": "read", "arguments": {"path": "cart.py"}}
        result = {"toolCallId": f"c{turn}", "toolName": "read", "content": [{"type": "text", "text": CODE[:2000]}]}
        messages = [{"role": "user", "content": "Go."}] * (turn % TURNS_A_PROMPT == 0)
        messages += [{"role": "assistant", "content": [call]}, {"role": "toolResult", **result}]
        yield from ({"type": "message", "message": message} for message in messages)


def rows(stage, turns):
    commit(stage.work, {"cart.py": CODE, "count.py": "n = 0\n"})
    run, prompts, cwd = stage.run, turns // TURNS_A_PROMPT, str(stage.work)
    with stage.started("--mode", "rpc") as peer:
        for prompt in range(prompts):
            stage.model.play(*steps(prompt))
            session = peer.prompt(f"Do step {prompt}." + " It is the ultimate." * (prompt == prompts - 1))["session"]
    assert (stage.work / "count.py").read_text() == f"n = {2 * prompts}\n"
    yield "run it", stage.cost

    yield "sessions", run("sessions", says=session)
    yield "export a page", run("sessions", "--export", session, stage.folder / "session.html", says="Saved")
    yield "export ATIF", run("sessions", "--export", session, stage.folder / "session.json", says="Saved")
    yield "stats", run("stats", says="scripted")
    yield "diagnose", run("diagnose")
    with stage.started("--mode", "rpc", "-c") as peer:
        assert len(peer.command("get_entries")["entries"]) > turns
    yield "RPC: get_entries", stage.cost
    with stage.started("--mode", "acp") as peer:
        peer.request("initialize", protocolVersion=1)
        peer.request("session/load", sessionId=session, cwd=cwd, mcpServers=[])
    yield "ACP: load", stage.cost
    with stage.started("serve", "-c") as peer:
        follow(link := peer.line_with("http://"), until="ultimate")
        in_browser = stage.open_page(link, "ultimate")
    yield "serve", stage.cost
    yield "its page in Chromium", in_browser

    with stage.terminal("-c") as keyboard:
        keyboard.send("/tree")
        keyboard.see("Go to")
    yield "terminal: resume, /tree", stage.cost
    with stage.terminal("-c") as keyboard:
        keyboard.send("/undo")
        keyboard.see("2 files put back")
    yield "terminal: resume, /undo", stage.cost
    yield "resume", stage.play(flags=("-c",))
    yield "fork", stage.play(flags=("--fork", session))
    with stage.started("--mode", "rpc", "--session", session) as peer:
        peer.command("rewind", entryId=peer.command("get_tree")["points"][0]["id"], files=True)
    assert (stage.work / "count.py").read_text() == "n = 0\n"
    yield "RPC: rewind to the start", stage.cost

    (foreign := stage.folder / "pi.jsonl").write_text("\n".join(map(json.dumps, pi_session(turns, cwd))))
    yield "import", run("import", foreign)
