"""`rienda` and `rienda -p`: reads the command line, and chooses the view."""

import argparse
import os
import re

from rienda import __version__
from rienda.cli import COMMANDS, options
from rienda.cli.agent_flags import add_agent_flags, agent_arguments
from rienda.core.errors import UsageError

_SESSION_ID = r"[0-9a-f]{12}|(?=.*\d)[0-9a-f]{4,}"  # or its start, with a digit to tell it from a word


def _parser() -> argparse.ArgumentParser:
    commands = "\n".join(f"  rienda {name:<9} {job}" for name, job in COMMANDS.items())
    parser = options.parser(
        "",
        f"A coding agent that works in a sandbox, and is done when your checks pass.\n\nother commands:\n{commands}",
        'rienda -p "One test fails. Find out why and fix it." --check "python3 -m unittest"',
    )
    parser.usage = "rienda [-p] [options] [@FILE ...] [PROMPT]"
    add = parser.add_argument
    add("words", nargs="*", metavar="PROMPT", help="the task; piped input and each @FILE are put before it")
    add("-p", "--print", action="store_true", help="run once: the answer to stdout, progress and evidence to stderr")
    add(
        "--mode",
        choices=("text", "json", "rpc", "acp"),
        default="text",
        help="json prints one event a line; rpc also takes commands; acp serves an editor",
    )
    add("--list-models", nargs="?", const="", metavar="SEARCH", help="show the models that you can use")
    add("--cwd", metavar="FOLDER", help="start as if in that folder")
    add("--provider", help=argparse.SUPPRESS)  # this and the next are Pi's names
    add("--approve", dest="trust", action="store_true", help=argparse.SUPPRESS)
    add("-v", "--version", action="version", version=f"rienda {__version__}")
    add_agent_flags(parser)
    return parser


def _parse(arguments: list[str]) -> argparse.Namespace:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    parser = _parser()
    args, unknown = parser.parse_known_intermixed_args(options.join_rosters(_join_resumed(arguments[:end])))
    if unknown or (len(args.words) == 1 and args.words[0].isalpha() and not args.print):
        from rienda.cli import habits

        if problem := habits.unknown_flag(unknown[0], parser) if unknown else habits.mistyped_command(args.words[0]):
            raise UsageError(problem)
    if args.provider:
        args.model = "/".join(filter(None, (args.provider, (args.model or "").removeprefix(f"{args.provider}/"))))
    args.words += arguments[end + 1 :]
    return args


def _join_resumed(arguments: list[str]) -> list[str]:
    """`-r ID` is `--session ID`. Any other word after -r belongs to the prompt."""
    return [
        "--session" if word in ("-r", "--resume") and re.fullmatch(rf"{_SESSION_ID}|(/.*|\S+)\.jsonl", after) else word
        for word, after in zip(arguments, [*arguments[1:], ""], strict=False)
    ]


def main(arguments: list[str]) -> int:
    args = _parse(arguments)
    if args.cwd is not None:
        from rienda.harness.workspaces import existing_folder

        os.chdir(existing_folder(args.cwd))
    if args.list_models is not None:
        from rienda.cli import models

        return models.main([args.list_models] if args.list_models else [])
    if args.worktree is not None:
        from rienda.cli.worktree import enter

        enter(args)
    if args.mode in ("rpc", "acp"):
        from rienda.cli.protocols import serve

        return serve(args)
    if args.print or args.mode == "json":
        return _run_once(args)
    return _open_terminal(args)


def _open_terminal(args: argparse.Namespace) -> int:
    from rienda.views.terminal.prelude import prelude

    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        raise UsageError('there is no terminal to work in. For a single run, use `rienda -p "PROMPT"`')
    with prelude("rienda.cli.interactive") as take_over:
        from rienda.cli.interactive import interact

        return interact(args, take_over)


def _run_once(args: argparse.Namespace) -> int:
    from rienda.cli.drive import drive
    from rienda.cli.prompt import read_prompt
    from rienda.harness.agent import Agent

    if args.resume:
        raise UsageError("-r needs the terminal interface. Use -c, or --session with an id from `rienda sessions`")
    resuming = args.latest or args.session is not None or args.fork is not None
    prompt = read_prompt(args.words)
    if not prompt.text.strip() and not resuming:
        raise UsageError('there is no prompt. Run `rienda -p "PROMPT"`, or see `rienda --help`')
    return drive(Agent.from_project(**agent_arguments(args)), prompt, args.mode, args.plan)
