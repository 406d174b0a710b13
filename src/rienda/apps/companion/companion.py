"""A turn, from a visitor's message to what code does about the reply. Every view goes through it."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from msgspec.structs import replace

from rienda import RiendaError
from rienda.apps.companion.admissions import Admissions
from rienda.apps.companion.config import Config, Refusal
from rienda.apps.companion.histories import Exchange, Histories
from rienda.apps.companion.marks import defused
from rienda.apps.companion.replies import NoReply, Replies
from rienda.apps.companion.store import Record, Refused, Store, Visitor
from rienda.core.events import Value

if TYPE_CHECKING:
    from rienda import Model

__all__ = ["Companion", "Piece", "Visitor"]

_log = logging.getLogger("rienda.companion")


class Piece(Value):
    """`text` is more of the reply, and `restart` voids it. The other kinds are code's own words."""

    kind: Literal["text", "restart", "action", "put_off"] | Refusal
    text: str = ""


class Companion:
    """Use it with `async with`. It reads its folder once; only the pause is read again for each message."""

    def __init__(self, folder: str | os.PathLike[str], model: str | Model | None = None) -> None:
        self.config = config = Config.read(Path(folder))
        self._limits, self._replies = config.options.limits, Replies(config, model)
        self._histories = Histories(self._limits)
        self._answering: set[str] = set()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self._replies.responder)
            self.store = stack.enter_context(contextlib.closing(Store(self.config.folder)))
            self._admissions = Admissions(self.store, self._limits)
            self.tidy()
            self._closing = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    async def answer(self, visitor: Visitor, message: str, show: Callable[[Piece], object]) -> None:
        """A failure is a fixed text. A reply that is cancelled counts towards the limits, and declares nothing."""
        try:
            await self._turn(visitor, message, show)
        except Refused as refused:
            show(Piece(refused.reason, refused.text or self.config.text(refused.reason, visitor.language)))
        except RiendaError as error:
            _log.error("A visitor got no answer: %s", error.gist if isinstance(error, NoReply) else error)
            show(Piece("restart"))
            show(Piece("failed", self.config.text("failed", visitor.language)))

    def conversation(self, user: str) -> list[Exchange]:
        return self._histories.of(self.store.find(user)[0])

    def erase(self, user: str) -> None:
        if number := self.store.find(user)[0]:  # or anyone could keep the disk busy, outside every limit
            self._histories.forget(number)
            self.store.erase(user)

    def tidy(self) -> None:
        """Drops what is past its time."""
        self._histories.expire()
        self.store.sweep(self._limits.keep_days)

    def announcement(self, record: Record, language: str | None) -> str:
        say = self.config.rules.actions[record.action].say
        return self.config.persona.word(say, language).replace("{code}", record.code)

    async def _turn(self, visitor: Visitor, message: str, show: Callable[[Piece], object]) -> None:
        rules, limits = self.config.rules, self._limits
        if len(message) > limits.message_characters:
            raise Refused("too_long")
        if not (message := defused(message)):
            return
        if visitor.user in self._answering or len(self._answering) >= limits.at_once:
            raise Refused("busy")
        self.tidy()
        self._answering.add(visitor.user)
        try:
            number, profile = await self._admissions.admit(visitor)
            reply = await self._replies.next(
                replace(profile, facts=rules.valid(profile.facts)),  # the rules may have changed since
                [text for each in self._histories.of(number) for text in (each.message, each.reply.remembered)],
                message,
                lambda text: show(Piece("restart") if text is None else Piece("text", text)),
            )
        finally:
            self._answering.discard(visitor.user)
        if not (reply.text or reply.facts):
            raise RiendaError("the model's reply was empty")
        if (settled := self.store.settle(visitor, number, rules, reply.facts)) is None:
            return
        self._histories.add(number, Exchange(message, reply))
        if settled.performed:
            await self.store.flush()
        for record in settled.performed:
            show(Piece("action", self.announcement(record, visitor.language)))
        if not (reply.text or settled.performed):
            show(Piece("text", self.config.text("noted", visitor.language)))
        if settled.put_off:
            show(Piece("put_off", self.config.text("put_off", visitor.language)))
