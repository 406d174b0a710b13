"""`rienda prefix`: what each roster, tool, context file and skill adds to every request."""

import argparse
import asyncio
import contextlib
import os
import sys
from collections.abc import Iterator

from rienda.cli import options
from rienda.cli.projects import find_project
from rienda.core.errors import UsageError
from rienda.core.globs import display
from rienda.core.text import inert, to_json
from rienda.core.usage import Usage
from rienda.harness.agent import Agent
from rienda.harness.prefix_cost import Account, Unasked, estimated
from rienda.harness.roles import opened_model
from rienda.harness.sessions import SessionChoice
from rienda.lab.prefix import Counter


def main(arguments: list[str]) -> int:
    description = "Shows the tokens that each request starts with here, part by part."
    parser = options.parser("prefix", description, "rienda prefix --tools read,bash --tools +grep,+find,+ls")
    add = parser.add_argument
    add("--tools", action="append", type=options.names, metavar="A,B", help="a roster to weigh (repeatable)")
    add("--live", action="store_true", help="have the provider count, for about three times each prefix's price")
    add("--model", metavar="PROVIDER/ID", help="for --live (default: what is found)")
    add("-e", "--extension", action="append", default=[], metavar="FILE", help="load an extension (repeatable)")
    add("--json", action="store_true")
    options.add_project_flags(parser)
    args = parser.parse_args(options.join_rosters(arguments))
    if args.model and not args.live:
        raise UsageError("the estimate is the same for every model; add --live for this one's own count")
    model, accounts, spent = asyncio.run(_weigh(args))
    if args.json:
        print(to_json({"model": model, "rosters": accounts, "spent": spent}).decode())
    else:
        source = f"Counted by {model}{_price(spent)}." if model else "Estimated. --live has the provider count."
        print(inert("\n".join([*(line for account in accounts for line in _lines(account)), source])))
    return 0


async def _weigh(args: argparse.Namespace) -> tuple[str | None, list[Account], Usage]:
    async with contextlib.AsyncExitStack() as stack:
        agents = [await stack.enter_async_context(_agent(args, roster)) for roster in args.tools or [None]]
        project = find_project(options.project_arguments(args))
        for notice in (*project.notices(), *agents[0].window.context_files()[1]):
            print(inert(f"rienda: {notice}"), file=sys.stderr)
        if not args.live:
            return None, [estimated(agent.window) for agent in agents], Usage()
        counter = Counter(model := await stack.enter_async_context(opened_model(args.model, project.settings)))
        return model.name, [await counter.account(agent.window) for agent in agents], counter.spent


def _agent(args: argparse.Namespace, roster: list[str] | None) -> Agent:
    given = options.project_arguments(args, tools={"roster": roster})
    return Agent.from_project(
        model=Unasked(), session=SessionChoice(keep=False), extension_files=args.extension, **given
    )


def _lines(account: Account) -> Iterator[str]:
    yield f"{account.tokens:>8,}  tokens a request, with {', '.join(account.roster) or 'no tools'}"
    for part in account.parts:
        name = display(part.name, os.getcwd()) if part.kind == "context file" else part.name
        yield f"{part.tokens:>8,}    {part.kind:<14}{name}"
    for label, usage in zip(("first request", "sent again"), account.requests, strict=False):
        yield f"{'':12}{label:<14}{usage.cache_read:,} from the cache, {usage.cache_write:,} written{_price(usage)}"
    yield ""


def _price(usage: Usage) -> str:
    return "" if usage.cost is None else f", for ${usage.cost:.5f}"
