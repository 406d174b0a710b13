"""One run in each view. Each turn streams 25 deltas of Markdown, and reads 2 KB of real code."""

import json
import sys
import typing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from support.project import put
from support.provider import Call, Say, Stream, chat_frames

from scaling.model import LAST, PROSE

UNIT, SIZES = "turns", (1, 100, 500)
CODE = Path(typing.__file__).read_text()
PROGRAM = """
import asyncio, rienda
async def main():
    async with rienda.Agent.from_project(".") as agent:
        print((await agent.run("Go.")).text)
asyncio.run(main())
"""


def steps(turns):
    deltas = [chat_frames(Say(PROSE[at : at + 4]))[0] for at in range(0, len(PROSE), 4)]
    for turn in range(turns - 1):
        yield Stream(
            deltas + chat_frames(Say(calls=[Call("read", {"path": "cart.py", "offset": turn + 1, "limit": 50})]))
        )


def follow(link, prompt=None, until=LAST):
    """Does what the page does: reads the events until one holds a text, perhaps after sending a prompt."""
    address = urlsplit(link)
    headers = {"Authorization": f"Bearer {address.fragment}", "Content-Type": "application/json"}
    events, commands = HTTPConnection(address.netloc), HTTPConnection(address.netloc)
    events.request("GET", "/api/events", headers=headers)
    stream = events.getresponse()
    if prompt:
        commands.request("POST", "/api/commands", json.dumps({"type": "prompt", "message": prompt}), headers)
        assert commands.getresponse().status == 200
    assert any(until.encode() in line for line in stream)
    events.close()
    commands.close()


def rows(stage, turns):
    put(stage.work, {"cart.py": CODE})

    def printed(*arguments, **options):
        stage.run(*arguments, says=LAST, **options)

    def rpc():
        with stage.started("--mode", "rpc") as peer:
            peer.prompt()

    def acp():
        with stage.started("--mode", "acp") as peer:
            peer.request("initialize", protocolVersion=1)
            session = peer.request("session/new", cwd=str(stage.work), mcpServers=[])["sessionId"]
            peer.request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go."}])

    def page():
        with stage.started("serve") as peer:
            follow(peer.line_with("http://"), "Go.")

    def terminal():
        with stage.terminal() as keyboard:
            keyboard.send("Go.")
            keyboard.see(LAST)

    views = {
        "print": lambda: printed("-p", "Go."),
        "JSON": lambda: printed("--mode", "json", "Go."),
        "RPC": rpc,
        "ACP": acp,
        "the web page's server": page,
        "terminal": terminal,
        "Python API": lambda: printed("-c", PROGRAM, program=sys.executable),
    }
    for name, view in views.items():
        stage.model.play(*steps(turns))
        stage.model.last = b""
        view()
        assert stage.model.last.count(b'"tool_call_id"') == turns - 1, name
        yield name, stage.cost
