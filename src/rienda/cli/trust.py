"""`rienda trust`: shows what a project would loosen or run, and remembers the person's yes."""

from rienda.cli import options
from rienda.cli.consent import can_ask, confirmed
from rienda.core.errors import UsageError
from rienda.harness.project import Project
from rienda.harness.trust import Trust
from rienda.views.trust import loosening_lines


def main(arguments: list[str]) -> int:
    description = "Shows this project's settings and code that need trust, and accepts them until they change."
    parser = options.parser("trust", description, "rienda trust")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("-y", "--yes", action="store_true", help="accept without asking")
    choice.add_argument("--revoke", action="store_true", help="forget what was accepted")
    parser.add_argument("--no-sandbox", action="store_true", help="also accept its checks for runs without a sandbox")
    args = parser.parse_args(arguments)
    project = Project.find(overrides={"sandbox": {"tier": "off"}} if args.no_sandbox else None)
    trust = Trust(project.data)
    if args.revoke:
        trust.revoke()
        print("This project is no longer trusted.")
        return 0
    if not project.loosening:
        print("This project's settings loosen nothing, so they need no trust.")
        return 0
    print(*loosening_lines(project), sep="\n")
    if not (project.trusted or args.yes or _confirmed()):
        print("Not trusted.")
        return 0
    trust.grant(project.loosening)
    print("Trusted, until one of these changes.")
    return 0


def _confirmed() -> bool:
    if not can_ask():
        raise UsageError("there is no terminal to ask at; pass --yes to accept these settings")
    return confirmed("Trust them?")
