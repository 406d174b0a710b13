"""The footer. As the room shrinks it gives up what matters least; a missing sandbox is the last thing to go."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from rienda.core.text import plural
from rienda.views.terminal.render.page import DIM, PLAIN, RED, YELLOW, Page, Span, cells, clean

if TYPE_CHECKING:
    from rienda.harness.state import State

_Fact = tuple[int, str, str]  # how much it matters, its text and its style
_BETWEEN = 2


def footer(state: State, *, width: int, colour: bool, branch: str | None, name: str, jobs: int) -> list[str]:
    page, usage = Page(width, colour), state.usage
    folder, model = _from_home(state.cwd), state.model
    if len(folder) > width // 2:
        folder = os.path.basename(folder)
    if len(model) > width // 3:
        model = model.rpartition("/")[2]
    place = [(3, folder, DIM), (2, branch or "", DIM), (1, name, DIM)]
    rules = [
        (4, plural(jobs, "job") if jobs else "", PLAIN),
        (5, state.mode if state.mode != "auto" else "", PLAIN),
        _sandbox(state.sandbox),
    ]
    spending = [
        _context(state.tokens, state.window),
        (1, f"{usage.cache_read / usage.prompt:.0%} cached" if usage.cache_read else "", DIM),
        (3, _cost(usage.cost) if usage.prompt or usage.output else "", DIM),
    ]
    return [_row(page, place, rules), _row(page, spending, [(4, model, DIM), (2, state.thinking or "", DIM)])]


def round_tokens(count: int) -> str:
    for size, unit in ((1_000_000, "M"), (1_000, "K")):
        if count >= size * 0.9995:
            return f"{count / size:.{int(count < size * 10)}f}".removesuffix(".0") + unit
    return str(count)


def _from_home(folder: str) -> str:
    home = os.path.expanduser("~")
    return "~" + folder.removeprefix(home) if f"{folder}/".startswith(f"{home}/") else folder


def _sandbox(tier: str | None) -> _Fact:
    if tier in ("none", "off"):
        return 9, "! no sandbox" if tier == "none" else "! sandbox off", YELLOW
    return 2, tier or "", DIM


def _context(tokens: int, window: int | None) -> _Fact:
    if not window:
        return 5, f"{round_tokens(tokens)} tokens", DIM
    share = tokens / window
    return 5, f"{share:.0%} of {round_tokens(window)}", RED if share >= 0.9 else YELLOW if share >= 0.75 else DIM


def _cost(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:.{3 if 0 < cost < 1 else 2}f}"


def _row(page: Page, left: list[_Fact], right: list[_Fact]) -> str:
    for least in sorted({rank for rank, text, _ in left + right if text}) or [0]:
        start, end = _joined(left, least), _joined(right, least)
        if (spare := page.width - cells(start) - cells(end)) >= (_BETWEEN if start and end else 0):
            break
    return page.line(*start, (" " * spare if end else "", PLAIN), *end)


def _joined(facts: list[_Fact], least: int) -> list[Span]:
    kept = [(clean(text), style) for rank, text, style in facts if text and rank >= least]
    return [span for fact in kept for span in ((" · ", DIM), fact)][1:]
