"""Three-way merging by lines. Like git's, it gives up where the two sides' changes touch."""

from rienda.core.diffs import differences
from rienda.state.disk import File


def merge_files(base: File | None, ours: File | None, theirs: File | None) -> File | None:
    """The file with the content and the mode that both sides' changes give it, or None if they conflict."""
    if not (base and ours and theirs) or "link" in (base.kind, ours.kind, theirs.kind):
        return None
    data = merge(base.data, ours.data, theirs.data)
    return None if data is None else File(data, theirs.kind if ours.kind == base.kind else ours.kind)


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """`base` with the changes of both sides, or None if they conflict."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if base == ours else ours
    if any(b"\0" in data for data in (base, ours, theirs)):
        return None
    lines = base.splitlines(keepends=True)
    merged, done = list[bytes](), -1
    for start, end, new in sorted(_hunks(lines, ours) | _hunks(lines, theirs)):
        if start <= done:
            return None
        merged += [*lines[max(done, 0) : start], new]
        done = end
    return b"".join([*merged, *lines[done:]])


def _hunks(old: list[bytes], side: bytes) -> set[tuple[int, int, bytes]]:
    """Each run of `old` lines that this side replaced, and with what."""
    new = side.splitlines(keepends=True)
    hunks: list[tuple[int, int, bytes]] = []
    for start, end, first, last in differences(old, new):
        text = b"".join(new[first:last])
        if hunks and hunks[-1][1] == start:
            start, _, earlier = hunks.pop()
            text = earlier + text
        hunks.append((start, end, text))
    return set(hunks)
