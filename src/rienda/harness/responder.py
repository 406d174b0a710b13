"""The public `Responder`: one open model that answers many conversations at once, and keeps none of them."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from msgspec.structs import replace

from rienda.core.entries import RequestFailed, Result
from rienda.core.errors import UsageError
from rienda.core.events import Event, TextDelta
from rienda.core.messages import AssistantMessage, Text, UserMessage
from rienda.core.usage import Usage
from rienda.engine.inbox import Inbox
from rienda.engine.run import Run
from rienda.engine.session import Session
from rienda.harness.bare import ABOUT_MODELS, bare_agent
from rienda.harness.settings import validated
from rienda.models.contract import Model
from rienda.state.journal import Journal


class Responder:
    """Use it with `async with`. It has no tools, and its replies share connections but nothing else.

    Of its surroundings it takes the user's keys, and those of their settings that describe models.
    """

    def __init__(self, model: str | Model | None = None, *, settings: Mapping[str, Any] | None = None) -> None:
        """`settings` has the keys of harness.toml. Its limits hold for each reply."""
        self._model, self._given = model, validated(settings or {}, "settings")
        if others := sorted(self._given.keys() - {*ABOUT_MODELS, "limits"}):
            raise UsageError(f"settings: {others[0]!r} means nothing without tools")
        self._closing = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        agent = await self._closing.enter_async_context(bare_agent(self._model, settings=self._given))
        self._setup = agent._parts
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    async def reply(
        self,
        instructions: str,
        messages: Sequence[str],
        listener: Callable[[Event], object],
        *,
        max_characters: int | None = None,
    ) -> Result:
        """`messages` are the person's and the model's by turns, beginning and ending with the person's.

        A failure is a status. A reply that passes `max_characters` is stopped, as `limit`.
        """
        if len(messages) % 2 == 0:
            raise UsageError("the last message must be the person's")
        shared, received = self._setup, 0

        def pass_on(event: Event) -> None:
            nonlocal received
            if isinstance(event, RequestFailed):
                received = 0
            elif isinstance(event, TextDelta) and max_characters is not None:
                room, received = max_characters - received, received + len(event.text)
                if received > max_characters:
                    event = TextDelta(text=event.text[: max(room, 0)])
                    run.stop("limit", f"the reply passed {max_characters:,} characters")
            listener(event)

        # One id for all, since some providers choose their cache by it.
        session = Session(Journal.new(session=shared.session.journal.id), shared.session.store, [])
        for said, answer in zip(messages[::2], messages[1::2], strict=False):
            session.record(UserMessage(text=said))
            session.record(
                AssistantMessage(parts=(Text(answer),), model="", stop="done", usage=Usage(), estimated=True)
            )
        session.listeners.append(pass_on)
        run = Run(replace(shared, session=session, instructions=instructions, inbox=Inbox()))
        return await run.execute(UserMessage(text=messages[-1]))
