"""The closing lines of a run: what code saw."""

from collections.abc import Iterator

from rienda.core.entries import FileChange, Result
from rienda.core.events import Value
from rienda.core.text import inert, one_line, plural
from rienda.core.usage import Usage

CUT_SHORT = {"truncated": "The reply reached the output limit.", "refused": "The model refused to go on."}

_MOST_FILES = 40
_FAILURE_LINES = 12


class Style(Value):
    """Every text passes through here, so none can reach the terminal as a control sequence."""

    colour: bool

    def _paint(self, code: str, text: str) -> str:
        return f"\x1b[{code}m{inert(text)}\x1b[0m" if self.colour else inert(text)

    def plain(self, text: str) -> str:
        return inert(text)

    def dim(self, text: str) -> str:
        return self._paint("2", text)

    def good(self, text: str) -> str:
        return self._paint("32", text)

    def warn(self, text: str) -> str:
        return self._paint("33", text)

    def bad(self, text: str) -> str:
        return self._paint("31", text)


def evidence_lines(result: Result, style: Style) -> Iterator[str]:
    paint = {"verified": style.good, "unverified": style.plain, "blocked": style.warn}.get(result.status, style.bad)
    yield paint(result.status + (f": {result.reason}" if result.reason else ""))
    for file in result.files[:_MOST_FILES]:
        yield (style.warn if file.test else style.plain)(f"  {_describe(file)}")
    if len(result.files) > _MOST_FILES:
        yield f"  and {plural(len(result.files) - _MOST_FILES, 'more file')}"
    if not result.files:
        yield "  no files changed"
    for check in result.checks:
        before = " (it failed before this run too)" * check.failed_before
        yield (style.good if check.passed else style.bad)(
            f"  {'passed' if check.passed else 'FAILED'}   {check.name}{before}"
        )
        if not check.passed:
            yield from (style.dim(f"    {line[:200]}") for line in check.output.strip().split("\n")[-_FAILURE_LINES:])
    for denial in dict.fromkeys(result.denied):
        yield style.warn(f"  denied   {denial.tool} {one_line(denial.subject, 80)} ({denial.rule})")
        yield style.dim(f"    {denial.reason}." + (f" To allow it: {denial.remedy}." if denial.remedy else ""))
    for warning in dict.fromkeys(result.warnings):
        yield style.warn(f"  warning  {warning}")
    sandbox = [f"sandbox {result.sandbox}"] if result.sandbox else []
    facts = [
        plural(result.turns, "turn"),
        _tokens(result.usage),
        cost_in_words(result.usage),
        *sandbox,
        f"session {result.session}",
    ]
    yield style.dim(f"  {' · '.join(facts)}")


def _describe(file: FileChange) -> str:
    counts = "(lines not counted)" if file.added is None else f"+{file.added} -{file.removed}"
    name = file.path if file.path.isprintable() else repr(file.path)
    return f"{file.kind:<8} {name} {counts}{' (an existing test)' * file.test}"


def _tokens(usage: Usage) -> str:
    cached = f" ({usage.cache_read:,} cached)" if usage.cache_read else ""
    return f"{usage.prompt:,} tokens in{cached}, {usage.output:,} out"


def cost_in_words(usage: Usage) -> str:
    return "cost unknown" if usage.cost is None else f"${usage.cost:.4f}"
