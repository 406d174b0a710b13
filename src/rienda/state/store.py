"""Where one project's sessions, and the files that they refer to, are kept."""

import contextlib
import os
from itertools import islice

import msgspec

from rienda.core.entries import Header
from rienda.core.errors import RiendaError, UsageError
from rienda.core.events import Value
from rienda.core.messages import UserMessage
from rienda.core.text import inert, one_line, scrub
from rienda.state.journal import Journal, new_id

_OPENING_LINES = 50  # of a journal, among which its first prompt is looked for
_read_opening = msgspec.json.Decoder(Header | UserMessage).decode


class SessionSummary(Value):
    """`prompt` is the start of the first one. `forked_from` is the session that this one was copied from."""

    id: str
    name: str
    prompt: str
    modified: float
    forked_from: str | None


def make_private_folders(path: str) -> None:
    """Like makedirs, but every folder that it makes is the user's alone."""
    if not os.path.isdir(path):
        make_private_folders(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)


def write_private(path: str, data: bytes) -> None:
    """Writes the whole file or nothing."""
    make_private_folders(os.path.dirname(path))
    temporary = f"{path}.{new_id()}.part"
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
        os.rename(temporary, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def digest(data: bytes) -> str:
    from hashlib import sha256

    return sha256(data).hexdigest()


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.checkpoints = os.path.join(folder, "checkpoints")
        self._sessions = os.path.join(folder, "sessions")
        self._names = os.path.join(folder, "names")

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
        try:
            with os.scandir(self._sessions) as entries:
                found = [(entry.stat().st_mtime_ns, entry.path) for entry in entries if entry.name.endswith(".jsonl")]
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [path for _, path in sorted(found, reverse=True)]

    def summaries(self) -> list[SessionSummary]:
        """Newest first. Only the first lines of each journal are read, so its size does not matter."""
        found = []
        for path in self.sessions():
            with contextlib.suppress(OSError):
                found.append(self._summary(path))
        return found

    def _summary(self, path: str) -> SessionSummary:
        session, prompt, parent = os.path.basename(path).removesuffix(".jsonl"), "", None
        with open(path, "rb", buffering=1 << 14) as file:
            modified = os.fstat(file.fileno()).st_mtime
            for line in islice(file, _OPENING_LINES):
                try:
                    entry = _read_opening(line) if line.startswith((b'{"type":"session"', b'{"type":"user"')) else None
                except ValueError:
                    continue
                if isinstance(entry, Header) and entry.forked_from:
                    parent = entry.forked_from[-1]
                elif isinstance(entry, UserMessage) and entry.source == "person":
                    prompt = inert(one_line(entry.text, 300))
                    break
        return SessionSummary(session, self.name(session), prompt, modified, parent)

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
        with contextlib.suppress(OSError):  # the journal says so when it cannot be written
            make_private_folders(self._sessions)
        return os.path.join(self._sessions, f"{session}.jsonl")
