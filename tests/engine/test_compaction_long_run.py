"""Two hundred turns in a window of 8,000 tokens, against a provider that counts them and refuses an overflow."""

import base64
import json
import random
import re
from itertools import pairwise

import pytest
from support.project import put
from support.provider import Call, Fail, Say

from rienda import Agent

WINDOW, TURNS = 8_000, 200
RULE = "Never push to the remote."
WORDS = ["the", "cart", "applies", "each", "coupon", "before", "shipping", "and", "rounds", "totals", "twice"]
LINES = {
    "prose": lambda dice: " ".join(dice.choices(WORDS, k=12)),
    "base64": lambda dice: base64.b64encode(dice.randbytes(57)).decode(),
    "numbers": lambda dice: ",".join(str(dice.randrange(10**6)) for _ in range(10)),
    "chinese": lambda dice: "".join(chr(dice.randrange(0x4E00, 0x9FA0)) for _ in range(30)),
}


def count(value):
    """Harsher than real tokenizers, and unlike rienda's estimate: four letters, or any other character, is a token."""
    return len(re.findall(r"[a-z]{1,4}|\S", json.dumps(value, ensure_ascii=False)))


class Counting:
    """Reads files, and now and then says a lot or reads several at once."""

    def __init__(self, line):
        self.line, self.dice = line, random.Random(1)
        self.turns = self.summaries = self.refused = 0

    def __call__(self, request):
        body = request.body
        tokens = count([body.get(part) for part in ("system", "tools", "messages")])
        if tokens > WINDOW:
            self.refused += 1
            return Fail(400, json.dumps({"error": {"message": f"prompt is too long: {tokens} tokens"}}))
        say = self.work() if "tools" in body else self.summarise()
        say.tokens = tokens, count([say.text, *(call.text for call in say.calls)])
        return say

    def summarise(self):
        self.summaries += 1
        return Say("## Goal\nRead the files.\n## Constraints\nNone.\n## Progress\n" + "Read some more. " * 40)

    def work(self):
        self.turns += 1
        if self.turns == TURNS:
            return Say("Done.")
        text = "\n".join(self.line(self.dice) for _ in range(self.dice.choice([0, 1, 1, 6])))
        files = self.dice.sample(range(8), self.dice.choice([1, 1, 1, 4]))
        return Say(text, [Call("read", {"path": f"{file}.txt", "offset": self.turns % 7 + 1}) for file in files])


@pytest.mark.parametrize(
    ("kind", "wire"), [("prose", "openai"), ("base64", "anthropic"), ("numbers", "openai"), ("chinese", "anthropic")]
)
@pytest.mark.sampled(4)
async def test_a_long_run_never_overflows_and_keeps_its_first_constraint(workspace, provider, kind, wire):
    model = Counting(LINES[kind])
    put(workspace, {f"{n}.txt": "\n".join(model.line(model.dice) for _ in range(8 + n**3)) for n in range(8)})
    provider.play(*[model] * 2_000)
    settings = {"models": {f"{wire}/scripted": {"context": WINDOW}}, "limits": {"repeats": 1_000}}
    async with Agent(f"{wire}/scripted", workspace=workspace, settings=settings) as agent:
        agent.subscribe((events := []).append)
        result = await agent.run(f"Read every file. {RULE}")
    assert (result.status, result.text, result.turns, model.refused) == ("unverified", "Done.", TURNS, 0)
    assert model.summaries > 3
    assert RULE in provider.requests[-1].user_texts[0]

    turns = [request.raw for request in provider.requests if "tools" in request.body]
    marks = "".join({"assistant": "a", "reset": "r", "compaction": "r"}.get(event.type, "") for event in events)
    extended = [later.startswith(earlier[:-2]) for earlier, later in pairwise(turns)]
    assert extended == [not between for between in marks.split("a")[1:-1]]
