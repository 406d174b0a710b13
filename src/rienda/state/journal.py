"""A session on disk: an append-only tree of entries, one JSON object a line. docs/sessions.md gives the format."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import TypeVar, cast, get_args

import msgspec
from msgspec.structs import replace

from rienda.core.entries import Header, KnownEntry
from rienda.core.errors import RiendaError, UsageError
from rienda.core.events import Entry
from rienda.core.private import make_private_folders
from rienda.core.text import to_json

VERSION = 1
_LONGEST_LINE = 256 << 20  # a longer one counts as damage
_MOST_LOST_LINES = 1_000  # at the start of a file that is still taken for a journal

E = TypeVar("E", bound=Entry)


class JournalError(RiendaError):
    """The journal cannot be written."""


class _Record(msgspec.Struct, gc=False):
    """An entry's place in the tree and in the file. Its data is read only when it is asked for."""

    type: str
    seq: int
    id: str
    parent: str | None = None
    offset: int = 0
    size: int = 0


_read_record = msgspec.json.Decoder(_Record).decode
_read_entry = msgspec.json.Decoder(KnownEntry).decode


def new_id() -> str:
    return os.urandom(6).hex()


def _tags(types: Collection[type[Entry]]) -> set[object]:
    return {kind.__struct_config__.tag for kind in types}


