"""Reads a line as a command. Beyond those of every view, the program that started rienda has a few of its own."""

from typing import Any, ClassVar, get_args

import msgspec

from rienda.core.errors import did_you_mean
from rienda.core.events import Value
from rienda.core.nesting import TooDeep, shallow
from rienda.core.text import scrub
from rienda.views.commands import AgentCommand, Command, CommandId, Response


class NewSession(Command, kw_only=True, tag="new_session"):
    """Leaves this session for an empty one."""


class SwitchSession(Command, kw_only=True, tag="switch_session"):
    """Leaves this session for another, named by its id or its journal's path."""

    session_path: str


class Bash(Command, kw_only=True, tag="bash"):
    """Runs the person's own command, outside the sandbox. The model sees it at its next request, unless excluded."""

    lengthy: ClassVar[bool] = True
    command: str
    exclude_from_context: bool = False


class GetModels(Command, kw_only=True, tag="get_available_models"):
    """The models that `set_model` can take."""

    lengthy: ClassVar[bool] = True


class Opened(Value):
    session: str


class Ran(Value, rename="camel"):
    output: str
    exit_code: int


RpcCommand = AgentCommand | NewSession | SwitchSession | Bash | GetModels

_decode = msgspec.json.Decoder(RpcCommand).decode


def parse(line: bytes) -> RpcCommand | Response:
    """A line that is no command gets its response here."""
    try:
        command: RpcCommand = _decode(line)
    except (ValueError, RecursionError):
        return _second_look(line)
    return command


def _second_look(line: bytes) -> RpcCommand | Response:
    """Finds the id and the cause. It also admits half a surrogate pair, which JavaScript writes for a cut string."""
    import json

    try:
        fields = scrub(shallow(json.loads(line.decode())))
    except (TooDeep, RecursionError):
        return refusal(f"the line was skipped: {TooDeep()}")
    except ValueError as error:
        return refusal(f"the line is not JSON in UTF-8: {error}")
    if not isinstance(fields, dict):
        return refusal("a command is a JSON object")
    given: Any = fields.get("id")
    name, known = fields.get("type"), [kind.__struct_config__.tag for kind in get_args(RpcCommand)]
    command_id = given if type(given) in (str, int) else None
    if not isinstance(name, str):
        return refusal('a command needs a "type", such as "prompt"', command_id)
    if name not in known:
        return refusal(f"there is no command {name!r}; {did_you_mean(name, known)}", command_id, name)
    try:
        command: RpcCommand = msgspec.convert(fields, RpcCommand)
    except ValueError as error:
        return refusal(str(error), command_id, name)
    return command


def refusal(error: str, command_id: CommandId = None, name: str = "parse") -> Response:
    return Response(id=command_id, command=name, success=False, error=error)
