"""`rienda` and `rienda -p`: the flags of a session, and the choice of a view."""

import argparse
import os
import re
from typing import Any, get_args

from rienda import __version__
from rienda.cli import COMMANDS, options
from rienda.core.choices import Thinking
from rienda.core.errors import UsageError

_SESSION_ID = r"[0-9a-f]{12}|(?=.*\d)[0-9a-f]{4,}"  # or its start, with a digit to tell it from a word
_MORE_TOOLS = "grep, find, ls, task, todo, ask, memory, lsp, debug, browser, fetch, toolbox, codemode"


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


def add_agent_flags(parser: argparse.ArgumentParser) -> None:
    """Those that `agent_arguments` reads, and `--plan` and `--worktree`."""
    add = parser.add_argument
    add("--check", action="append", default=[], metavar="COMMAND", help="must pass for the run to succeed (repeatable)")
    add("--plan", action="store_true", help="plan first: read-only until you approve the plan")
    add = parser.add_argument_group("model and instructions").add_argument
    add(
        "--model", metavar="PROVIDER/ID[:THINKING]", help="or `local`, a .gguf file, or a role (default: what is found)"
    )
    add("--thinking", choices=get_args(Thinking), metavar="LEVEL", help=", ".join(get_args(Thinking)))
    add("--system-prompt", metavar="TEXT|FILE", help="replace rienda's own instructions")
    add("--append-system-prompt", metavar="TEXT|FILE", help="add to them")
    add("--no-context-files", action="store_true", help="skip AGENTS.md and CLAUDE.md")
    add = parser.add_argument_group("tools").add_argument
    add(
        "--tools",
        type=options.names,
        metavar="A,B",
        help=f"the roster; +A,-B adjusts it. Off by default: {_MORE_TOOLS}",
    )
    add("--exclude-tools", type=options.names, metavar="GLOBS", help="take matching tools off the roster")
    add("--no-tools", action="store_true", help="declare no tools")
    add = parser.add_argument_group("extensions").add_argument
    add("-e", "--extension", action="append", default=[], metavar="FILE", help="load an extension (repeatable)")
    add("--no-extensions", action="store_true", help="load none but those of -e")
    add("--no-skills", action="store_true", help="offer no skills")
    add("--no-mcp", action="store_true", help="start no MCP server")
    sessions = parser.add_argument_group("sessions")
    add = sessions.add_mutually_exclusive_group().add_argument
    add("-c", "--continue", dest="latest", action="store_true", help="go on with this project's last session")
    add("-r", "--resume", action="store_true", help="pick a session to go on with, or give its id")
    add("--session", metavar="ID", help="go on with this session")
    add("--fork", metavar="ID", help="go on with a copy of this session")
    add("--no-session", action="store_true", help="keep no record")
    add = sessions.add_argument
    add("--name", help="name the session")
    add("--worktree", metavar="=NAME", help="work in a git worktree on a new branch (--worktree, or --worktree=NAME)")
    options.add_limit_flags(parser)
    options.add_project_flags(parser)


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
        "--session" if word in ("-r", "--resume") and re.fullmatch(_SESSION_ID, after) else word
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

        return serve(args, _flag_arguments(args))
    if args.print or args.mode == "json":
        return _run_once(args)
    from rienda.cli.interactive import interact
    from rienda.views.terminal.editor import Draft

    def launch() -> tuple[dict[str, Any], Draft | None]:
        from rienda.cli.prompt import read_prompt

        prompt = read_prompt(args.words)
        first = Draft(" ".join(args.words), prompt.text, list(prompt.images))
        if args.plan and first.images:
            raise UsageError("--plan takes no image in its first prompt; attach it to a later one")
        if args.plan:
            first = Draft(f"/plan {first.shown or 'on'}", f"/plan {first.text.strip() or 'on'}", [])
        return agent_arguments(args), first if first.text.strip() else None

    return interact(launch, args.resume)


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


def agent_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `Agent.from_project`."""
    return options.with_apps(_flag_arguments(args))


def _flag_arguments(args: argparse.Namespace) -> dict[str, Any]:
    from rienda.cli.prompt import text_or_file
    from rienda.harness.sessions import SessionChoice

    excluded = [*(args.exclude_tools or ()), *["*"] * args.no_tools]
    return {
        "model": args.model,
        "thinking": args.thinking,
        "checks": args.check,
        "instructions": None if args.system_prompt is None else text_or_file(args.system_prompt),
        "extra_instructions": text_or_file(args.append_system_prompt or ""),
        "context_files": not args.no_context_files,
        "extension_files": args.extension,
        "no_extensions": args.no_extensions,
        "without": [*["mcp"] * args.no_mcp, *["skills"] * args.no_skills],
        "session": SessionChoice(
            latest=args.latest, resume=args.session, fork=args.fork, keep=not args.no_session, name=args.name
        ),
        **options.project_arguments(
            args,
            tools={"roster": args.tools, "exclude": excluded},
            limits=options.limits(args),
        ),
    }
