"""From the ledger's names to the files' content, and from a file's many edits to its net changes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from rienda.core.diffs import hunks
from rienda.core.events import Value
from rienda.core.history import Edit, Version
from rienda.state.checkpoints import Checkpoints
from rienda.state.disk import File
from rienda.state.store import Store

State = File | Version | None  # a Version only where its content is not to be had

_SHA256_LENGTH = 64
GIT_MODES = {"file": 0o100644, "executable": 0o100755, "link": 0o120000}


class Step(Value):
    before: State
    after: State


async def load(
    wanted: Iterable[Version | None], store: Store, checkpoints: Checkpoints | None
) -> dict[Version | None, State]:
    """The content of each version: a tool's from its blob, a command's from the snapshots."""
    versions = set(filter(None, wanted))
    names = {version.content for version in versions if version.kind in GIT_MODES}
    contents = {name: store.blob(name) for name in names if len(name) == _SHA256_LENGTH}
    if checkpoints and (objects := names - contents.keys()):
        contents |= await checkpoints.read(objects)
    states: dict[Version | None, State] = {None: None}
    for version in versions:
        data, kind = contents.get(version.content), version.kind
        states[version] = version if data is None or kind == "large" or kind == "ignored" else File(data, kind)
    return states


def chained(edits: Iterable[Edit]) -> list[Edit]:
    """Joins each edit to the last one of its file, if it starts from that one's version, so that need not be loaded."""
    joined: list[Edit] = []
    last: dict[str | bytes, int] = {}
    for edit in edits:
        if (at := last.get(file := edit.raw_path or edit.path)) is not None and joined[at].after == edit.before:
            joined[at] = replace(joined[at], after=edit.after)
        else:
            last[file] = len(joined)
            joined.append(edit)
    return joined


def net_steps(edits: Iterable[Edit], states: Mapping[Version | None, State]) -> list[Step]:
    """Joins each edit of one file to the last, unless someone else changed it in between. What cancels out is gone."""
    steps: list[Step] = []
    for edit in chained(edits):
        before, after = states[edit.before], states[edit.after]
        if steps and steps[-1].after == before:
            before = steps.pop().before
        if before != after:
            steps.append(Step(before, after))
    return steps


def unified(name: str, step: Step) -> Iterator[str]:
    """The lines of a patch, as git writes it."""
    before, after = step.before, step.after
    old, new = f"a/{name}" if before else "/dev/null", f"b/{name}" if after else "/dev/null"
    yield f"diff --git a/{name} b/{name}\n"
    if isinstance(before, Version) or isinstance(after, Version):
        yield f"Files {old} and {new} differ, and were not stored\n"
        return
    if before and after and before.kind != after.kind:
        yield f"old mode {GIT_MODES[before.kind]:o}\nnew mode {GIT_MODES[after.kind]:o}\n"
    elif (only := before or after) and not (before and after):
        yield f"{'new' if after else 'deleted'} file mode {GIT_MODES[only.kind]:o}\n"
    was, now = (file.data if file else b"" for file in (before, after))
    if was != now and b"\0" in was[:8_000] + now[:8_000]:
        yield f"Binary files {old} and {new} differ\n"
        return
    if was != now:
        yield f"--- {old}\n+++ {new}\n"
    for line in hunks(was, now):
        yield line.decode(errors="replace") + "\n\\ No newline at end of file\n" * (not line.endswith(b"\n"))
