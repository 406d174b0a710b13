"""The entries from which files can be put back as they were."""

from typing import Literal

from rienda.core.events import Entry, Value

Kind = Literal["file", "executable", "link"]
Source = Literal["tool", "command", "unclear"]


class Written(Value, omit_defaults=True):
    """A file that a tool wrote, with the SHA-256 of its stored content before (None if new) and after."""

    path: str
    before: str | None
    after: str
    executable: bool = False


class Checkpoint(Entry, kw_only=True, tag="checkpoint"):
    """The workspace at one moment: a git tree, and the size and time of each file too large to store in it."""

    workspace: str
    tree: str
    unstored: dict[str, str]


class Version(Value):
    """A file at one moment. `content` names a blob or a git object, unless `kind` says why none was stored."""

    content: str
    kind: Kind | Literal["large", "ignored"] = "file"


class Edit(Value, omit_defaults=True):
    """One line of the ledger. None stands for no file. `by` names the tool or the command."""

    path: str
    before: Version | None
    after: Version | None
    source: Source
    by: str
    raw_path: bytes = b""  # only for a name that is not UTF-8, which JSON cannot hold


class Changed(Entry, kw_only=True, tag="changed"):
    """What snapshots saw change. With `commands`, files that no snapshot covers may have changed as well.

    The `shared` files changed too, but another session may have done it, so they are no part of the ledger.
    """

    edits: tuple[Edit, ...] = ()
    commands: bool = False
    shared: tuple[str, ...] = ()


class Moved(Entry, kw_only=True, tag="moved"):
    """The session went on from this entry's parent. With an `origin`, the head that it left, a redo goes back there.

    `written` is what the move did to the files. `kept` is how they still differ from the branch's own.
    """

    origin: str | None = None
    written: tuple[Edit, ...] = ()
    kept: tuple[Edit, ...] = ()


HistoryEntry = Checkpoint | Changed | Moved
