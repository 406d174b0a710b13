"""A turn for a test: the prompt, marks and rules of the real chat, with no database and no limits."""

import msgspec

from rienda import RiendaError, UsageError
from rienda.apps.companion.config import Config
from rienda.apps.companion.facts import Facts
from rienda.apps.companion.marks import defused
from rienda.apps.companion.replies import Replies, Reply
from rienda.apps.companion.rules import Profile
from rienda.core.events import Value
from rienda.core.text import from_json, scrub, to_json


class _State(Value):
    declared: Facts = msgspec.field(default_factory=dict)


class _Message(Value):
    content: str
    state: _State = msgspec.field(default_factory=_State)


async def greet(config: Config, model: str | None) -> str:
    """The reply to a message of nobody's, so that a failure can be shown in full."""
    async with (replies := Replies(config, model)).responder:
        return (await replies.next(Profile(), [], "Hello.", lambda _: None)).text


async def rehearse(config: Config, model: str | None, conversation: bytes) -> str:
    """Takes the messages so far, and returns the next reply with a last line of state, as a lab's command does."""
    try:
        *earlier, last = msgspec.convert(scrub(from_json(conversation)), list[_Message])
    except ValueError as error:
        raise UsageError(f'expected a JSON list such as [{{"role": "user", "content": "Hello"}}]: {error}') from None
    history = [
        Reply(each.content, each.state.declared).remembered if at % 2 else defused(each.content)
        for at, each in enumerate(earlier)
    ]
    rules, turns = config.rules, [each.state.declared for each in earlier[1::2]]
    before = rules.play(turns)
    try:
        async with (replies := Replies(config, model)).responder:
            reply = await replies.next(before, history, defused(last.content), lambda _: None)
    except RiendaError as error:
        return f"\n{to_json({'error': str(error)}).decode()}"
    after = rules.play([*turns, reply.facts])
    state = {
        "permitted": rules.permitted(before),  # for this reply; the rest is as it left things
        "declared": reply.facts,
        "facts": after.facts,
        "stage": after.stage,
        "done": after.done,
    }
    return f"{reply.text}\n{to_json({'state': state, 'usage': reply.usage}).decode()}"
