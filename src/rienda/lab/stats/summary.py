"""The figures, by day, model and project, and the words for them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from typing import Any, NamedTuple

from msgspec.structs import asdict, astuple

from rienda.core.text import dollars
from rienda.lab.report.layout import Rows
from rienda.lab.stats.facts import UNKNOWN, Counts
from rienda.lab.stats.index import Cell

GROUPS: dict[str, Callable[[Cell], str]] = {
    "day": lambda cell: date.fromtimestamp(cell.time).isoformat(),
    "model": lambda cell: cell.model,
    "project": lambda cell: cell.project,
}
_HEADER = ("requests", "tokens", "cached", "cost", "runs", "verified", "tool calls", "errors")


class Line(NamedTuple):
    """A figure that cannot be told is None."""

    name: str
    counts: Counts

    @classmethod
    def of(cls, name: str, cells: Iterable[Cell]) -> Line:
        return cls(name, Counts(*map(sum, zip(*(astuple(cell.counts) for cell in cells), strict=True))))

    @property
    def tokens(self) -> int:
        return self.counts.input + self.counts.cache_read + self.counts.cache_write + self.counts.output

    @property
    def cache_share(self) -> float | None:
        prompt = self.tokens - self.counts.output
        return self.counts.cache_read / prompt if prompt else None

    @property
    def verified_share(self) -> float | None:
        return self.counts.verified / self.counts.runs if self.counts.runs else None

    @property
    def cost_in_words(self) -> str:
        known = self.counts.known_cost
        if not self.counts.unpriced:
            return dollars(known)
        return f"{dollars(known)} + {UNKNOWN}" if known else UNKNOWN

    def as_json(self) -> dict[str, Any]:
        known = round(self.counts.known_cost, 8)
        shares = {"cache_share": self.cache_share, "verified_share": self.verified_share}
        cost = {"known_cost": known, "cost": None if self.counts.unpriced else known}
        return {"name": self.name, "tokens": self.tokens, **asdict(self.counts), **cost, **shares}


def grouped(cells: Iterable[Cell], by: str) -> list[Line]:
    """Days in order; models and projects by their tokens."""
    groups = defaultdict(list)
    for cell in cells:
        groups[GROUPS[by](cell)].append(cell)
    lines = [Line.of(name, groups[name]) for name in sorted(groups)]
    return lines if by == "day" else sorted(lines, key=lambda line: -line.tokens)


def rows(title: str, lines: Sequence[Line]) -> Rows:
    return [(title, *_HEADER), *map(_row, lines)]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def _row(line: Line) -> tuple[str, ...]:
    counts = line.counts
    spending = f"{counts.requests:,}", f"{line.tokens:,}", percent(line.cache_share), line.cost_in_words
    work = f"{counts.runs:,}", percent(line.verified_share), f"{counts.calls:,}", f"{counts.call_errors:,}"
    return line.name, *spending, *work
