"""What the companion's tests share."""

import asyncio
import json

from rienda.apps.companion.companion import Visitor

EVERYTHING = {"level": "beginner", "segment": "founder", "goal": "automate my invoices"}


def declaring(text="Noted.", **facts):
    return f"{text} <declare>{json.dumps(facts)}</declare>"


def change(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def stored_bytes(site):
    return b"".join(path.read_bytes() for path in (site / "data").iterdir())


async def say(companion, message="Hello.", user="ana", address=None, language=None):
    """The pieces of the answer, as (kind, text)."""
    pieces = []
    await companion.answer(Visitor(user, address, language), message, pieces.append)
    return [(piece.kind, piece.text) for piece in pieces if piece.kind != "restart"]


async def kinds(*arguments, **keywords):
    return [kind for kind, _ in await say(*arguments, **keywords)]


class Gate:
    """A step of a ScriptedModel that waits until it is `opened`."""

    def __init__(self, reply):
        self.reply, self.reached, self.opened = reply, asyncio.Event(), asyncio.Event()

    async def __call__(self, seen):
        self.reached.set()
        await self.opened.wait()
        return self.reply
