"""One reply of the model, with its marks taken out. The chat and the lab both get theirs here."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rienda import Event, Responder, RiendaError
from rienda.apps.companion.config import Config
from rienda.apps.companion.facts import Facts
from rienda.apps.companion.marks import Openings, Stripper, mark
from rienda.apps.companion.prompt import Prompt
from rienda.apps.companion.rules import Profile
from rienda.core.events import TextDelta, Value
from rienda.core.usage import Usage

if TYPE_CHECKING:
    from rienda import Model

_LIMITS = {"seconds": 120, "retries": 2}  # a visitor is waiting


class Reply(Value):
    text: str
    facts: Facts
    usage: Usage | None = None

    @property
    def remembered(self) -> str:
        """As the model sees it in later turns. With no mark in its earlier replies, it would stop writing them."""
        return f"{self.text} {mark(self.facts)}" if self.facts else self.text


class Replies:
    """Open `responder` before the first one."""

    def __init__(self, config: Config, model: str | Model | None) -> None:
        settings = config.options.settings
        limits = _LIMITS | settings.get("limits", {})
        self.responder = Responder(model or config.options.model, settings=settings | {"limits": limits})
        self._config, self._prompt, self._openings = config, Prompt(config), Openings(config.rules.facts)

    async def next(
        self, profile: Profile, history: Sequence[str], message: str, show: Callable[[str | None], object]
    ) -> Reply:
        """`show` gets the text as it comes, and None when a retry voids it. An error's text is for the operator."""
        stripper, shown = Stripper(self._openings), list[str]()

        def add(text: str) -> None:
            if text:
                shown.append(text)
                show(text)

        def listen(event: Event) -> None:
            nonlocal stripper
            if isinstance(event, TextDelta):
                add(stripper.feed(event.text))
            elif event.type == "request_failed":
                stripper = Stripper(self._openings)
                if shown:
                    shown.clear()
                    show(None)

        result = await self.responder.reply(
            self._prompt.system(profile),
            [*history, f"{message}\n\n{self._prompt.verdict(profile)}"],
            listen,
            max_characters=self._config.options.limits.reply_characters,
        )
        add(stripper.end())
        facts = self._config.rules.accepted(profile, stripper.declared)
        cut_short = result.status == "limit" and bool(shown or facts)
        if result.status != "unverified" and not cut_short:
            raise NoReply(result.reason)
        return Reply("".join(shown), facts, result.usage)


class NoReply(RiendaError):
    """Its text may quote the provider, who may quote the visitor. Only its `gist` belongs in a log."""

    @property
    def gist(self) -> str:
        found = re.search(r"HTTP \d{3}|cannot connect|the limit of \$?[\d.]{1,8}( s)?", str(self))
        return f"{found[0] if found else 'the model failed'} (`rienda companion check --ask` may say more)"
