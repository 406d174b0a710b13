"""The facts of every journal, in SQLite. It is only a cache: a journal is read again when it has changed."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import astuple

from rienda.core.errors import UsageError
from rienda.core.locks import alone_in
from rienda.core.private import make_private_folders
from rienda.core.text import scrub
from rienda.harness.folders import Folders
from rienda.lab.stats.facts import Counts, facts
from rienda.state.journal import VERSION as JOURNAL_VERSION
from rienda.state.journal import Journal

VERSION = 1  # of the tables, and of what counts as a fact
_QUARTER = 900  # seconds. Every time zone's day begins on a quarter of an hour
_COUNTS = Counts.__struct_fields__
_TABLES = (
    """CREATE TABLE IF NOT EXISTS journals (
        number INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp TEXT, project TEXT, problem TEXT)""",
    f"""CREATE TABLE IF NOT EXISTS facts (
        id TEXT, journal INTEGER, quarter INTEGER, model TEXT, {", ".join(_COUNTS)}, PRIMARY KEY (id, journal)
    ) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS by_journal ON facts (journal)",
)
# The inner grouping keeps one of an entry's copies, for as long as any journal has one.
_SUMS = f"""
    SELECT quarter * {_QUARTER}, model, project, {", ".join(f"sum({name})" for name in _COUNTS)}
    FROM (SELECT * FROM facts WHERE quarter >= ? GROUP BY id) JOIN journals ON number = journal
    GROUP BY quarter, model, project"""


class Cell(NamedTuple):
    """What one model did in one project, in the quarter of an hour that starts at `time`."""

    time: int
    model: str
    project: str
    counts: Counts


class Found(NamedTuple):
    cells: list[Cell]
    problems: list[str]  # one for each journal that could not be read whole


class _File(NamedTuple):
    path: str
    stamp: str
    session: bytes | None  # for a child's journal, the path of the one that it descends from


def gather(folders: Folders, since: float = 0) -> Found:
    """A damaged index is built again. If none can be kept, one in memory serves."""
    path = os.path.join(folder := os.path.join(folders.cache, "stats"), f"index-{VERSION}-{JOURNAL_VERSION}.sqlite3")
    with contextlib.suppress(OSError, sqlite3.Error):
        make_private_folders(folder)
        with alone_in(folder):  # SQLite's own locks would not cover the removal of a damaged index
            try:
                return _refreshed(path, folders, since)
            except sqlite3.Error:
                os.unlink(path)
                return _refreshed(path, folders, since)
    return _refreshed(":memory:", folders, since)


def _refreshed(path: str, folders: Folders, since: float) -> Found:
    with contextlib.closing(sqlite3.connect(path)) as index, index:
        for table in _TABLES:
            index.execute(table)
        stamps = dict(index.execute("SELECT path, stamp FROM journals"))
        files = {os.fsencode(file.path): file for file in _files(folders.projects)}
        for known, stamp in stamps.items():
            if known not in files or files[known].stamp != stamp:
                index.execute("DELETE FROM facts WHERE journal = (SELECT number FROM journals WHERE path = ?)", [known])
                index.execute("DELETE FROM journals WHERE path = ?", [known])
        for name, file in files.items():
            if stamps.get(name) != file.stamp:
                _enter(index, file)
        sums = index.execute(_SUMS, [since // _QUARTER])
        cells = [Cell(time, model, project, Counts(*counts)) for time, model, project, *counts in sums]
        problems = index.execute("SELECT problem FROM journals WHERE problem != '' ORDER BY path")
        return Found(cells, [problem for (problem,) in problems])


def _enter(index: sqlite3.Connection, file: _File) -> None:
    """The stamp is from before the reading, so what a running session adds meanwhile is noticed next time."""
    project = os.path.basename(os.path.dirname(os.path.dirname(file.path)))
    try:
        with contextlib.closing(Journal.open(file.path, write=False)) as journal:
            found = list(facts(journal, of_child=file.session is not None))
            project, problem = (
                journal.header.workspace or project,
                next((f"{file.path}: {d}" for d in journal.damage), ""),
            )
    except UsageError as error:
        found, problem = [], str(error)
    if file.session:  # an isolated child's own workspace is a passing copy
        (project,) = index.execute("SELECT project FROM journals WHERE path = ?", [file.session]).fetchone()
    row = os.fsencode(file.path), file.stamp, scrub(project), scrub(problem)
    number = index.execute("INSERT INTO journals VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
    rows = ((fact.id, number, int(fact.time // _QUARTER), fact.model, *astuple(fact.counts)) for fact in found)
    index.executemany(f"INSERT INTO facts VALUES (?, ?, ?, ?{', ?' * len(_COUNTS)})", rows)


def _files(projects: str) -> Iterator[_File]:
    """Each session's journal, and after it those of its children."""
    for project in _listed(projects):
        children = {folder.name: folder.path for folder in _listed(f"{project.path}/children")}
        yield from _journals(f"{project.path}/sessions", children, None)


def _journals(folder: str, children: dict[str, str], session: bytes | None) -> Iterator[_File]:
    for entry in _listed(folder):
        with contextlib.suppress(OSError):  # it has just been deleted
            if entry.name.endswith(".jsonl") and entry.is_file():
                status = entry.stat()
                yield _File(entry.path, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}", session)
                if own := children.pop(entry.name.removesuffix(".jsonl"), None):
                    yield from _journals(own, children, session or os.fsencode(entry.path))


def _listed(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
