"""`rienda card`: the harness in force, on one page."""

import asyncio
from pathlib import Path

from rienda.cli import options
from rienda.cli.projects import find_project
from rienda.core.text import to_json

_SLACK = Path("slack.toml")


def main(arguments: list[str]) -> int:
    description = (
        "Prints the five pieces of this project's harness, the tools that the model sees and their cost,\n"
        "where each limit was set, and what runs inside the boundary and what outside."
    )
    parser = options.parser("card", description, 'rienda card --why "bash(git push)"')
    add = parser.add_argument
    add("--why", metavar="CALL", help="instead, name the rule that decides a call, as `rienda why` does")
    add("--model", metavar="PROVIDER/ID", help="as for a run")
    add("--tools", type=options.names, metavar="A,B", help="as for a run")
    add("-e", "--extension", action="append", default=[], metavar="FILE", help="load an extension (repeatable)")
    add("--slack", type=Path, metavar="FILE", help="add a Slack app's profiles (default: slack.toml, if it is here)")
    add("--json", action="store_true")
    options.add_limit_flags(parser)
    options.add_project_flags(parser)
    args = parser.parse_args(options.join_rosters(arguments))
    given = options.project_arguments(
        args, roles={"default": args.model}, tools={"roster": args.tools}, limits=options.limits(args)
    )
    if args.why is not None:
        from rienda.cli.why import explain

        return explain(args.why, find_project(given), as_json=args.json)
    from rienda.repo.card import make_card, render

    sections = asyncio.run(make_card(extension_files=args.extension, **given))
    if args.slack or _SLACK.exists():
        from rienda.apps.slack.config import Config
        from rienda.apps.slack.trifecta import card_sections

        sections += card_sections(Config.read(args.slack or _SLACK))
    print(to_json({"sections": sections}).decode() if args.json else render(sections))
    return 0
