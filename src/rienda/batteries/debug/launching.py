"""From the command that the model gives to the adapter that runs it, and the commands that the gate is to judge."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from rienda import ToolError
from rienda.batteries.servers.files import find_program

if TYPE_CHECKING:
    from rienda import DebugAdapter, Place

DEBUGPY = "debugpy"

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_INTERPRETER = re.compile(r"python[\d.]*")
_SHELL_SYNTAX = re.compile(r"[;|&<>`$*?(]")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\\.""")
# A forked child keeps the breakpoints but not the connection, so it would wait at one, or at an exception, for ever.
_FREE_FORKS = """__import__("os").register_at_fork(after_in_child=lambda: (
    __import__("pydevd").settrace_forked(False),
    __import__("sys").settrace(None),
    __import__("threading").settrace(None),
))"""
_PREPARATIONS: Sequence[tuple[str, dict[str, Any]]] = (
    ("evaluate", {"expression": _FREE_FORKS, "context": "repl"}),
    ("setDebuggerProperty", {"skipPrintBreakpointException": []}),  # or a mistyped condition is just false
)


class Launch(Struct, frozen=True):
    name: str
    adapter: Sequence[str]
    request: dict[str, Any]
    commands: Sequence[str]  # all that it runs, as bash would be given them
    evaluator: str
    preparations: Sequence[tuple[str, dict[str, Any]]] = ()  # requests, before the program runs

    def evaluating(self, code: str) -> str:
        """The command that would run the same code."""
        return shlex.join((self.evaluator, "-c", code))


def plan(command: str, chosen: str, files: Sequence[str], adapters: Mapping[str, DebugAdapter], place: Place) -> Launch:
    """Unless an adapter is `chosen`, it is the one for the program, or for the `files` that have breakpoints."""
    assignments, words = _split(command)
    env = dict(assignment.split("=", 1) for assignment in assignments)
    exports = "".join(f"{name}={shlex.quote(value)} " for name, value in env.items())
    suited = (name for file in (words[0], *files) for name, one in adapters.items() if file.endswith(one.files))
    name = chosen or next(suited, DEBUGPY)
    request: dict[str, Any] = {"cwd": place.cwd, "env": env}
    if adapter := adapters.get(name):
        if (program := find_program(adapter.command[0], place.cwd, place)) is None:
            raise ToolError(f"The debug adapter {name} is not installed: there is no {adapter.command[0]}.")
        argv, file = (program, *adapter.command[1:]), os.path.normpath(os.path.join(place.cwd, words[0]))
        request |= {"program": file, "args": words[1:]}
        runs = shlex.join((os.path.join(".", words[0]) if "/" not in words[0] else words[0], *words[1:]))
        return Launch(name, argv, adapter.launch | request, (shlex.join(argv), exports + runs), program)
    if name != DEBUGPY:
        raise ToolError(f"There is no debug adapter named {name}. There is: {', '.join((DEBUGPY, *adapters))}.")
    interpreter, judged, target = _python(words, place)
    # The adapter is rienda's own, and lends its package to the program, so the project's environment needs none.
    request |= target | {
        "python": [_located(interpreter, place)],
        "debugLauncherPython": sys.executable,
        "console": "internalConsole",
        "subProcess": False,
        "variablePresentation": {"special": "hide", "function": "hide", "class": "hide", "protected": "inline"},
    }
    own = (sys.executable, "-I", _own_adapter())
    return Launch(name, own, request, (exports + shlex.join(judged),), interpreter, _PREPARATIONS)


def _split(command: str) -> tuple[list[str], list[str]]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise ToolError(f"command cannot be read: {str(error).lower()}.") from None
    assignments = list(takewhile(_ASSIGNMENT.match, words))
    if not any(words[len(assignments) :][:1]) or "\0" in command or _SHELL_SYNTAX.search(_QUOTED.sub("", command)):
        raise ToolError("command is one program with its arguments, such as `pytest -x a.py`. No shell reads it.")
    return assignments, words[len(assignments) :]


def _python(words: list[str], place: Place) -> tuple[str, list[str], dict[str, Any]]:
    """The interpreter, the words as they will really run, and what debugpy is to start."""
    first, *rest = words
    if first.endswith(".py"):
        return _python([_default_interpreter(place), *words], place)
    program = _default_interpreter(place) if first == "python" else find_program(first, place.cwd, place)
    if program is None:
        raise ToolError(f"There is no program named {first}.")
    if _INTERPRETER.fullmatch(os.path.basename(program)):
        return program, [program, *rest], _after_the_interpreter(rest, place)
    # A script such as pytest, which belongs to the interpreter beside it.
    script = _located(program, place)
    beside = find_program(os.path.join(os.path.dirname(script), "python"), place.cwd, place)
    if not _is_python(script, place):
        raise ToolError(f"{first} is not a Python program. The user can add its adapter under [debug.NAME].")
    interpreter = place.show(beside) if beside else _default_interpreter(place)
    return interpreter, [program, *rest], {"program": script, "args": rest}


def _after_the_interpreter(words: list[str], place: Place) -> dict[str, Any]:
    options: list[str] = []
    while words and words[0].startswith("-") and words[0] not in ("-m", "-c"):
        count = 2 if words[0] in ("-W", "-X") else 1
        options, words = options + words[:count], words[count:]
    match words:
        case ["-m", module, *args]:
            return {"pythonArgs": options, "module": module, "args": args}
        case [script, *args] if os.path.exists(path := os.path.join(place.cwd, script)):
            return {"pythonArgs": options, "program": path, "args": args}
    raise ToolError("After python, give a script that exists, or -m and a module.")


def _default_interpreter(place: Place) -> str:
    return find_program("python", place.cwd, place) or "python3"


def _located(program: str, place: Place) -> str:
    """No link is resolved: a virtual environment's interpreter is one."""
    return os.path.join(place.cwd, program) if "/" in program else shutil.which(program) or program


def _is_python(script: str, place: Place) -> bool:
    if place.sandbox.boundary.hides(path := os.path.realpath(script)) or not os.path.isfile(path):
        return False
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb", 0) as file:
        start = file.read(512) or b""
    return start.startswith(b"#!") and b"python" in start


def _own_adapter() -> str:
    if (spec := find_spec(DEBUGPY)) is None or spec.origin is None:
        raise ToolError("debugpy is missing from rienda's own installation.")
    return os.path.join(os.path.dirname(spec.origin), "adapter")
