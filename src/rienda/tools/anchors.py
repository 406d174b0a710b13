"""Lines named by number and hash, and edits that are addressed by those names.

A line's hash has two parts. The first is of the line alone, and finds it again after it has moved. The second is of the
file down to that line. So an anchor cannot land on a twin of its line, such as another `}`, and the anchor that ends a
range vouches for all the lines inside it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from zlib import crc32

from rienda.core.diffs import differences
from rienda.core.events import Value
from rienda.core.text import one_line, plural, scrub
from rienda.tools.contract import Arguments, ToolError
from rienda.tools.splice import rewriter

TOP = "0"  # what `after` takes for the start of a file
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_OWN, _ABOVE = 2, 3  # digits of a hash
_ANCHOR = re.compile(r"\s*([1-9][0-9]{0,9}):([0-9a-z]{5})\s*(?:\|.*)?", re.DOTALL)
_PASTED = re.compile(r"[1-9][0-9]*:[0-9a-z]{5}\|")
_BOM = "\ufeff"
_MARGIN, _MOST_OFFERED, _MOST_TWINS = 3, 60, 3  # lines


class LineEdit(Arguments, kw_only=True):
    at: str | None = None
    to: str | None = None
    after: str | None = None
    new: str


class _Splice(Value, order=True):
    """`lines[start:end]` become `new`."""

    start: int
    end: int
    number: int
    new: str


class Lines:
    """A file's lines as `grep -n` counts them, each with its ending. Hashes leave out endings and a byte-order mark."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines: list[str] = re.findall(r"[^\n]*\n|[^\n]+", text.removeprefix(_BOM))
        self._above = [0]  # for each count of lines from the top, as far as has been needed

    def anchor(self, number: int) -> str:
        while (known := len(self._above) - 1) < number:
            self._above.append(crc32(self._bytes(known + 1), self._above[-1]))
        return f"{number}:{self._own_hash(number)}{_spelled(self._above[number], _ABOVE)}"

    def row(self, number: int) -> str:
        return f"{self.anchor(number)}|{_bare(self.lines[number - 1])}"

    def apply(self, edits: Sequence[LineEdit]) -> str:
        """The text after all of them. Every anchor is of the text before any."""
        if not edits:
            raise ToolError("edits is empty.")
        splices = sorted(self._splice(edit, number) for number, edit in enumerate(edits, 1))
        self._require_fresh(edits, splices)
        for first, second in pairwise(splices):
            if second.start < first.end:
                raise ToolError(f"Edits {first.number} and {second.number} overlap. Merge them into one.")
        if (result := self._spliced(splices)) == self.text:
            raise ToolError("The edits leave the file as it is.")
        return result

    def fresh_since(self, earlier: "Lines") -> str:
        """The rows at and around what has changed."""
        changes = differences(earlier.lines, self.lines)
        return self._offer(number for _, _, start, end in changes for number in range(start, end + 2))

    def _splice(self, edit: LineEdit, number: int) -> _Splice:
        new = edit.new.replace("\r\n", "\n")
        new += "\n" * bool(new and not new.endswith("\n"))
        if _PASTED.match(new) and not any(map(_PASTED.match, self.lines)):
            raise ToolError(f"Edit {number}: new starts with an anchor. Give the lines' text alone.")
        if edit.at and not edit.after:
            first, last = _parse(edit.at)[0], _parse(edit.to or edit.at)[0]
            if last < first:
                raise ToolError(f"Edit {number}: to is above at.")
            return _Splice(first - 1, last, number, new)
        if edit.after and not (edit.at or edit.to):
            line = 0 if edit.after == TOP else _parse(edit.after)[0]
            return _Splice(line, line, number, new)
        raise ToolError(f"Edit {number}: give at (with to, for several lines) to replace, or after to insert.")

    def _require_fresh(self, edits: Sequence[LineEdit], splices: Sequence[_Splice]) -> None:
        given = (anchor for edit in edits for anchor in (edit.at, edit.to, edit.after) if anchor and anchor != TOP)
        named = dict.fromkeys(map(_parse, given))
        count = len(self.lines)
        if not (stale := [(n, hashed) for n, hashed in named if n > count or self.anchor(n) != f"{n}:{hashed}"]):
            return
        stale = stale[:_MOST_OFFERED]
        places = [place for number, hashed in stale for place in self._whereabouts(number, hashed)]
        near = [number for place in places for number in range(place - _MARGIN, place + _MARGIN + 1)]
        inside = (n for splice in splices for n in range(splice.start + 1, min(splice.end, count) + 1))
        raise ToolError(
            f"Stale: {', '.join(f'{n}:{hashed}' for n, hashed in stale)}. That line, or one above it, is not as you "
            f"saw it. The file has {plural(count, 'line')}. Check the text, and retry with these anchors:\n"
            + self._offer((*places, *near, *inside))
        )

    def _whereabouts(self, number: int, hashed: str) -> list[int]:
        """The nearest lines that may be the one that was meant, or else its old place."""
        reach = range(max(1, number - 2_000), min(len(self.lines), number + 2_000) + 1)
        twins = [at for at in reach if self._own_hash(at) == hashed[:_OWN]]
        return [*sorted(twins, key=lambda at: abs(at - number))[:_MOST_TWINS], min(number, len(self.lines))]

    def _offer(self, numbers: Iterable[int]) -> str:
        """The rows of the first so many that exist, in the file's order."""
        chosen: set[int] = set()
        for number in numbers:
            if 1 <= number <= len(self.lines):
                chosen.add(number)
            if len(chosen) == _MOST_OFFERED:
                break
        return scrub("\n".join(self._rows(sorted(chosen))))  # type: ignore[no-any-return]

    def _rows(self, numbers: Sequence[int]) -> Iterator[str]:
        """A long line is left out whole: a cut could part a secret, which would then not be redacted."""
        for before, number in zip([0, *numbers], numbers, strict=False):
            if before and number > before + 1:
                yield "…"
            yield row if len(row := self.row(number)) <= 500 else f"{self.anchor(number)} (a long line)"

    def _spliced(self, splices: Sequence[_Splice]) -> str:
        """A last line without an ending is lent one meanwhile, so that it is like any other."""
        lines = list(self.lines)
        if unended := bool(lines and not lines[-1].endswith("\n")):
            lines[-1] += _ending(lines, len(lines) - 2)
        body, starts = "".join(lines), list(accumulate(map(len, lines), initial=0))
        rewrite, pieces, at = rewriter(self.text), [], 0
        for splice in splices:
            start, end = starts[splice.start], starts[splice.end]
            ending = _ending(lines, splice.start if start < end else splice.start - 1)
            pieces += [body[at:start], rewrite(body[start:end], splice.new, ending)]
            at = end
        result = "".join([*pieces, body[at:]])
        if unended and result.endswith("\n") and _bare(result)[-1:] not in ("", "\n"):  # an empty line needs its own
            result = _bare(result)
        return _BOM * self.text.startswith(_BOM) + result

    def _bytes(self, number: int) -> bytes:
        return _bare(self.lines[number - 1]).encode(errors="surrogateescape") + b"\n"

    def _own_hash(self, number: int) -> str:
        return _spelled(crc32(self._bytes(number)), _OWN)


def _parse(anchor: str) -> tuple[int, str]:
    """It may come with the rest of its row."""
    if not (found := _ANCHOR.fullmatch(anchor)):
        raise ToolError(f"{one_line(anchor, 40)!r} is no anchor. Copy LINE:HASH from read, as in 12:k3x9a.")
    return int(found[1]), found[2]


def _bare(line: str) -> str:
    return line[:-2] if line.endswith("\r\n") else line.removesuffix("\n")


def _ending(lines: Sequence[str], at: int) -> str:
    return "\r\n" if lines and lines[max(at, 0)].endswith("\r\n") else "\n"


def _spelled(value: int, digits: int) -> str:
    return "".join(_DIGITS[value // 36**place % 36] for place in range(digits))
