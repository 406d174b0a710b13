"""`rienda why`: the gate's decision on a call, without making it."""

import asyncio
import sys

from rienda.cli import options
from rienda.cli.projects import find_project
from rienda.core.effects import Connect, Effect, RefChange, Transfer
from rienda.core.errors import UsageError
from rienda.core.text import inert, to_json
from rienda.harness.inspection import explain_call, inspect_project
from rienda.harness.project import Project
from rienda.policy import gate
from rienda.policy.endpoints import Endpoint
from rienda.policy.git import GitScope

_TOOLS = ("bash", "read", "write", "edit")
_FORMS = "bash(COMMAND), read(PATH), write(PATH), network(HOST[:PORT]) or git(ACTION [REMOTE])"


def main(arguments: list[str]) -> int:
    description = "Says whether a call would run, ask or be denied here, and by which rule. Nothing is run."
    parser = options.parser("why", description, 'rienda why "bash(git push origin main)"')
    parser.add_argument("call", help=_FORMS)
    parser.add_argument("--json", action="store_true")
    options.add_project_flags(parser)
    args = parser.parse_args(arguments)
    return explain(args.call, find_project(options.project_arguments(args)), as_json=args.json)


def explain(call: str, project: Project, *, as_json: bool) -> int:
    tool, _, subject = call.strip()[:-1].partition("(")
    if tool not in (*_TOOLS, "network", "git") or not subject.strip() or not call.rstrip().endswith(")"):
        raise UsageError(f"write the call as {_FORMS}")
    if (tool, subject.strip()) == ("git", "write"):
        tool, subject = "bash", "git commit"
    if not project.trusted:
        ignored = ", ".join(project.loosening)
        print(inert(f"This project is not trusted, so these keys are ignored: {ignored}"), file=sys.stderr)

    async def decide() -> gate.Decision:
        async with inspect_project(project) as (policy, place):
            if tool in _TOOLS:
                return await place.describe(lambda here: explain_call(policy, here, tool, subject))
            return gate.decide(policy, place.sandbox.boundary, "bash", [_crossing(tool, subject.strip())], None)

    decision = asyncio.run(decide())
    if as_json:
        fields = ("verdict", "rule", "reason", "remedy", "suggestion")
        print(to_json({field: getattr(decision, field) for field in fields}).decode())
    else:
        remedy = decision.remedy and f"To allow it: {decision.remedy}"
        print(inert("\n".join(filter(None, (f"{decision.verdict} ({decision.rule})", decision.reason, remedy)))))
    return 0


def _crossing(kind: str, subject: str) -> Effect:
    try:
        return _connection(subject) if kind == "network" else _transfer(GitScope.parse(subject))
    except ValueError as error:
        raise UsageError(str(error)) from None


def _connection(subject: str) -> Connect:
    if "*" in subject:
        raise ValueError("name one host and one port")
    endpoint = Endpoint.parse(subject)
    return Connect(endpoint.host, max(endpoint.ports, default=0))


def _transfer(scope: GitScope) -> Transfer:
    remote = scope.remote or "origin"
    if scope.action == "fetch":
        return Transfer("fetch", remote)
    return Transfer("push", remote, changes=(RefChange("HEAD", "ahead" if scope.action == "push" else "forced"),))
