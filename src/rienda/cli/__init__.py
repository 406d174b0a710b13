"""The command line: it picks a command, imports that one alone, and hands over."""

import gc
import io
import os
import sys
from importlib import import_module

COMMANDS = {
    "demo": "watch rienda fix a toy shopping cart",
    "doctor": "show the sandbox and the model, and find what no longer works",
    "init": "write a repository's instructions and checks",
    "features": "list, verify and build a project's features",
    "card": "print this project's harness on one page",
    "serve": "drive a session from a phone, and let others watch",
    "login": "save a provider's key",
    "models": "list the models that you can use",
    "sessions": "list this project's sessions",
    "stats": "show tokens, cost and tool calls, by day, model and project",
    "import": "turn a Pi session into a rienda session",
    "mcp": "add, list and sign in to MCP servers",
    "install": "install extensions, skills and templates, or an extra of rienda's",
    "measure": "compare variants of a harness on your tasks",
    "prefix": "show what each tool, file and skill costs a request",
    "diagnose": "find the layer that made a run fail",
    "improve": "test a model's edit to a prompt on held-out tasks",
    "library": "keep and search a library of transcripts",
    "companion": "run a chat for your product's visitors",
    "slack": "answer your partners in Slack",
    "factory": "take issues to pull requests, and merge with two keys",
    "trust": "review and accept a project's settings",
    "why": "name the rule that decides a call",
    "schema": "print the JSON Schema of events and commands",
    "download": "fetch the embedded model",
}


def main() -> None:
    gc.disable()  # nothing that start-up allocates is garbage; `collect_garbage_again` follows it
    from rienda.core.errors import RiendaError, UsageError

    name, arguments = route(sys.argv[1:])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        code = import_module(f"rienda.cli.{name}").main(arguments)
        if sys.stdout:
            sys.stdout.flush()
    except RiendaError as error:
        from rienda.core.text import inert

        print(f"rienda: {inert(str(error))}", file=sys.stderr)
        code = 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:  # the reader has all that it wants, as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        code = 0
    sys.exit(code)


def route(arguments: list[str]) -> tuple[str, list[str]]:
    """The module of this package that carries out a command line, and the arguments of its `main`."""
    match arguments:
        case [name, *rest] if name in COMMANDS:
            return name, rest
        case ["help"]:
            return "run", ["--help"]
        case ["help", name] if name in COMMANDS:
            return name, ["--help"]
        case ["acp", *rest]:
            return "run", ["--mode", "acp", *rest]
    return "run", arguments


def collect_garbage_again() -> None:
    """A closed agent is a cycle in the oldest generation, which Python's default would leave for many minutes."""
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], 1)
    gc.enable()
