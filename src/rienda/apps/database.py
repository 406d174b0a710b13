"""An app's SQLite file: private, versioned, and with a write-ahead log."""

import asyncio
import contextlib
import io
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from rienda import RiendaError, UsageError, write_private
from rienda.core.locks import alone_in


class Database:
    """A failure is raised as a RiendaError. A new file gets the `schema`, and then is given to `fill`."""

    def __init__(
        self, path: Path, schema: Path, version: int, fill: Callable[[sqlite3.Connection], object] = lambda _: None
    ) -> None:
        self._path = path
        self._syncing, self._synced = asyncio.Lock(), 0
        self._log: io.FileIO | None = None
        with self._explained():
            if not (ignore := path.with_name(".gitignore")).exists():
                write_private(str(ignore), b"*\n")
            with alone_in(path.parent):  # SQLite does not wait for another process that is turning its log on
                if not path.exists():
                    path.touch(0o600)
                self._db = db = sqlite3.connect(path, isolation_level=None)
                if (found := db.execute("PRAGMA user_version").fetchone()[0]) > version:
                    db.close()
                    raise UsageError(f"{path} was written by a newer rienda")
                db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
                if not found:
                    db.executescript(f"BEGIN; {schema.read_text()} PRAGMA user_version = {version}")
                    fill(db)
                    db.commit()

    def close(self) -> None:
        if self._log:
            self._log.close()
        self._db.close()

    async def flush(self) -> None:
        """What is committed survives the process; after this it survives a power cut too. Callers share one wait."""
        needed = self._db.total_changes
        if self._synced < needed:
            async with self._syncing:
                if self._synced < needed:
                    changes = self._db.total_changes
                    await asyncio.to_thread(self._sync)
                    self._synced = changes

    def _sync(self) -> None:
        with self._explained():
            self._log = self._log or io.FileIO(f"{self._path}-wal")
            getattr(os, "fdatasync", os.fsync)(self._log)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise RiendaError(f"{self._path} cannot be used: {getattr(error, 'strerror', error)}") from None
