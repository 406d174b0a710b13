"""Compares what ran, what clients saw and what is in the shared folder with the journals, which it reads by itself."""

import json
from collections import Counter

from world import MARK


def entries_of(path):
    """Without lines that a SIGKILL on a full disk has cut short."""
    entries = []
    for line in path.read_bytes().split(b"\n"):
        try:
            entries.append(json.loads(line))
        except ValueError:
            continue
    return entries


def marks(world):
    projects = [project for project in world.home.glob("rienda/projects/*") if not project.name.startswith("factory")]
    journals = {path: entries_of(path) for project in projects for path in project.glob("**/*.jsonl")}
    entries = [entry for journal in journals.values() for entry in journal]
    world.counts["journal entries"] = len(entries)
    world.counts["subagents"] = len(_of(entries, "child_start"))
    world.counts["compactions"] = len(_of(entries, "compaction"))
    _commands(world, entries)
    _messages(world, [entry for path in journals if path.parent.name == "sessions" for entry in journals[path]])
    _files(world, {path: journal for path, journal in journals.items() if "/projects/shared-" in str(path)})


def _of(entries, kind):
    return [entry for entry in entries if entry.get("type") == kind]


def _succeeded(entries, *tools):
    return {each["call_id"] for each in _of(entries, "tool_result") if each["name"] in tools and not each.get("error")}


def _commands(world, entries):
    ran, started = Counter(world.tally.read_text().split()), {entry["call_id"] for entry in _of(entries, "call_start")}
    world.counts["commands that ran"] = ran.total()
    for mark in (mark for mark, count in ran.items() if count > 1):
        world.fault("once", f"{mark} ran {ran[mark]} times")
    for mark in world.forbidden & ran.keys():
        world.fault("never", f"{mark} ran")
    for mark in ran.keys() - started:
        world.fault("recorded", f"{mark} ran, and no journal has its start")
    for mark in _succeeded(entries, "bash") - ran.keys():
        world.fault("recorded", f"{mark} is recorded as done, and did not run")


def _messages(world, entries):
    typed = [entry["text"] for entry in _of(entries, "user") if entry.get("source", "person") == "person"]
    entered, by_id = Counter(MARK.search(text)[0] for text in typed), {entry["id"]: entry for entry in entries}
    if world.plants("a lost entry"):
        del by_id[next(iter(world.seen))]
    for mark in (mark for mark, count in entered.items() if count > 1):
        world.fault("once", f"the message {mark} entered {entered[mark]} times")
    for mark in world.accepted - entered.keys():
        world.fault("entries", f"the message {mark} is in no journal")
    for entry in (entry for at, entry in world.seen.items() if by_id.get(at) != entry):
        world.fault("entries", f"no journal has {entry}")
    world.counts["entries that a client saw"] = len(world.seen)


def _files(world, journals):
    """An isolated subagent's files are owed once the call that sent it has ended well."""
    sessions = [entry for path in journals if path.parent.name == "sessions" for entry in journals[path]]
    applied = _succeeded(sessions, "task")
    children = [each for each in _of(sessions, "child_start") if not each.get("copy") or each["call_id"] in applied]
    kept = {each["child"] for each in children} - world.undone
    entries = sessions + [entry for path in journals if path.stem in kept for entry in journals[path]]
    calls = [part for entry in _of(entries, "assistant") for part in entry["parts"] if part["type"] == "call"]
    writing = {call["id"] for call in calls if f"{call['id']}.txt" in str(call["arguments"])}
    files = sorted(_succeeded(entries, "write", "bash") & writing - world.undone)
    lines = _succeeded(entries, "edit") - world.undone
    if world.plants("a lost file"):
        (world.shared / f"{files[0]}.txt").unlink()
    for mark in files:
        if not (path := world.shared / f"{mark}.txt").exists() or path.read_text() != f"{mark}\n":
            world.fault("files", f"{path.name} is gone or changed")
    for mark in lines - set((world.shared / "common.txt").read_text().split()):
        world.fault("files", f"the line {mark} is gone from common.txt")
    world.counts["files owed to the shared folder"] = len(files)
    world.counts["lines owed to the file that all edit"] = len(lines)
