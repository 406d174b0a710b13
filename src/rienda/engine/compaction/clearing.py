"""A fresh context in the same session, without a summary."""

from rienda.core.compaction import Compaction
from rienda.core.messages import UserMessage
from rienda.engine.session import Session
from rienda.state.context import holds_context_files
from rienda.state.tokens import weigh

_CLEARED = "The earlier conversation was cleared. Read any file again before you rely on it."


def clear(session: Session) -> None:
    context = session.context
    said = (at for at, m in enumerate(context.messages) if isinstance(m, UserMessage) and m.source == "person")
    if cut := max(said, default=0):
        kept = [*filter(holds_context_files, context.messages[:cut]), UserMessage(text=_CLEARED)]
        after = min(context.tokens, weigh(context.prefix) + sum(map(weigh, (*kept, *context.messages[cut:]))))
        first = context.messages[cut].id
        session.record(Compaction(text=_CLEARED, kept_from=first, tokens_before=context.tokens, tokens_after=after))
