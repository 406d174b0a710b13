"""A message as Slack sends it, and as the model is told of it."""

import time
from typing import Annotated

import msgspec

from rienda.core.events import Value
from rienda.core.text import inert, one_line, scrub

Timestamp = Annotated[str, msgspec.Meta(pattern=r"\A[0-9]{1,11}(\.[0-9]{1,9})?\Z")]  # it also names a file


class Message(Value, kw_only=True):
    """`channel` and `ts` identify it. `shared` says that people of other organisations can read its channel."""

    type: str
    channel: str
    ts: Timestamp
    user: str = ""
    text: str = ""
    thread_ts: Timestamp | None = None
    subtype: str | None = None
    bot_id: str | None = None
    channel_type: str | None = None
    shared: bool = False

    @classmethod
    def of(cls, payload: object) -> "Message | None":
        """None for any other event."""
        try:
            envelope = msgspec.convert(scrub(payload), _Envelope)
        except msgspec.ValidationError:
            return None
        return msgspec.structs.replace(envelope.event, shared=bool(envelope.is_ext_shared_channel))

    @property
    def thread(self) -> str:
        return self.thread_ts or self.ts

    def prompt(self, sender: "Sender", me: str, my_name: str) -> str:
        """Several people share a thread, so it says who wrote, and when."""
        text = self.text.replace(f"<@{me}>", f"@{my_name}")
        text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        when = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(float(self.ts)))
        files = "\n[A file is attached, which you cannot open.]" * (self.subtype == "file_share")
        return inert(f"[{one_line(sender.real_name or sender.name or self.user, 60)}, {when}]\n{text}{files}")


class _Envelope(Value):
    event: Message
    is_ext_shared_channel: bool | None = None


class Sender(Value, kw_only=True):
    """What `users.info` says of a person."""

    team_id: str
    name: str | None = None
    real_name: str | None = None
    deleted: bool = False
    is_bot: bool = False
    is_restricted: bool = False
    is_ultra_restricted: bool = False
