"""Where one project's sessions, and the files that they refer to, are kept."""

import contextlib
import os

from rienda.core.errors import RiendaError, UsageError
from rienda.core.private import make_private_folders, write_private
from rienda.core.text import inert, one_line, scrub
from rienda.state.journal import Journal, new_id


def digest(data: bytes) -> str:
    from hashlib import sha256

    return sha256(data).hexdigest()


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.checkpoints = os.path.join(folder, "checkpoints")
        self._sessions = os.path.join(folder, "sessions")
        self._names = os.path.join(folder, "names")
        self._guests = os.path.join(folder, "guests")

    def artifacts(self, session: str) -> str:
        """The folder with the output that did not fit in a session's results. Its sandbox can read it."""
        return os.path.join(self.folder, "artifacts", os.path.basename(session))

    def put_blob(self, data: bytes) -> str:
        """Stores an image or a file's content, and returns its SHA-256."""
        if not os.path.exists(path := os.path.join(self.folder, "blobs", name := digest(data))):
            write_private(path, data)
        return name

    def blob(self, name: str) -> bytes | None:
        try:
            with open(os.path.join(self.folder, "blobs", os.path.basename(name)), "rb") as file:
                return file.read()
        except OSError:
            return None

    def sessions(self) -> list[str]:
        """The journals' paths, the last one written first. No journal is opened."""
        return _journals(self._sessions)

    def guests(self) -> list[str]:
        """Links to the journals that lie elsewhere, and were resumed here by their paths."""
        return _journals(self._guests)

    def welcome(self, journal: str) -> None:
        """Notes that `journal` is about to keep its files here, so that they last as long as it does."""
        if os.path.dirname(journal) != self._sessions:
            with contextlib.suppress(OSError):  # it has been here before, or nothing can be kept
                make_private_folders(self._guests)
                os.symlink(journal, os.path.join(self._guests, f"{digest(os.fsencode(journal))}.jsonl"))

    def name(self, session: str) -> str:
        """It is kept beside the journal, where neither a rewind nor a listing has to search for it."""
        try:
            with open(os.path.join(self._names, os.path.basename(session)), encoding="utf-8", errors="replace") as file:
                return file.read()
        except OSError:
            return ""

    def rename(self, session: str, name: str) -> None:
        try:
            write_private(os.path.join(self._names, os.path.basename(session)), one_line(inert(scrub(name))).encode())
        except OSError as error:
            raise RiendaError(f"the name cannot be saved in {self._names}: {error.strerror}") from None

    def find(self, name: str) -> str:
        """The path of the session with this id, or the start of one. A path to a journal stands for itself."""
        if "/" in name or name.endswith(".jsonl"):
            return os.path.abspath(name)
        matching = [path for path in self.sessions() if name and os.path.basename(path).startswith(name)]
        if len(matching) != 1:
            raise UsageError(f"{'more than one' if matching else 'no'} session of this project has the id {name!r}")
        return matching[0]

    def new_session(self, workspace: str | None) -> Journal:
        session = new_id()
        return Journal.new(self._path(session), workspace=workspace, session=session)

    def fork(self, source: str) -> Journal:
        with contextlib.closing(Journal.open(source, write=False)) as original:
            return self.copy(original, original.head)

    def copy(self, journal: Journal, last: str | None) -> Journal:
        """A new session with the branch of `journal` that ends at `last`."""
        session = new_id()
        return journal.fork(last, self._path(session), session)

    def _path(self, session: str) -> str:
        return os.path.join(self._sessions, f"{session}.jsonl")


def _journals(folder: str) -> list[str]:
    found = []
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # just removed, or a link to nothing
                if entry.name.endswith(".jsonl"):
                    found.append((entry.stat().st_mtime_ns, entry.path))
    return [path for _, path in sorted(found, reverse=True)]
