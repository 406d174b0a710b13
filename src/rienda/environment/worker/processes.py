"""Finding and signalling the processes that a command has started."""

from __future__ import annotations

import os
import signal
import sys

# Only Linux hands orphans to the worker. Elsewhere it knows just the process groups that it started itself.
_ADOPTS = sys.platform == "linux"
_started: set[int] = set()


def note_started(group: int) -> None:
    if not _ADOPTS:
        _started.add(group)


def descendants(ancestor: int) -> list[int]:
    """Every process below `ancestor`. Empty where there is no /proc."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        if name.isdigit():
            try:
                with open(f"/proc/{name}/stat", "rb") as file:
                    parent = int(file.read().rpartition(b")")[2].split()[1])
            except (OSError, IndexError):
                continue
            children.setdefault(parent, []).append(int(name))
    family = [ancestor]
    for member in family:
        family += children.get(member, ())
    return family[1:]


def has_children() -> bool:
    """Orphans are adopted, so this sees daemons too."""
    if not _ADOPTS:
        _started.intersection_update(signal_groups(_started, 0))
        return bool(_started)
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def has_children_besides(known: set[int]) -> bool:
    """In doubt it has: an orphan of the `known` counts."""
    try:
        return not known.issuperset(_children()) if known else has_children()
    except OSError:
        return True


def child_groups() -> set[int]:
    """The process groups of this process's children, adopted ones included."""
    if not _ADOPTS or not has_children():
        return set()
    try:
        return _groups(_children())
    except OSError:
        return groups_below(os.getpid())


def _children() -> list[int]:
    """None can slip out of the list while it is read, since only this process's own wait takes one out."""
    with open(f"/proc/self/task/{os.getpid()}/children") as file:
        return list(map(int, file.read().split()))


def groups_below(ancestor: int) -> set[int]:
    """The process groups of its descendants: programs such as `timeout` and `setsid` make their own."""
    return _groups(descendants(ancestor))


def _groups(pids: list[int]) -> set[int]:
    groups = set()
    for pid in pids:
        try:
            groups.add(os.getpgid(pid))
        except OSError:
            continue
    return groups - {os.getpgrp()}


def signal_groups(groups: set[int], number: int) -> set[int]:
    """Returns the groups that still have a member."""
    alive = set()
    for group in groups:
        try:
            os.killpg(group, number)
        except OSError:
            continue
        alive.add(group)
    return alive


def end_descendants(known_groups: set[int]) -> None:
    """Kills everything that this process has started, and waits until it is gone."""
    groups = known_groups | _started
    while True:
        signal_groups(groups | groups_below(os.getpid()), signal.SIGKILL)
        groups = set()
        try:
            os.wait()
        except ChildProcessError:
            return
