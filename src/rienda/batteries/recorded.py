"""State that stands in the journal, and that the model has to keep in sight: to-dos, a plan, a goal."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

import msgspec

if TYPE_CHECKING:
    from rienda import Event, ExtensionAPI


class Record(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1


R = TypeVar("R", bound=Record)


class Recorded(Generic[R]):
    """The last record of a name on the active branch is the whole state, so it follows resume, rewind and fork."""

    def __init__(self, api: ExtensionAPI, name: str, kind: type[R]) -> None:
        self._api, self._name, self._kind = api, name, kind

    def get(self) -> R | None:
        records = self._api.records(self._name)
        return msgspec.convert(records[-1], self._kind) if records else None

    def set(self, state: R, *, with_prompt: bool = False) -> None:
        self._api.record(self._name, msgspec.to_builtins(state), with_prompt=with_prompt)

    def follow(self, changed: Callable[[R | None], None]) -> None:
        """Calls `changed` with the state that the session opens with, and whenever it may have become another."""

        def observe(event: Event) -> None:
            if event.type == "moved" or (event.type == "custom" and getattr(event, "name", "") == self._name):
                changed(self.get())

        self._api.on("event", observe)
        if state := self.get():
            changed(state)


def in_sight(api: ExtensionAPI, text: str) -> bool:
    return any(text in message.text for message in reversed(api.context))


def correction(api: ExtensionAPI, opening: str, now: str | None, over: str) -> str | None:
    """What the model must be told so that its last word on a subject is right. Each such word begins with `opening`.

    `now` is None if nothing holds. It is then told that the matter is `over`, if it ever heard of it.
    """
    told = (message.text for message in reversed(api.context) if getattr(message, "source", "") == "harness")
    last = next((text for text in told if text.startswith(opening)), opening + over)
    return None if (due := opening + (now or over)) == last else due
