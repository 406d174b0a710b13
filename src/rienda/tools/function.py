"""`@tool`: a Python function as a tool."""

import asyncio
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, get_type_hints, overload

import msgspec

from rienda.core.effects import Effect, Opaque
from rienda.core.errors import UsageError
from rienda.core.text import one_line, to_json
from rienda.tools.contract import TRIFECTA, Arguments, CallContext, Label, Output, Place, Tool, labelled


class FunctionTool(Tool[Any]):
    """It runs on the host, outside the sandbox. Calling it calls the function."""

    needs_workspace = False

    def __init__(
        self, function: Callable[..., Any], name: str | None, read_only: bool, forwards: bool, labels: Iterable[Label]
    ) -> None:
        self.function = function
        self.name = name or function.__name__
        self.description = inspect.getdoc(function) or ""
        self.read_only, self.forwards, self.labels = read_only, forwards, labelled(labels)
        if not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", self.name, re.ASCII):
            raise UsageError(f"{self.name!r} cannot name a tool: use up to 64 ASCII letters, digits, _ and -")
        try:
            self.arguments = msgspec.defstruct("Arguments", _fields(function), bases=(Arguments,), kw_only=True)
            _ = self.spec
        except (TypeError, NameError) as error:
            raise UsageError(f"the tool {self.name} has a parameter that JSON cannot describe: {error}") from None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def parse(self, given: dict[str, Any]) -> Any:
        """A null is passed on where the parameter takes one."""
        try:
            return msgspec.convert(given, self.arguments, strict=False)
        except msgspec.ValidationError:
            return super().parse(given)

    def subject(self, args: Any) -> str:
        return one_line(to_json(args).decode())

    def effects(self, args: Any, place: Place) -> Sequence[Effect]:
        return [Opaque(self.read_only or self.forwards, granted=True)]

    async def run(self, args: Any, call: CallContext) -> Output:
        keywords = msgspec.structs.asdict(args)
        if inspect.iscoroutinefunction(self.function):
            value = await self.function(**keywords)
        else:
            value = await asyncio.to_thread(self.function, **keywords)
        if isinstance(value, Output):
            return value
        return Output(
            value if isinstance(value, str) else to_json(msgspec.to_builtins(value, enc_hook=_plain)).decode()
        )


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _fields(function: Callable[..., Any]) -> list[Any]:
    hints, fields = get_type_hints(function, include_extras=True), []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{name} cannot be passed by name")
        optional = parameter.default is not parameter.empty
        default = [msgspec.field(default_factory=lambda value=parameter.default: value)] if optional else []  # type: ignore[misc]
        fields.append((name, hints.get(name, Any), *default))
    return fields


@overload
def tool(function: Callable[..., Any], /) -> FunctionTool: ...
@overload
def tool(
    *, name: str | None = None, read_only: bool = False, forwards: bool = False, labels: Iterable[Label] = TRIFECTA
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    read_only: bool = False,
    forwards: bool = False,
    labels: Iterable[Label] = TRIFECTA,
) -> Any:
    """Makes a tool of a function, plain or async. Its signature gives the schema, and its docstring the description.

    Calls of a `read_only` tool may run at the same time as each other, and are allowed in read-only mode. A tool that
    `forwards` does nothing but call others, and is judged by those calls alone. `labels` are the parts of the
    lethal trifecta that it brings.
    """
    make = partial(FunctionTool, name=name, read_only=read_only, forwards=forwards, labels=labels)
    return make(function) if function else make
