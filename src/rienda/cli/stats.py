"""`rienda stats`: tokens, cost, verdicts and tool calls of all your sessions."""

import sys
from datetime import date, datetime, time, timedelta

from rienda.cli import collect_garbage_again, options
from rienda.cli.sessions import save_new
from rienda.core.errors import UsageError
from rienda.core.text import inert, plural, to_json
from rienda.harness.folders import Folders
from rienda.lab.report.layout import aligned
from rienda.lab.stats.index import gather
from rienda.lab.stats.summary import GROUPS, Line, grouped, rows

_FORMAT = 1  # of the JSON
_MOST_DAYS, _MOST_PROBLEMS = 36_500, 5


def main(arguments: list[str]) -> int:
    description = "Adds up the sessions of all your projects, by day, model and project."
    parser = options.parser("stats", description, "rienda stats --days 7 --by model")
    parser.add_argument("--days", type=int, metavar="N", help="only the last N days, today included")
    parser.add_argument("--by", choices=GROUPS, action="append", help="only this grouping")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="one object")
    form.add_argument("--html", metavar="FILE", help="save a page with plots")
    args = parser.parse_args(arguments)
    collect_garbage_again()
    cells, problems = gather(Folders.of_user(), 0 if args.days is None else _start_of_last(args.days))
    total, groups = Line.of("total", cells), {by: grouped(cells, by) for by in args.by or GROUPS}
    cautions = problems[:_MOST_PROBLEMS]
    if problems:
        cautions.insert(0, f"{plural(len(problems), 'journal')} could not be read whole. What is left is counted.")
    if args.json:
        lists = {f"by_{by}": [line.as_json() for line in lines] for by, lines in groups.items()}
        print(to_json({"version": _FORMAT, "total": total.as_json(), **lists, "problems": problems}).decode())
    elif args.html is not None:
        from rienda.lab.stats.page import render

        save_new(args.html, render(total, groups, cautions))
    elif cells:
        print("\n\n".join(aligned(rows(by, [*lines, total])) for by, lines in groups.items()))
    else:
        print("No session has used anything yet." if args.days is None else "Nothing was used in those days.")
    sys.stderr.writelines(f"{inert(caution)}\n" for caution in cautions)
    return 0


def _start_of_last(days: int) -> float:
    if not 1 <= days <= _MOST_DAYS:
        raise UsageError(f"--days takes a number from 1 to {_MOST_DAYS:,}")
    return datetime.combine(date.today() - timedelta(days - 1), time()).timestamp()
