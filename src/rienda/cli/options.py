"""The flags that several commands share, and what they mean as settings."""

import argparse
import os
from typing import Any, get_args

from rienda.core.choices import Mode
from rienda.core.errors import UsageError


def parser(command: str, description: str, example: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"rienda {command}".strip(),
        description=description,
        epilog=f"example:\n  {example}",
        formatter_class=_Formatter,
        allow_abbrev=False,
    )


def subparser(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, job: str, example: str
) -> argparse.ArgumentParser:
    """`example` is what follows the name."""
    sub = commands.add_parser(name, help=job, description=job, formatter_class=_Formatter, allow_abbrev=False)
    sub.epilog = f"example:\n  {sub.prog} {example}".rstrip()
    return sub


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=30, width=100)  # asking the terminal would import shutil


def add_limit_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("hard limits").add_argument
    add("--max-time", type=duration, metavar="90|10m")
    add("--max-turns", type=int, metavar="N")
    add("--max-cost", type=float, metavar="USD")
    add("--max-budget-usd", type=float, dest="max_cost", help=argparse.SUPPRESS)  # Claude Code's name


def limits(args: argparse.Namespace) -> dict[str, Any]:
    """The table of settings for the limit flags."""
    return {"seconds": args.max_time, "turns": args.max_turns, "usd": args.max_cost}


def add_project_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("boundary and settings").add_argument
    add("--approval", choices=get_args(Mode), help="what runs without asking (default: auto, all inside the boundary)")
    add("--allow-host", action="append", metavar="HOST[:PORT]", help="a host or local port that commands may reach")
    add("--no-sandbox", action="store_true", help="run commands unconfined, if you supply a boundary yourself")
    add("--workspace", metavar="FOLDER", help="what may be written (default: the git root, else this folder)")
    add("--config", metavar="FILE", help="one more layer of settings")
    add("--trust", action="store_true", help="accept the project's harness.toml for this run")


def project_arguments(args: argparse.Namespace, **tables: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `Agent.from_project` for the project flags, with more `tables` of settings."""
    sandbox = {"tier": "off" if args.no_sandbox else None, "network": args.allow_host}
    tables |= {"policy": {"mode": args.approval}, "sandbox": sandbox}
    settings = {
        name: {key: value for key, value in table.items() if value is not None} for name, table in tables.items()
    }
    return {"workspace": args.workspace, "config": args.config, "trust": args.trust, "settings": settings}


def with_apps(arguments: dict[str, Any], folder: str = ".") -> dict[str, Any]:
    """Apps sit above the harness, so the command line passes theirs in. Elsewhere this costs one `stat`.

    `arguments` are the keywords of `Agent.from_project`.
    """
    folder = arguments["workspace"] or folder
    if not all(os.path.exists(os.path.join(folder, name)) for name in ("catalogo.csv", "taxonomia.md")):
        return arguments
    from rienda.apps.library.extension import in_library

    return in_library(arguments, os.path.realpath(folder))


def join_rosters(arguments: list[str]) -> list[str]:
    """Keeps `--tools -write` from being taken for two flags, and a bare `--worktree` from taking the prompt."""
    joined: list[str] = []
    for word in arguments:
        if joined[-1:] == ["--tools"] and not word.startswith("--"):
            joined[-1] += f"={word}"
        else:
            joined.append("--worktree=" if word == "--worktree" else word)
    return joined


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def duration(text: str) -> float:
    from rienda.core.durations import seconds_in

    try:
        return seconds_in(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
