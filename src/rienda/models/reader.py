"""What every wire does with a streamed reply: decode its frames, announce its deltas, and complete a draft."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import msgspec

from rienda.core.messages import Part, Reasoning
from rienda.core.text import from_json, one_line, scrub
from rienda.core.usage import Usage
from rienda.models.contract import Draft, ModelError

Json = dict[str, Any]
Frame = TypeVar("Frame")

# What a provider wants back whole is decoded without a schema, so a wrong type in it shows only when it is used.
_MISSHAPEN = (TypeError, AttributeError, msgspec.ValidationError)


class Reader(ABC, Generic[Frame]):
    """Folds the frames of one stream into a draft."""

    decoder: msgspec.json.Decoder[Frame]

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.ended = False  # nothing more will come
        self.text: list[str] = []  # what has not been announced yet
        self.reasoning: list[str] = []

    @abstractmethod
    def take(self, frame: Frame) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Sets the draft's parts and stop reason, or raises ModelError if the stream was cut."""

    def feed(self, payloads: Sequence[bytes]) -> None:
        try:
            self._take_all(payloads)
        except _MISSHAPEN as error:
            raise _not_a_reply(str(error)) from error

    def _take_all(self, payloads: Sequence[bytes]) -> None:
        """Deltas that arrived together are announced together."""
        decode, take = self.decoder.decode, self.take
        try:
            for payload in payloads:
                try:
                    frame = decode(payload)
                except (ValueError, RecursionError):
                    if payload.strip() == b"[DONE]":
                        self.ended = True
                        return
                    frame = self._unusual(payload)
                take(frame)
        finally:
            self.announce()

    def end(self) -> None:
        """Completes the draft. A part with a wrong type would go into the journal, and could not be read back."""
        self.announce(last=True)
        try:
            self.finish()
            msgspec.convert(msgspec.to_builtins(self.draft.parts), tuple[Part, ...])
        except _MISSHAPEN as error:
            self.draft.parts, self.draft.stop = (), "interrupted"
            raise _not_a_reply(str(error)) from error

    def announce(self, last: bool = False) -> None:
        """The first half of a surrogate pair waits for its second, unless this is the `last` time."""
        for pieces, listener in ((self.reasoning, self.draft.on_reasoning), (self.text, self.draft.on_text)):
            if not pieces:
                continue
            joined = "".join(pieces)
            pieces.clear()
            if "\ud800" <= joined[-1:] <= "\udbff" and not last:
                pieces.append(joined[-1])
                joined = joined[:-1]
            if joined := scrub(joined):
                self.draft.received += len(joined)
                listener(joined)

    def _unusual(self, payload: bytes) -> Frame:
        """A frame that ends inside a surrogate pair is good; anything else is a broken stream."""
        try:
            frame: Frame = msgspec.convert(from_json(payload.decode(errors="replace")), self.decoder.type)
        except ValueError:
            raise _not_a_reply(payload.decode(errors="replace")) from None
        return frame


def _not_a_reply(detail: str) -> ModelError:
    return ModelError(f"the stream held something that is not a reply: {one_line(detail, 200)}", "transient")


def stream_cut() -> ModelError:
    return ModelError("the stream ended before the reply did", "transient")


def broken_off(reason: str) -> ModelError:
    return ModelError(f"the provider broke off the reply ({reason})", "transient")


def inclusive_usage(
    prompt: int, read: int | None, written: int | None, output: int | None, total: int | None = None
) -> Usage:
    """From counts in which the `prompt` includes the cached tokens. Some count reasoning only in the `total`."""
    read, written = read or 0, written or 0
    return Usage(max(0, prompt - read - written), read, written, max(output or 0, (total or 0) - prompt))


def marking(marks: Json) -> Reasoning:
    """Holds what the provider wants back on the next text or call. Like reasoning, no other model gets it."""
    return Reasoning("", {"next": marks})
