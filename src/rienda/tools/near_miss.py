"""Shows a model the text that it probably meant, when its `old` is not in the file."""

from collections import Counter
from difflib import SequenceMatcher, get_close_matches

_MOST_LINES_SHOWN = 30
_MOST_LINES_COMPARED = 5_000
_LONGEST_LINE = 400


def explain(text: str, old: str) -> str:
    lines = [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")]
    wanted = old.strip("\n").split("\n")
    start = _by_shared_lines(lines, wanted)
    if start is None and (start := _by_likeness(lines, wanted)) is None:
        return "Nothing like it is in the file. Read the file, and quote it exactly."
    region = lines[start : start + len(wanted)]
    shown = "\n".join(_around_difference(line, wanted) for line in region[:_MOST_LINES_SHOWN])
    return f"{_difference(region, wanted)}The closest text starts at line {start + 1}:\n{shown}"


def _squeeze(line: str) -> str:
    return "".join(line.split())


def _by_shared_lines(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that both have, blanks aside, votes for where the region starts. Longer lines count for more."""
    positions = {squeezed: at for at, line in enumerate(wanted) if len(squeezed := _squeeze(line)) > 3}
    votes: Counter[int] = Counter()
    for at, line in enumerate(lines):
        if (squeezed := _squeeze(line)) in positions:
            votes[max(0, at - positions[squeezed])] += len(squeezed)
    return votes.most_common(1)[0][0] if votes else None


def _by_likeness(lines: list[str], wanted: list[str]) -> int | None:
    anchor = max(wanted, key=lambda line: len(line.strip()))
    words = set(anchor.split())
    likely = sorted(lines, key=lambda line: -sum(word in line for word in words))[:_MOST_LINES_COMPARED]
    by_text = {line.strip()[:_LONGEST_LINE]: line for line in reversed(likely)}
    if near := get_close_matches(anchor.strip()[:_LONGEST_LINE], by_text, n=1, cutoff=0.4):
        return max(0, lines.index(by_text[near[0]]) - wanted.index(anchor))
    return lines.index(likely[0]) if any(word in likely[0] for word in words) else None


def _around_difference(line: str, wanted: list[str]) -> str:
    """A minified line is cut down to the part that is most like the model's."""
    if len(line) <= _LONGEST_LINE:
        return line
    sample = wanted[0][:_LONGEST_LINE]
    at = SequenceMatcher(None, sample, line[:1_000_000]).find_longest_match().b
    return f"…{line[max(0, at - _LONGEST_LINE // 2) : at + _LONGEST_LINE // 2]}…"


def _difference(region: list[str], wanted: list[str]) -> str:
    if list(map(_squeeze, region)) != list(map(_squeeze, wanted)):
        return ""
    file_has_tabs, model_sent_tabs = (any("\t" in line for line in lines) for lines in (region, wanted))
    if file_has_tabs == model_sent_tabs:
        return "Only whitespace differs: check the indentation. "
    has, sent = ("tabs", "spaces") if file_has_tabs else ("spaces", "tabs")
    return f"Only whitespace differs: the file has {has} where you sent {sent}. "
