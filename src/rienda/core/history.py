"""The entries from which files can be put back as they were."""

from rienda.core.events import Entry, Value


class Written(Value):
    """A file that a tool wrote, with the SHA-256 of its stored content before (None if new) and after."""

    path: str
    before: str | None
    after: str


class Checkpoint(Entry, kw_only=True, tag="checkpoint"):
    """The workspace at one moment: a git tree, and the size and time of each file too large to store in it."""

    workspace: str
    tree: str
    unstored: dict[str, str]


HistoryEntry = Checkpoint
