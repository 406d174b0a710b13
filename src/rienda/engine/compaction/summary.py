"""Has a model summarise messages, however many there are: it revises one summary, a piece of history at a time."""

import os
from collections.abc import Iterator, Sequence

from rienda.core.errors import RiendaError
from rienda.core.messages import AssistantMessage, Message, Text, ToolResult
from rienda.core.text import without_middle
from rienda.engine.requests import Requests
from rienda.models.contract import ModelError
from rienda.state.tokens import clip, estimate

_LONGEST_EXCERPT = 2_000  # characters, of a call's arguments or its result
_SMALLEST_PIECE = 200  # tokens
_SPEAKERS = {"person": "User", "shell": "User's command", "harness": "Harness"}


def prompt(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), "prompts", f"{name}.md"), encoding="utf-8") as file:
        return file.read().strip()


async def summarise(
    requests: Requests, purpose: str, messages: Sequence[Message], *, focus: str, tokens: int, window: int
) -> str:
    """`purpose` names the prompt, and `tokens` is the length asked for. Raises unless the summary is whole."""
    system = f"{prompt(purpose)}\n\n{prompt('sections').format(words=min(tokens, window // 8) // 2)}"
    if focus.strip():
        system += f"\n\n{prompt('focus').format(focus=focus.strip())}"
    history, summary, room = "\n\n".join(_transcript(messages)), "", window * 2 // 3
    while history:
        taken = estimate(system + summary + prompt("piece"))
        if room - taken < _SMALLEST_PIECE:
            raise RiendaError(f"the window of {requests.model.name} is too small to write a summary in")
        piece = clip(history, room - taken)
        try:
            draft = await requests.aside(purpose, system, prompt("piece").format(summary=summary, history=piece))
        except ModelError as error:
            if error.kind != "overflow":
                raise
            room = taken + estimate(piece) // 2
            continue
        history, summary = history[len(piece) :], "".join(p.text for p in draft.parts if isinstance(p, Text)).strip()
        if draft.stop != "done" or not summary:
            fault = {"done": "empty", "refused": "refused"}.get(draft.stop, "cut off")
            raise RiendaError(f"the summary from {requests.model.name} was {fault}")
    return summary


def _transcript(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, AssistantMessage):
            if message.text:
                yield f"[Agent] {message.text}"
            yield from (f"[Call of {call.name}] {_excerpt(call.arguments)}" for call in message.calls)
        elif isinstance(message, ToolResult):
            yield f"[{'Error' if message.error else 'Result'} of {message.name}] {_excerpt(message.text)}"
        else:
            yield f"[{_SPEAKERS[message.source]}] {message.text}{' [an image]' * len(message.images)}"


def _excerpt(text: str) -> str:
    return without_middle(text, _LONGEST_EXCERPT)
