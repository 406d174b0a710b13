"""`rienda why`: the gate's decision on a call, without making it."""

import asyncio

from rienda.cli import options
from rienda.core.errors import UsageError
from rienda.core.text import inert, to_json
from rienda.harness.inspection import explain_call, inspect_project
from rienda.harness.project import Project


def main(arguments: list[str]) -> int:
    description = "Says whether a call would run, ask or be denied here, and by which rule. Nothing is run."
    parser = options.parser("why", description, 'rienda why "bash(git push origin main)"')
    parser.add_argument("call", help="bash(COMMAND), read(PATH) or write(PATH)")
    parser.add_argument("--json", action="store_true")
    options.add_project_flags(parser)
    args = parser.parse_args(arguments)
    tool, _, subject = args.call.strip().removesuffix(")").partition("(")
    if tool not in ("bash", "read", "write", "edit") or not subject.strip():
        raise UsageError("write the call as bash(COMMAND), read(PATH) or write(PATH)")
    given = options.project_arguments(args)
    project = Project.find(overrides=given.pop("settings"), **given)

    async def decide() -> dict[str, str]:
        async with inspect_project(project) as (policy, place):
            decision = explain_call(policy, place, tool, subject)
        return {
            "verdict": decision.verdict,
            "rule": decision.rule,
            "reason": decision.reason,
            "remedy": decision.remedy,
        }

    found = asyncio.run(decide())
    lines = [
        f"{found['verdict']} ({found['rule']})",
        found["reason"],
        found["remedy"] and f"To allow it: {found['remedy']}",
    ]
    print(to_json(found).decode() if args.json else inert("\n".join(filter(None, lines))))
    return 0
