"""`rienda diagnose`: which layer of the harness a session's failure points at."""

import contextlib
import sys
from collections.abc import Iterator

from rienda.cli import options
from rienda.cli.stores import add_workspace_flag, find_store
from rienda.core.errors import UsageError
from rienda.core.text import inert, one_line, to_json
from rienda.lab.diagnose import Diagnosis, diagnose
from rienda.state.journal import Journal


def main(arguments: list[str]) -> int:
    description = "Says which layer of the harness let a run down, with the evidence and a fix. No model is asked."
    parser = options.parser("diagnose", description, "rienda diagnose 7de2")
    parser.add_argument("session", nargs="?", metavar="SESSION", help="an id or a journal (default: the last session)")
    parser.add_argument("--json", action="store_true")
    add_workspace_flag(parser)
    args = parser.parse_args(arguments)
    store = find_store(args)
    if not (paths := store.sessions() if args.session is None else [store.find(args.session)]):
        raise UsageError("this project has no sessions yet")
    with contextlib.closing(Journal.open(paths[0], write=False)) as journal:
        diagnosis = diagnose(journal.id, journal.transcript())
    for damage in journal.damage:
        print(inert(f"rienda: {damage}"), file=sys.stderr)
    print(to_json(diagnosis).decode() if args.json else inert("\n".join(_lines(diagnosis))))
    return 0


def _lines(diagnosis: Diagnosis) -> Iterator[str]:
    reason = diagnosis.reason and f" ({one_line(diagnosis.reason)})"
    yield f"Session {diagnosis.session}: {diagnosis.status or 'unfinished'}{reason}"
    if not diagnosis.findings:
        yield "Nothing in the journal points at the harness."
    for fault in diagnosis.findings:
        yield f"\n{fault.layer}: {fault.problem}"
        yield from (f"  entry {evidence.seq}: {evidence.text}" for evidence in fault.evidence)
        yield f"  Fix: {fault.fix}"
