"""The entries that change what the model sees of earlier messages."""

from rienda.core.events import Entry


class Reset(Entry, kw_only=True, tag="reset"):
    """A change to messages that were already sent. It ends the provider's cache, and says why."""

    reason: str
    drop_images: bool = False
    pruned: tuple[tuple[str, str], ...] = ()  # (call id, the note that replaces its result)

    @property
    def headline(self) -> str:
        return f"Earlier messages were trimmed: {self.reason}"


class Compaction(Entry, kw_only=True, tag="compaction"):
    """`text` stands in for the messages before the entry `kept_from`, or for all of them. Context files stay."""

    text: str
    kept_from: str | None = None
    tokens_before: int
    tokens_after: int
    document: str | None = None  # the path of a handoff

    @property
    def headline(self) -> str:
        return f"Compacted from {self.tokens_before:,} to {self.tokens_after:,} tokens"
