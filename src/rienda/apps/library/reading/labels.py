"""The times and names that stand before what was said."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

TIME = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,]\d{1,3})?"
_STAMP = rf"[*_]{{0,2}}[\[(]?({TIME})(?:[ ]?(?:-|\u2013|-->)[ ]?{TIME})?[\])]?(?:\(https?://[^\s)]+\))?[*_]{{0,2}}"
_PHONE = r"\+\d[\d ()*-]{6,20}?|\d[\d*]{8,14}"  # all that a meeting knows of somebody who dialled in
_NAME = rf"[*_]{{0,2}}({_PHONE}|(?:[^\W_]|@)[^:*\n¿?¡!]{{0,99}}?|\[[^\[\]]{{1,99}}\](?=:))[*_]{{0,2}}"
_BULLET = r"\s*(?:(?:[-*•]|>>?|#{1,6})\s+)?"

_LEADING_TIME = re.compile(rf"{_BULLET}{_STAMP}(?: \{{#{TIME}\}})?(?:\s*[-\u2013\u2014:|]\s+|\s+|$)")
_NAME_AND_TIME = re.compile(rf"{_BULLET}{_NAME}(\s{{1,8}}|\s-\s|(?=[\[(])){_STAMP}(?::[*_]{{0,2}}(?:\s+|$)|\s*$)")
_NAME_AND_HOUR = re.compile(r"\[(.{1,99})\] \d\d:\d\d:\d\d\s*$")  # Zoom's, with the time of day
_NAME_AND_COLON = re.compile(rf"{_BULLET}{_NAME}\s?:[*_]{{0,2}}(?:\s+|$)")
_ADDRESS = re.compile(rf"{_PHONE}|\S+@\S+")
_COLON_IN_A_TIME = re.compile(r":\d\d")  # rules out most lines, many times faster
_PARTICLES = frozenset("de del la las los y da do dos van von der di el al bin of the".split())


class Label(NamedTuple):
    length: int
    speaker: str
    seconds: float | None


def seconds(time: str) -> float:
    total = 0.0
    for part in time.replace(",", ".").split(":"):
        total = total * 60 + float(part)
    return total


def timed_name(line: str) -> Label | None:
    """`Ana  0:03` or `[Ana] 14:02:11` on a line of its own, or `Ana (0:03): ` before her words."""
    if not _COLON_IN_A_TIME.search(line):
        return None
    if found := _NAME_AND_HOUR.match(line):
        return Label(found.end(), found[1], None)
    if not (found := _NAME_AND_TIME.match(line)):
        return None
    name, gap, time = found[1].strip(), found[2], found[3]
    if name.endswith(",") or (re.search(r"\d{4}", name) and gap != "   "):  # March 9, 2026, 20:13; Teams leaves three
        return None
    return Label(found.end(), name, seconds(time)) if _is_name(name) or gap.startswith(("  ", "\t")) else None


def labels(lines: Sequence[str]) -> list[Label]:
    """One for each line. That of a line without any is empty."""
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
    found: list[Label] = []
    for time, name, heading in zip(times, names, headings, strict=True):
        at = seconds(time[1]) if time else None
        if heading:
            found.append(heading)
        elif name and name[1] in speakers:
            found.append(Label(name.end(), re.sub(r"^\[(.*)\]$", r"\1", name[1].strip()), at))
        else:
            found.append(Label(time.end() if time else 0, "", at))
    return found


def _speakers(labelled: Counter[str], lines: int) -> set[str]:
    """A colon alone makes no speaker: prose has `Nota: …` too, and a wrong name is worse than none."""
    names = {label for label in labelled if _is_name(label)}
    if labelled.total() * 2 > lines:  # a dialogue, in which a name may be anything: `iPhone de ana`
        return names | {label for label, count in labelled.items() if count > 1 or labelled.total() >= lines * 0.9}
    return names if any(labelled[name] > 1 for name in names) else set()


def _is_name(label: str) -> bool:
    if _ADDRESS.fullmatch(label):
        return True
    words = re.sub(r"\(.*?\)", "", label).strip("[").split()
    capitalised = all(not word[0].islower() or word in _PARTICLES for word in words)
    begins_well = bool(words) and words[0][0].isalpha() and not words[0][0].islower()
    return begins_well and len(words) <= 6 and capitalised and words[-1] not in _PARTICLES
