"""How long a keystroke takes to show in the real terminal interface, when idle and while a 100 KB answer streams."""

import os
import select
import statistics
import time

from shared import scratch
from support.provider import Provider, Say, Stream, chat_frames
from support.terminal import Terminal

SECTION = (
    "## A heading\n\nSome **prose** with `code` in it, " + "and many more words " * 20 + "\n\n- one\n- two\n\n"
    "```python\n" + "def total(cart):\n    return sum(line.price for line in cart)  # in cents\n" * 5 + "```\n\n"
)
ANSWER = SECTION * (100_000 // len(SECTION) + 1)
KEYS = "абвгдежзийклмнопрстуфхцчшщ"  # none of them is in the answer


def echo_times(terminal, count):
    """The raw output is searched, because emulating the screen would take longer than drawing it."""
    for number in range(count):
        key, seen, began = KEYS[number % len(KEYS)].encode(), b"", time.perf_counter()
        os.write(terminal.master, key)
        while key not in seen:
            seen = seen[-1:] + os.read(terminal.master, 1 << 16)
        yield (time.perf_counter() - began) * 1000
        os.write(terminal.master, b"\x7f")
        while time.perf_counter() < began + 0.047:
            if select.select([terminal.master], [], [], 0.002)[0]:
                os.read(terminal.master, 1 << 16)


def main():
    provider = Provider()
    deltas = [chat_frames(Say(ANSWER[at : at + 40]))[0] for at in range(0, len(ANSWER), 40)]
    provider.play(Stream([*(part for delta in deltas for part in (delta, 0.004)), *chat_frames(Say())]))
    with scratch(provider.url) as workspace:
        terminal = Terminal(workspace, "--model", "openai/scripted", columns=120, rows=40)
        terminal.idle()
        time.sleep(1)
        samples = {"idle": list(echo_times(terminal, 50))}
        terminal.send("Go on at length.")
        terminal.see("A heading")
        samples["streaming"] = list(echo_times(terminal, 180))
        terminal.close()
    provider.close()
    for name, times in samples.items():
        median, high = statistics.median(times), statistics.quantiles(times, n=100)[94]
        print(f"{name:<10} median {median:5.1f} ms   95% within {high:5.1f} ms   worst {max(times):5.1f} ms")


if __name__ == "__main__":
    main()
