"""The times and names that stand before what was said."""

import re
from collections import Counter
from collections.abc import Sequence

TIME = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,]\d{1,3})?"
_STAMP = rf"[*_]{{0,2}}[\[(]?({TIME})(?:[ ]?(?:-|\u2013|-->)[ ]?{TIME})?[\])]?(?:\(https?://[^\s)]+\))?[*_]{{0,2}}"
_NAME = r"[*_]{0,2}([^\W\d_][^:*\n¿?¡!\[\]]{0,99}?)[*_]{0,2}"
_BULLET = r"\s*(?:(?:[-*•]|>>?|#{1,6})\s+)?"

_LEADING_TIME = re.compile(rf"{_BULLET}{_STAMP}(?:\s*[-\u2013\u2014:|]\s+|\s+|$)")
_NAME_AND_TIME = re.compile(rf"{_BULLET}{_NAME}(?:\s{{1,8}}|(?=[\[(])){_STAMP}(?::[*_]{{0,2}}(?:\s+|$)|\s*$)")
_NAME_AND_COLON = re.compile(rf"{_BULLET}{_NAME}\s?:[*_]{{0,2}}(?:\s+|$)")
_COLON_IN_A_TIME = re.compile(r":\d\d")  # rules out most lines, many times faster
_PARTICLES = frozenset("de del la las los y da do dos van von der di el al bin of the".split())


def seconds(time: str) -> float:
    total = 0.0
    for part in time.replace(",", ".").split(":"):
        total = total * 60 + float(part)
    return total


def timed_name(line: str) -> re.Match[str] | None:
    """`Ana  0:03` on a line of its own, or `Ana (0:03): ` before her words."""
    found = _NAME_AND_TIME.match(line) if _COLON_IN_A_TIME.search(line) else None
    if found is None or re.search(r"\d{4}|,$", found[1]):  # March 9, 2026, 20:13
        return None
    return found if (_is_name(found[1]) or line[found.end(1) :].startswith(("  ", "\t"))) else None


def labels(lines: Sequence[str]) -> list[tuple[int, str, float | None]]:
    """For each line: the length of its label, and the speaker and the time that the label gives."""
    times = [_LEADING_TIME.match(line) if ":" in line else None for line in lines]  # every label has a colon
    names = [
        _NAME_AND_COLON.match(line, time.end() if time else 0) if ":" in line else None
        for line, time in zip(lines, times, strict=True)
    ]
    headings = [timed_name(line) for line in lines]
    spoken = sum(bool(line[time.end() if time else 0 :].strip()) for line, time in zip(lines, times, strict=True))
    speakers = _speakers(
        Counter(name[1] for name, timed in zip(names, headings, strict=True) if name and not timed), spoken
    )
    found: list[tuple[int, str, float | None]] = []
    for time, name, heading in zip(times, names, headings, strict=True):
        at = seconds(time[1]) if time else None
        if heading:
            found.append((heading.end(), heading[1].strip(), seconds(heading[2])))
        elif name and name[1] in speakers:
            found.append((name.end(), name[1].strip(), at))
        else:
            found.append((time.end() if time else 0, "", at))
    return found


def _speakers(labelled: Counter[str], lines: int) -> set[str]:
    """A colon alone makes no speaker: prose has `Nota: …` too, and a wrong name is worse than none."""
    names = {label for label in labelled if _is_name(label)}
    if labelled.total() * 2 > lines:  # a dialogue, in which a name may be anything: `iPhone de ana`
        return names | {label for label, count in labelled.items() if count > 1 or labelled.total() == lines}
    return names if any(labelled[name] > 1 for name in names) else set()


def _is_name(label: str) -> bool:
    words = re.sub(r"\(.*?\)", "", label).split()
    capitalised = all(not word[0].islower() or word in _PARTICLES for word in words)
    return 0 < len(words) <= 6 and capitalised and not words[0][0].islower() and words[-1] not in _PARTICLES
