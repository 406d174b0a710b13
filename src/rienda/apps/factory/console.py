"""How the factory speaks to a person at a terminal."""

import asyncio
import os
import sys
import termios
import time
from collections.abc import Iterator, Sequence

from rienda.apps.factory import wording
from rienda.apps.factory.record import Enabled, Paused
from rienda.apps.factory.status import Status
from rienda.core.text import one_line, scrub, visible


def status_lines(status: Status, given: Sequence[str], *, in_full: bool) -> Iterator[str]:
    """`given` are the flags that a command which goes on with it has to repeat."""
    flags = "".join(f" {flag}" for flag in given)
    if in_full and status.request:
        yield f"{status.request.text}\n"
    yield f"{status.state:<8} {status.issue}: {one_line(status.title, 80)}"
    details = status.reason.split("\n")
    if status.autonomy:
        cost = "an unknown cost" if status.usd is None else f"${status.usd:.2f}"
        details.append(f"level {wording.level(status.autonomy)}; {status.tokens:,} tokens, {cost}")
    if status.state == "merged":
        details += [f"for you to run in production: {one_line(text, 500)}" for text in status.operations]
    elif status.request:
        details.append(f"to approve: rienda factory approve {status.issue} {status.request.digest[:16]}{flags}")
    elif status.state != "paused":
        again = " --again" if status.state in ("failed", "closed") else ""
        details.append(f"to carry on, if nothing is running: rienda factory run {status.issue}{again}{flags}")
    yield from (f"{'':9}{detail}" for detail in details if detail)


def recorded(entry: Enabled | Paused) -> str:
    if isinstance(entry, Enabled):
        deed = f"enabled {entry.what}"
    else:
        deed = f"paused it{entry.reason and ': '}{entry.reason}" if entry.paused else "lifted the pause"
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.time))
    return f"{when}  {entry.issue or 'all issues'}: {entry.by} {deed}"


def report(issue: str, text: str) -> None:
    print(plain(f"{issue}{issue and ': '}{text}"), file=sys.stderr, flush=True)


def plain(text: str) -> str:
    """For a terminal: no control characters, and what was fenced is indented, so it cannot pass for our own words."""
    lines, fence = [], ""
    for line in visible(scrub(text)).split("\n"):
        if fence:
            fence, shown = ("", []) if line == fence else (fence, [f"  │ {line}"])
        else:
            fence = line.removesuffix("text") if line.startswith("```") else ""
            shown = [] if fence else [line.removeprefix("### ")]
        lines += shown
    return "\n".join(lines)


class Console:
    """The terminal of the person who gave the command."""

    def is_attended(self) -> bool:
        """Not once it has hung up, or the command was sent to the background."""
        try:
            return os.tcgetpgrp(0) == os.getpgrp()
        except OSError:
            return False

    async def confirm(self, text: str, question: str) -> bool:
        termios.tcflush(0, termios.TCIFLUSH)  # what was typed earlier answers nothing
        print(f"\n{plain(text)}\n\n{question} [y/N] ", end="", file=sys.stderr, flush=True)
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(0, typed.set)
        try:
            await typed.wait()
        finally:
            loop.remove_reader(0)
        return os.read(0, 1024).strip().lower() in (b"y", b"yes")
