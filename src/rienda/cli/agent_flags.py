"""The flags that choose a session's model, tools and record, and what they mean to `Agent.from_project`."""

import argparse
from typing import Any, get_args

from rienda.cli import options
from rienda.core.choices import Thinking

_MORE_TOOLS = "grep, find, ls, task, todo, ask, memory, lsp, debug, browser, fetch, toolbox, codemode"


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


def agent_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `Agent.from_project`."""
    return options.with_apps(flag_arguments(args))


def flag_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """The same, without what an app adds for the folder."""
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
