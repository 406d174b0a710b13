"""Shows a model the text that it probably meant, when its `old` is not in the file."""

from collections import Counter

_MOST_LINES_SHOWN = 30
_MOST_LINES_COMPARED = 50
_LONGEST_LINE = 400
_SAMPLES, _SAMPLE_SIZE = 12, 3
_LEAST_LIKENESS = 0.4


def explain(text: str, old: str) -> str:
    """Both have LF line endings."""
    lines, wanted = text.removesuffix("\n").split("\n"), old.strip("\n").split("\n")
    start = _by_shared_lines(lines, wanted)
    if start is None and (start := _by_likeness(lines, wanted)) is None:
        return "Nothing like it is in the file. Read the file, and quote it exactly."
    pairs = list(zip(lines[start : start + len(wanted)], wanted, strict=False))
    differing = (at for at, (line, quoted) in enumerate(pairs) if not line.endswith(quoted))
    first_difference = next(differing, 0)  # a quote may begin in the middle of a line
    skipped = max(0, min(first_difference - 3, len(pairs) - _MOST_LINES_SHOWN))
    shown = "\n".join(_nearest_part(*pair) for pair in pairs[skipped : skipped + _MOST_LINES_SHOWN])
    whitespace = _whitespace_difference("\n".join(line for line, _ in pairs), old)
    return f"{whitespace}The closest text, from line {start + skipped + 1}:\n{shown}"


def _squeeze(text: str) -> str:
    return "".join(text.split())


def _by_shared_lines(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that both have, blanks aside, votes for where the region starts. Longer lines count for more."""
    positions = {squeezed: at for at, line in enumerate(wanted) if len(squeezed := _squeeze(line)) > 3}
    votes: Counter[int] = Counter()
    for at, line in enumerate(lines):
        if (squeezed := _squeeze(line)) in positions:
            votes[max(0, at - positions[squeezed])] += len(squeezed)
    return votes.most_common(1)[0][0] if votes else None


def _by_likeness(lines: list[str], wanted: list[str]) -> int | None:
    """Finds the longest of the wanted lines. Only those that hold the most samples of it are compared closely."""
    anchor = max(wanted, key=lambda line: len(line.strip()))
    quoted = anchor.strip()[:_LONGEST_LINE]
    votes: Counter[int] = Counter()
    for sample in _samples(quoted):
        votes.update([at for at, line in enumerate(lines) if sample in line])

    def likeness(at: int) -> float:
        """The share of the quoted text that the line has, since a model may quote a part of a line."""
        line, pieces = _nearest_part(lines[at], quoted), _samples(quoted, most=_LONGEST_LINE)
        return sum(piece in line for piece in pieces) / len(pieces)

    scores = {at: likeness(at) for at, _ in votes.most_common(_MOST_LINES_COMPARED)}
    best = max(scores, key=scores.__getitem__, default=None)
    return None if best is None or scores[best] < _LEAST_LIKENESS else max(0, best - wanted.index(anchor))


def _samples(quoted: str, size: int = _SAMPLE_SIZE, most: int = _SAMPLES) -> list[str]:
    """Short pieces, spread over the text. Most survive a small mistake in it."""
    starts = range(0, max(1, len(quoted) - size + 1), len(quoted) // most + 1)
    return [quoted[at : at + size] for at in starts] if quoted else []


def _nearest_part(line: str, quoted: str) -> str:
    """A minified line is cut down to the part that is most like the model's."""
    if len(line) <= _LONGEST_LINE:
        return line
    quoted = quoted.strip()[:_LONGEST_LINE]
    counts = {sample: line.count(sample) for size in (32, 8, 4) for sample in _samples(quoted, size)}
    rarest = min((sample for sample in counts if counts[sample]), key=counts.__getitem__, default="")
    start = max(0, line.find(rarest) - _LONGEST_LINE // 2)
    return "…" * (start > 0) + line[start : start + _LONGEST_LINE] + "…" * (start + _LONGEST_LINE < len(line))


def _whitespace_difference(region: str, old: str) -> str:
    if _squeeze(old) not in _squeeze(region):
        return ""
    if ("\t" in region) == ("\t" in old):
        return "Only whitespace differs. "
    has, sent = ("tabs", "spaces") if "\t" in region else ("spaces", "tabs")
    return f"Only whitespace differs: the file has {has} where you sent {sent}. "
