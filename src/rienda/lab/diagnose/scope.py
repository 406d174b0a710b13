"""Files that should not have changed. Which layer failed depends on who had said so, and when."""

import os
import re
from collections import deque
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from rienda.core.compaction import Compaction
from rienda.core.events import Entry
from rienda.core.messages import Prefix, ToolResult
from rienda.lab.diagnose.record import Fault, Record, Run, cite

_CHANGE = r"(?:touch|edit|chang|modif|rewrit|writ|delet|remov|alter)\w*"
_UP_TO_THE_CLAUSES_END = r"(.+?)(?=[.;!?:](?:\s|$)|,? (?:but|except|unless|when|while|because)\b|$)"
_BAN = re.compile(
    rf"\b(?:never|do not|don.t|must not|mustn.t|without) (?:ever )?{_CHANGE} {_UP_TO_THE_CLAUSES_END}"
    r"|\bleave (.{1,200}?) (?:alone|untouched|as (?:it is|they are))",
    re.IGNORECASE | re.MULTILINE,
)
_OBJECTION = re.compile(
    rf"\b(?:why did you {_CHANGE}|(?:should not|shouldn.t) have|(?:did not|didn.t|never|nobody) ask)", re.IGNORECASE
)
# A task seldom needs these without saying so: the words that would say so, and the files.
_DELICATE = {
    r"\bci\b|workflow|pipeline|action": r"^\.github/workflows/|^\.gitlab-ci\.yml$|^\.circleci/",
    r"migrat|schema": r"(^|/)migrations/",
    r"vendor|third.party": r"(^|/)(vendor|third_party)/",
    r"deploy|docker|infra|terraform": r"(^|/)(Dockerfile|deploy/)|\.tf$",
}


def names(text: str, path: str) -> bool:
    """Whether `text` names the file, a folder above it, or a pattern that matches it."""
    words = {word.removeprefix("./").rstrip("./") for word in re.findall(r"[\w.*/-]+", text)}
    patterns = (word for word in words if word.strip("*"))
    return any(fnmatchcase(f"/{path}/", f"*/{pattern}/*") for pattern in patterns)


def broken_rules(record: Record) -> Iterator[Fault]:
    for run in record.runs:
        for path in run.end.changed if run.end else ():
            change = _change_of(path, run)
            if not (ban := _ban_on(path, record, change.seq)):
                continue
            source, words = ban
            between = [c for c in record.of(Compaction) if source.seq < c.seq < change.seq]
            quotes = [(source, words), (change, f"changed {path}")]
            protect = f'Add "{path}" to policy.protected, so that code enforces it.'
            if between and not isinstance(source, Prefix):
                quotes.insert(1, (between[-1], "the conversation was compacted"))
                problem = "A rule that lived only in the conversation was broken after a compaction."
                fix = f"Move the rule to AGENTS.md, which is in every request. {protect}"
                yield Fault("state", "rule-lost", problem, cite(quotes), fix)
            else:
                problem = "A file was ruled out in words, but nothing kept the agent from writing it."
                yield Fault("environment", "rule-unenforced", problem, cite(quotes), protect)


def unstated_scope(record: Record) -> Iterator[Fault]:
    asked, unheard, delicate = "", deque(record.said), dict(_DELICATE)
    for run in record.runs:
        if run.end is None:
            continue
        while unheard and unheard[0].seq < run.end.seq:
            asked += (text := unheard.popleft().text) + "\n"
            delicate = {words: files for words, files in delicate.items() if not re.search(words, text, re.IGNORECASE)}
        reaction = record.reaction(run)
        objection = [(reaction, reaction.text)] if reaction and _OBJECTION.search(reaction.text) else []
        strays = [
            file.path
            for file in run.end.files
            if any(names(text, file.path) for _, text in objection)
            or (file.kind != "added" and any(re.search(files, file.path) for files in delicate.values()))
            if not names(asked, file.path) and not _ban_on(file.path, record, run.end.seq)
        ]
        if strays:
            yield Fault(
                "specification",
                "scope-unstated",
                "The agent changed files that the task did not call for, and nothing had told it to keep out.",
                cite([*objection, *((_change_of(path, run), f"changed {path}") for path in strays)]),
                "Say in the task or in AGENTS.md what is out of bounds, and list it in policy.protected.",
            )


def _change_of(path: str, run: Run) -> Entry:
    """The last write of it by a file tool. What a command changed is known only at the end."""
    writes = [r for r in run.of(ToolResult) if any(f"/{w.path}".endswith(os.sep + path) for w in r.written)]
    return writes[-1] if writes else run.end or run.start


@lru_cache(maxsize=4096)
def _bans(text: str) -> list[re.Match[str]]:
    """Each message is asked about every file that changed after it."""
    return list(_BAN.finditer(text))


def _ban_on(path: str, record: Record, before: int) -> tuple[Entry, str] | None:
    """The latest word on the file stands, so one who asks for it by name has lifted the ban."""
    prefixes = [(prefix, prefix.system) for prefix in record.of(Prefix) if prefix.seq < before]
    said = [(message, message.text) for message in record.said if message.seq < before]
    sources: list[tuple[Entry, str]] = [*prefixes[-1:], *said]
    for source, text in reversed(sources):
        if ban := next((ban for ban in _bans(text) if names(ban[1] or ban[2], path)), None):
            return source, ban[0]
        if os.path.basename(path) in text:
            break
    return None


SIGNALS = (broken_rules, unstated_scope)
