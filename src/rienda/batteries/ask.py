"""`ask`: the model's question to the person, in whichever view they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rienda import Arguments, Opaque, Output, Tool, ToolError

if TYPE_CHECKING:
    from rienda import CallContext, ExtensionAPI

_OTHER = "Something else…"
_MOST_OPTIONS, _LONGEST = 8, 1000
_DECIDE = "Go on with the most reasonable choice and say what you assumed, or stop if no choice is safe."


class Asking(Arguments):
    question: str
    options: tuple[str, ...] = ()


class AskTool(Tool[Asking]):
    name = "ask"
    description = (
        "Ask the user one question, when the answer changes what you do and you cannot find it out yourself. "
        "Give options if there are a few likely answers, the best first. They can always write another."
    )
    arguments = Asking
    needs_workspace = False
    read_only = True

    def __init__(self, api: ExtensionAPI) -> None:
        self._api = api

    def subject(self, args: Asking) -> str:
        return args.question

    def effects(self, args: Asking, place: object) -> Sequence[Opaque]:
        return [Opaque(read_only=True, granted=True)]

    async def run(self, args: Asking, call: CallContext) -> Output:
        question, options = args.question.strip(), list(dict.fromkeys(filter(None, map(str.strip, args.options))))
        if not question or len(options) > _MOST_OPTIONS or max(map(len, (question, *options))) > _LONGEST:
            raise ToolError(f"Give a question and up to {_MOST_OPTIONS} options, of 1 to {_LONGEST} characters each.")
        if not self._api.attended:
            return Output(f"Nobody is here to answer. {_DECIDE}")
        answer = await self._api.ask(question, [*options, _OTHER]) if options else _OTHER
        if answer == _OTHER:
            answer = await self._api.ask(question)
        return Output(f"The user answered: {answer}" if answer else f"The user gave no answer. {_DECIDE}")


def setup(api: ExtensionAPI) -> None:
    api.add_tool(AskTool(api), declared=False)
