"""The ten filters between Slack and the model. Each is named for what it drops, and returns why, or nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from slack_sdk.signature import SignatureVerifier

from rienda.apps.slack.client import Identity
from rienda.apps.slack.config import Channel
from rienda.apps.slack.logs import log
from rienda.apps.slack.messages import Message, Sender
from rienda.apps.slack.store import Store
from rienda.core.events import Value

T = TypeVar("T")


class Request(Value):
    body: bytes
    headers: Mapping[str, str]
    verifier: SignatureVerifier


class Arrival(Value):
    message: Message
    me: Identity
    channels: Mapping[str, Channel]
    store: Store

    @property
    def channel(self) -> Channel:
        return self.channels[self.message.channel]


class Visit(Value):
    """`sender` is Slack's answer of this moment: the person, or its error."""

    sender: Sender | str
    me: Identity
    channel: Channel

    @property
    def person(self) -> Sender:
        assert isinstance(self.sender, Sender)
        return self.sender


def signature(request: Request) -> str:
    genuine = request.verifier.is_valid_request(request.body, request.headers)
    return "" if genuine else "it is not signed with our secret, or is more than five minutes off"


def not_a_message(message: Message | None) -> str:
    return "" if message and message.type in ("message", "app_mention") else "it is another kind of event"


def bot(at: Arrival) -> str:
    by_a_bot = at.message.bot_id or at.message.subtype == "bot_message" or at.message.user == at.me.user_id
    return "a bot wrote it" if by_a_bot else ""


def subtype(at: Arrival) -> str:
    written = at.message.user and at.message.subtype in (None, "thread_broadcast", "file_share")
    return "" if written else "it is an edit, a deletion or a notice"


def unknown_channel(at: Arrival) -> str:
    return "" if at.message.channel in at.channels else "the file does not name its channel"


def not_addressed(at: Arrival) -> str:
    message = at.message
    if message.type == "app_mention" or message.channel_type == "im" or f"<@{at.me.user_id}>" in message.text:
        return ""
    goes_on = at.channel.follow_threads and "<@" not in message.text and at.store.takes_part_in(message)
    return "" if goes_on else "it does not mention us"


def duplicate(at: Arrival) -> str:
    """A mention arrives as two events with different ids, and either may be retried."""
    return "it has arrived before" if at.store.has(at.message) else ""


def identity(visit: Visit) -> str:
    if isinstance(visit.sender, str):
        return f"Slack does not vouch for the sender ({visit.sender})"
    return "the account is deactivated, or a bot's" if visit.sender.deleted or visit.sender.is_bot else ""


def stranger(visit: Visit) -> str:
    """Neither `is_stranger` nor the event's own team can tell: the first is false in a channel that we can see."""
    allowed = visit.person.team_id in (visit.channel.teams or [visit.me.team_id])
    return "" if allowed else f"the team {visit.person.team_id} is not among the channel's"


def guest(visit: Visit) -> str:
    is_guest = visit.person.is_restricted or visit.person.is_ultra_restricted
    return "the sender is a guest, not a member" if is_guest and not visit.channel.guests else ""


ON_REQUEST = (signature,)  # Socket Mode has none: the app's token opened the connection
ON_EVENT = (not_a_message,)
BEFORE_STORING = (bot, subtype, unknown_channel, not_addressed, duplicate)
BEFORE_THE_TURN = (identity, stranger, guest)  # these wait for Slack, so they follow the acknowledgement


def passes(filters: Sequence[Callable[[T], str]], subject: T, message: Message | None = None) -> bool:
    """Logs the first that drops it, and never what the message says."""
    for test in filters:
        if reason := test(subject):
            whose = f" channel={message.channel} ts={message.ts} user={message.user}" if message else ""
            log.info("dropped filter=%s%s: %s", test.__name__, whose, reason)
            return False
    return True
