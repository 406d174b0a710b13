"""The statistics as one page that loads nothing and runs nothing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rienda.lab.report.figures import Axis, figure
from rienda.lab.report.layout import html_table, html_text, report_page
from rienda.lab.stats.summary import Line, percent, rows

_ROW, _MOST_BARS, _ROOM_FOR_REMARK = 20, 31, 1.2


class _Plot(NamedTuple):
    """`part` is drawn over the bar, as its share that went wrong."""

    caption: str
    unit: str
    value: Callable[[Line], float | None]
    words: Callable[[Line], str]
    part: Callable[[Line], float] = lambda _: 0


_PLOTS = (
    _Plot("tokens", "", lambda line: line.tokens, lambda line: f"{line.tokens:,}"),
    _Plot("cost", "$", lambda line: line.counts.known_cost, lambda line: line.cost_in_words),
    _Plot("cached", "%", lambda line: line.cache_share, lambda line: percent(line.cache_share)),
    _Plot("verified", "%", lambda line: line.verified_share, lambda line: percent(line.verified_share)),
    _Plot(
        "tool calls, with errors in red",
        "",
        lambda line: line.counts.calls,
        lambda line: f"{line.counts.calls:,}, of which {line.counts.call_errors:,} failed",
        lambda line: line.counts.call_errors,
    ),
)


def render(total: Line, groups: Mapping[str, Sequence[Line]], cautions: Sequence[str]) -> str:
    return report_page("Usage", _body(total, groups, cautions))


def _body(total: Line, groups: Mapping[str, Sequence[Line]], cautions: Sequence[str]) -> Iterator[str]:
    yield from (f'<p class="caution">{html_text(caution)}</p>' for caution in cautions)
    yield html_table(rows("", [total]))
    for by, lines in sorted(groups.items(), key=lambda group: group[0] == "day"):  # the longest comes last
        drawn = lines[-_MOST_BARS:] if by == "day" else lines[:_MOST_BARS]
        yield f"<h2>By {by}</h2>"
        if len(drawn) < len(lines):
            yield f'<p class="faint">The plots show the {"last" if by == "day" else "largest"} {len(drawn)}.</p>'
        if drawn:
            yield f'<div class="plots">{"".join(_figure(plot, drawn) for plot in _PLOTS)}</div>'
        yield html_table(rows(by, lines))


def _figure(plot: _Plot, lines: Sequence[Line]) -> str:
    highest = max((plot.value(line) or 0) * (_ROOM_FOR_REMARK if _is_partial(plot, line) else 1) for line in lines)
    axis = Axis(highest if plot.unit else max(highest, 4), plot.unit)  # a count has no fractions
    return figure(plot.caption, axis, [(line.name, _bar(plot, line, axis)) for line in lines], _ROW)


def _is_partial(plot: _Plot, line: Line) -> bool:
    return plot.unit == "$" and line.counts.unpriced > 0


def _bar(plot: _Plot, line: Line, axis: Axis) -> Iterator[str]:
    """What is unknown is said, since no bar would look like nothing."""
    value, title = plot.value(line), f"<title>{html_text(f'{line.name}: {plot.words(line)}')}</title>"
    for kind, size in (("bar", value), ("bar failed", plot.part(line))):
        if size:
            box = f'x="{axis(0)}" y="3" width="{max(axis(size) - axis(0), 1):.1f}" height="{_ROW - 6}"'
            yield f'<rect class="{kind}" {box} rx="2">{title}</rect>'
    if value is None or _is_partial(plot, line):
        said = "none" if value is None else "+ unknown" if value else "unknown"
        yield f'<text class="remark" x="{axis(value or 0) + 4}" y="{_ROW / 2 + 4}">{said}</text>'