class Journal:
    """With a `path`, the file is made at the first entry, so a run that never began leaves nothing behind.

    Lines that cannot be written wait in memory, and go out with the next entry. `trouble` says why.
    """

    def __init__(self, header: Header, path: str | None = None) -> None:
        self.path = path
        self.header = replace(header, id=header.id or new_id(), time=header.time or round(time.time(), 3))
        self.damage: list[str] = []
        self.trouble: str | None = None
        self.head: str | None = None  # the last entry of the active branch
        self._records: dict[str, _Record] = {}
        self._seq = 0
        self._fd: int | None = None
        self._written = 0
        self._unwritten = bytearray(to_json(self.header) + b"\n")

    @classmethod
    def new(cls, path: str | None = None, *, workspace: str | None = None, session: str = "") -> Journal:
        return cls(Header(version=VERSION, id=session, workspace=workspace), path)

    @classmethod
    def open(cls, path: str, *, write: bool = True) -> Journal:
        """Loads whatever can be read; `damage` names the rest. A writer holds a lock that dies with its process."""
        journal = cls.new(path, session=os.path.basename(path).removesuffix(".jsonl"))
        try:
            journal._fd = os.open(path, os.O_RDWR | os.O_APPEND if write else os.O_RDONLY)
            if write:
                fcntl.flock(journal._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            journal._load(journal._fd)
        except BaseException as error:
            journal._unwritten.clear()
            journal.close()
            if isinstance(error, BlockingIOError):
                name = journal.header.id
                raise UsageError(f"session {name} is open in another process; --fork {name} continues a copy") from None
            if isinstance(error, OSError):
                raise UsageError(f"{path} cannot be opened: {error.strerror}") from None
            raise
        if not write:
            journal._unwritten.clear()
        return journal

    @property
    def id(self) -> str:
        return self.header.id

    def append(self, entry: E) -> E:
        """Adds `entry` to the active branch, and returns it with its place filled in."""
        entry = replace(entry, seq=self._seq + 1, id=new_id(), parent=self.head, time=round(time.time(), 3))
        self._add(_Record(entry.type, entry.seq, entry.id, entry.parent), to_json(entry))
        self._flush()
        return entry

    def sync(self) -> None:
        """Returns once every entry is on the disk."""
        self._flush()
        if self._fd is not None and not self.trouble:
            try:
                getattr(os, "fdatasync", os.fsync)(self._fd)
            except OSError as error:
                self.trouble = f"the session cannot be saved to {self.path}: {error.strerror}"
        if self.trouble:
            raise JournalError(self.trouble)

    def branch(self, *types: type[E]) -> Iterator[E]:
        """The entries of these types on the active branch, oldest first."""
        return self.read(self.lineage(self.head), *types)

    def transcript(self) -> list[Entry]:
        """The active branch, but for entries of unknown types."""
        return list(self.branch(*get_args(KnownEntry)))

    def read(self, ids: Iterable[str], *types: type[E]) -> Iterator[E]:
        """Those of these entries that have one of these types. No other is decoded."""
        wanted = _tags(types)
        return self._entries(record for at in ids if (record := self._records[at]).type in wanted)

    def backwards(self, *types: type[E]) -> Iterator[E]:
        """As `branch`, but newest first, and at a cost that follows how many are taken."""
        return self.read(self._ancestry(self.head), *types)

    def lineage(self, last: str | None) -> list[str]:
        """The ids of the branch that ends at `last`, oldest first."""
        return [*self._ancestry(last)][::-1]

    def _ancestry(self, last: str | None) -> Iterator[str]:
        while last is not None:
            yield last
            last = self._records[last].parent

    def parents(self) -> dict[str, str | None]:
        """The whole tree: each entry's parent, oldest entry first."""
        return {at: record.parent for at, record in self._records.items()}

    def __contains__(self, entry_id: str) -> bool:
        return entry_id in self._records

    def newest(self, *types: type[E]) -> Iterator[E]:
        """The entries of these types on every branch, newest first."""
        wanted = _tags(types)
        return self._entries(record for record in reversed(self._records.values()) if record.type in wanted)

    def fork(self, last: str | None, path: str | None, session: str = "") -> Journal:
        """A new session with a copy of the branch that ends at `last`, entries of unknown types included."""
        header = replace(self.header, id=session, time=0.0, forked_from=(*self.header.forked_from, self.id))
        copy = Journal(header, path)
        copy.damage = self.damage
        for at in self.lineage(last):
            line = self._line(self._records[at])
            if (fields := _read_record(line)).parent != copy.head:  # it was bridged over a gap
                line = to_json({**msgspec.json.decode(line), "parent": copy.head})
            copy._add(replace(fields, parent=copy.head), line)
            if len(copy._unwritten) > 1 << 20:
                copy._flush()
        return copy

    def close(self) -> None:
        if self._records:
            self._flush()
        if self._fd is not None:
            os.close(self._fd)
        self._fd = self.path = None

    def _entries(self, records: Iterator[_Record]) -> Iterator[E]:
        for record in records:
            try:
                yield cast("E", _read_entry(self._line(record)))
            except (ValueError, RecursionError) as error:
                if (problem := f"entry {record.seq} is malformed and was skipped ({error})") not in self.damage:
                    self.damage.append(problem)

    def _line(self, record: _Record) -> bytes:
        start = record.offset - self._written
        stored = b"" if start >= 0 or self._fd is None else os.pread(self._fd, min(record.size, -start), record.offset)
        return stored + self._unwritten[max(0, start) : max(0, start + record.size)]

    def _add(self, record: _Record, line: bytes) -> None:
        record.offset, record.size = self._written + len(self._unwritten), len(line)
        self._unwritten += line + b"\n"
        self._index(record)

    def _index(self, record: _Record) -> None:
        self._records[record.id] = record
        self.head, self._seq = record.id, max(self._seq, record.seq)

    def _flush(self) -> None:
        if self.path is None:
            return
        try:
            if self._fd is None:
                self._fd = _create(self.path)
            while self._unwritten:
                count = os.write(self._fd, self._unwritten)
                self._written += count
                del self._unwritten[:count]
            self.trouble = None
        except OSError as error:
            self.trouble = f"the session cannot be saved to {self.path}: {error.strerror}"

    def _load(self, fd: int) -> None:
        line, number, headed = b"\n", 0, False
        with open(fd, "rb", buffering=1 << 16, closefd=False) as file:
            for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), b""), 1):
                start = line.rfind(b"\0") + 1  # a crash can leave zeroes in place of whole blocks
                if line.startswith(b"\xef\xbb\xbf"):
                    start = max(start, 3)
                try:
                    headed |= self._load_line(line[start:].rstrip(), self._written + start)
                    if b"\0" in line:
                        raise ValueError
                except (ValueError, RecursionError):
                    self.damage.append(f"line {number} is damaged, and what it held is lost")
                self._written += len(line)
                if not (headed or self._records) and (number > _MOST_LOST_LINES or len(line) == _LONGEST_LINE):
                    raise UsageError(f"{self.path} is not a rienda session")
        if not (headed or self._records):
            if number > 1 or not b'{"type":"session"'.startswith(line.strip(b"\0\n")[:17]):
                raise UsageError(f"{self.path} is not a rienda session")
        else:
            self._unwritten.clear()  # of the header, which only a file that was cut at its start needs
        if not line.endswith(b"\n"):
            self._unwritten.insert(0, ord("\n"))

    def _load_line(self, line: bytes, offset: int) -> bool:
        """Returns whether it was the header."""
        if not line:
            return False
        if not self._records and msgspec.json.decode(line, type=dict).get("type") == "session":
            with contextlib.suppress(msgspec.ValidationError):
                if (version := msgspec.json.decode(line, type=_Version).version) > VERSION:
                    raise UsageError(f"{self.path} has format {version}, and this rienda reads up to {VERSION}")
            self.header = msgspec.json.decode(line, type=Header)
            return True
        record = _read_record(line)
        if record.id in self._records:
            raise ValueError("a repeated entry")
        if record.parent is not None and record.parent not in self._records:
            self.damage.append(f"the entry before entry {record.seq} is missing; the session goes on across the gap")
            record.parent = self.head
        record.offset, record.size = offset, len(line)
        self._index(record)
        return False


class _Version(msgspec.Struct):
    version: int


def _create(path: str) -> int:
    make_private_folders(os.path.dirname(path))
    fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)
    fcntl.flock(fd, fcntl.LOCK_EX)
    return fd
