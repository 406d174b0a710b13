"""A tool whose JSON schema is given, not derived."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from rienda.core.effects import Effect, Opaque
from rienda.core.messages import ToolSpec
from rienda.core.text import one_line, to_json
from rienda.tools.contract import TRIFECTA, CallContext, Label, Output, Place, Tool, labelled

Json = dict[str, Any]


class SchemaTool(Tool[Json]):
    """It runs on the host. Unless it is `granted` it is unclassified, so the gate asks. `forwards` is as for `tool`.

    Only the names of the arguments are validated. Their values are the handler's to judge.
    """

    needs_workspace = False

    def __init__(
        self,
        name: str,
        description: str,
        parameters: Json,
        handler: Callable[[Json], Awaitable[Output | str]],
        *,
        read_only: bool = False,
        granted: bool = False,
        forwards: bool = False,
        labels: Iterable[Label] = TRIFECTA,
        seconds: float | None = None,
    ) -> None:
        self.name, self.description, self.spec = name, description, ToolSpec(name, description, parameters)
        self.read_only, self.granted, self.forwards = read_only, granted, forwards
        self._handler, self._seconds, self.labels = handler, seconds, labelled(labels)

    def parse(self, given: Json) -> Json:
        schema = self.spec.parameters
        if missing := [name for name in schema.get("required", ()) if name not in given]:
            raise ValueError(f"`{missing[0]}` is missing")
        closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
        if closed and (unknown := [name for name in given if name not in schema.get("properties", ())]):
            raise ValueError(f"`{unknown[0]}` is unknown")
        return given

    def subject(self, args: Json) -> str:
        return one_line(to_json(args).decode())

    def seconds(self, args: Json) -> float | None:
        return self._seconds

    def effects(self, args: Json, place: Place) -> Sequence[Effect]:
        return [Opaque(self.read_only or self.forwards, self.granted or self.forwards)]

    async def run(self, args: Json, call: CallContext) -> Output:
        answer = await self._handler(args)
        return answer if isinstance(answer, Output) else Output(answer)
