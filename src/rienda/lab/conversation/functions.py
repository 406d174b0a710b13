"""Checks written in Python. They come with an experiment, so they run in a sandbox, and on a copy of their own."""

import ast
import shlex
import sys
import tokenize
from collections.abc import Sequence

import msgspec

from rienda.core.errors import RiendaError, UsageError
from rienda.core.text import to_json
from rienda.environment.host import read_regular
from rienda.lab.bench import open_bench
from rienda.lab.consulting import prompt_text
from rienda.lab.conversation.expectations import Message
from rienda.lab.experiment import Order
from rienda.lab.overlay import put_texts

_FOLDER = ".conversation-checks"
_LARGEST_ANSWER = 1 << 24


def read(path: str | None, wanted: Sequence[str]) -> str:
    """The source of a file that defines each of the `wanted` functions. None of it is run."""
    if not path:
        if wanted:
            raise UsageError(f"`checks` must name the Python file that defines {wanted[0]}()")
        return ""
    try:
        with tokenize.open(path) as file:
            module = ast.parse(source := file.read(), path)
    except (OSError, SyntaxError, ValueError) as error:
        raise UsageError(f"{path} cannot be used: {getattr(error, 'strerror', error)}") from None
    defined = {node.name for node in module.body if isinstance(node, ast.FunctionDef)}
    if missing := [name for name in wanted if name not in defined]:
        raise UsageError(f"{path} defines no plain function {missing[0]}()")
    return source


async def faults(
    source: str, calls: Sequence[tuple[int, str]], messages: Sequence[Message], order: Order
) -> list[tuple[int, str]]:
    """A call names a reply, counted from 1, and a function. So does a fault, with what was wrong."""
    job = to_json({"source": source, "calls": calls, "messages": messages}).decode()
    async with open_bench(order) as court:
        put_texts(court.folder, {f"{_FOLDER}/run.py": prompt_text(__package__, "runner.py"), f"{_FOLDER}/job": job})
        ran, output = await court.run(f"{shlex.quote(sys.executable)} {_FOLDER}/run.py {_FOLDER}/job {_FOLDER}/faults")
        if not ran:
            raise RiendaError(output)
        try:
            answer = read_regular(f"{court.folder}/{_FOLDER}/faults", _LARGEST_ANSWER)
            return msgspec.json.decode(answer, type=list[tuple[int, str]])
        except (OSError, ValueError):
            raise RiendaError("the checks ended without an answer") from None
