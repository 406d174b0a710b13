"""The longest that drawing holds up a frame while a 100 KB answer streams or is replayed, in CPU milliseconds.

A frame is one delta, `finished` and `live`. A keystroke waits for one frame at most, and should echo within 16 ms.
Each frame counts with its best of three runs, so that a pause of the machine is not taken for the renderer's.

Usage: render.py [WIDTH]
"""

import sys
import time

from rienda.core.events import TextDelta
from rienda.core.messages import AssistantMessage, Text
from rienda.core.usage import Usage
from rienda.views.terminal.render import Transcript, warm_up

SIZE, DELTA, RUNS = 100_000, 80, 3
SENTENCE = "The **discount** is applied in `total()`, once for *each* line; see [the notes](docs/cart.md). "
CODE = 'def total(cart, off=0.1):\n    return sum(p * q for p, q in cart) * (1 - off)  # "net"\n'
ROW = "| `cart.py` | 120 | The **discount** is applied once |\n"
ANSWERS = {  # a start, and what is repeated after it
    "mixed": ("", f"## Cause\n\n{SENTENCE * 3}\n\n- {SENTENCE}\n- {SENTENCE}\n\n```python\n{CODE * 3}```\n\n"),
    "one paragraph": ("", SENTENCE),
    "one fence": ("```python\n", CODE),
    "one line of code": ("```js\n", "f(a,'b',1);"),
    "one table": ("| File | Lines | Note |\n|---|--:|---|\n", ROW),
    "tiny cells": ("|a" * 12 + "|\n" + "|-" * 12 + "|\n", "|1" * 12 + "|\n"),
    "one word": ("", "x"),
    "CJK and emoji": ("", "割引は一度だけ適用されます👩‍💻"),
    "unclosed markup": ("", "*a **b [c]( _d ``"),
    "blank lines": ("", "\n"),
}


def frames(events, width):
    transcript, pending = Transcript(colour=True), list(reversed(events))
    while pending or transcript.behind:
        start = time.thread_time()
        if pending:
            transcript.feed(pending.pop())
        transcript.finished(width)
        transcript.live(width, 20)
        yield (time.thread_time() - start) * 1000


def measure(events, width):
    best = [min(times) for times in zip(*(list(frames(events, width)) for _ in range(RUNS)), strict=False)]
    return f"{max(best):8.1f} {sum(best):8.0f}"


def main(width=100):
    start = time.thread_time()
    warm_up()
    print(f"warm_up: {(time.thread_time() - start) * 1000:.0f}")
    print(f"{'':18}{'streamed':>17} {'replayed':>17}\n{'':18}{'   worst    total':>17} {'   worst    total':>17}")
    for name, (opening, repeated) in ANSWERS.items():
        text = opening + repeated * (SIZE // len(repeated.encode()))
        message = AssistantMessage(parts=(Text(text),), model="model", stop="done", usage=Usage())
        deltas = [TextDelta(text=text[at : at + DELTA]) for at in range(0, len(text), DELTA)]
        print(f"{name:18}{measure([*deltas, message], width)} {measure([message], width)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
