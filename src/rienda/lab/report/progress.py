"""An experiment's progress: a bar on a terminal, and elsewhere a line for each trial."""

import os
import time
from collections.abc import Sequence
from typing import TextIO

from rienda.core.text import dollars, inert, one_line
from rienda.lab.outcome import Outcome

_WIDTH = 24


class Bar:
    def __init__(self, stream: TextIO) -> None:
        self._stream, self._live = stream, stream.isatty()
        self._began, self._resumed = time.monotonic(), -1

    def __call__(self, outcomes: Sequence[Outcome], planned: int, spent: float) -> None:
        done = len(outcomes)
        if self._resumed < 0:
            self._resumed = done
            if done:
                print(f"{done} of {planned} trials were run before, and are kept.", file=self._stream)
        if self._live:
            line = self._bar(outcomes, planned, spent)[
                : (os.get_terminal_size(self._stream.fileno()).columns or 80) - 1
            ]
            print(f"\r{line}\x1b[K", end="", file=self._stream, flush=True)
        elif done > self._resumed:
            last = outcomes[-1]
            ending = f"error: {one_line(last.error)}" if last.error else "passed" if last.passed else "failed"
            print(inert(f"[{done}/{planned}] {last.task}, {last.variant}, {last.repeat}: {ending}"), file=self._stream)

    def _bar(self, outcomes: Sequence[Outcome], planned: int, spent: float) -> str:
        done, errors = len(outcomes), sum(bool(outcome.error) for outcome in outcomes)
        filled = _WIDTH * done // planned
        parts = [f"{'█' * filled}{'░' * (_WIDTH - filled)} {done}/{planned}"]
        parts += [f"{sum(bool(o.passed) for o in outcomes)} passed", *[f"{errors} not counted"] * bool(errors)]
        parts += [dollars(spent)] if spent else []
        if done > self._resumed:
            minutes, seconds = divmod((time.monotonic() - self._began) / (done - self._resumed) * (planned - done), 60)
            parts.append(f"{minutes:.0f}:{int(seconds):02} left")
        return " · ".join(parts)

    def close(self) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=self._stream, flush=True)
