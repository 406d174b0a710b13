"""`rienda why`: the gate's decision on a call, without making it."""

import asyncio
import sys

from rienda.cli import options
from rienda.core.errors import UsageError
from rienda.core.text import inert, to_json
from rienda.harness.inspection import explain_call, inspect_project
from rienda.harness.project import Project
from rienda.policy.gate import Decision


def main(arguments: list[str]) -> int:
    description = "Says whether a call would run, ask or be denied here, and by which rule. Nothing is run."
    parser = options.parser("why", description, 'rienda why "bash(git push origin main)"')
    parser.add_argument("call", help="bash(COMMAND), read(PATH) or write(PATH)")
    parser.add_argument("--json", action="store_true")
    options.add_project_flags(parser)
    args = parser.parse_args(arguments)
    tool, _, subject = args.call.strip()[:-1].partition("(")
    if tool not in ("bash", "read", "write", "edit") or not subject.strip() or not args.call.rstrip().endswith(")"):
        raise UsageError("write the call as bash(COMMAND), read(PATH) or write(PATH)")
    given = options.project_arguments(args)
    project = Project.find(overrides=given.pop("settings"), **given)
    if not project.trusted:
        ignored = ", ".join(project.loosening)
        print(inert(f"This project is not trusted, so these keys are ignored: {ignored}"), file=sys.stderr)

    async def decide() -> Decision:
        async with inspect_project(project) as (policy, place):
            return explain_call(policy, place, tool, subject)

    decision = asyncio.run(decide())
    if args.json:
        fields = ("verdict", "rule", "reason", "remedy", "suggestion")
        print(to_json({field: getattr(decision, field) for field in fields}).decode())
    else:
        remedy = decision.remedy and f"To allow it: {decision.remedy}"
        print(inert("\n".join(filter(None, (f"{decision.verdict} ({decision.rule})", decision.reason, remedy)))))
    return 0
