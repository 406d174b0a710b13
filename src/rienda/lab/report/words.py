"""What the table and the page both say."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from rienda.core.text import dollars, first_few, one_line, plural
from rienda.lab.comparison import by_task
from rienda.lab.inference import mean_interval, wilson
from rienda.lab.outcome import METRICS, Comparison, Metric, Outcome, Results
from rienda.lab.report.layout import Rows

_SHOWN = 5


def headline(results: Results) -> str:
    tasks, repeats = len(results.experiment["tasks"]), results.experiment["repeats"]
    size = f"{plural(tasks, 'task')} × {plural(len(results.variants), 'variant')} × {plural(repeats, 'repeat')}"
    models = ", ".join(sorted({trial.model for trial in results.trials if trial.model}))
    unknown = any(trial.cost is None and not trial.error for trial in results.trials)
    spent = f"{'at least ' * unknown}{amount('cost', results.spent)} spent" if results.spent or not unknown else ""
    return " · ".join(filter(None, (size, results.date[:10], models, spent)))


def amount(metric: Metric, value: float | None) -> str:
    if value is None:
        return "-"
    if metric == "cost":
        return dollars(value)
    return {"passed": f"{value:.0%}", "tokens": f"{value:,.0f}", "seconds": f"{value:,.1f}"}.get(metric, f"{value:.3g}")


def units(trials: Sequence[Outcome], metric: Metric) -> list[float]:
    """The independent observations: each task's mean, or the runs if there is only one task."""
    tasks = list(by_task(trials, metric).values())
    return tasks[0] if len(tasks) == 1 else [fmean(values) for values in tasks]


def interval(trials: Sequence[Outcome], metric: Metric) -> tuple[float, float] | None:
    """Of one variant's mean."""
    values = units(trials, metric)
    if metric == "passed":
        return wilson(fmean(values), len(values)) if values else None
    return mean_interval(values) if len(values) > 1 else None


def summary(results: Results) -> Rows:
    rows = [["variant", "passed", "95% interval", *METRICS[1:], "errors"]]
    for name in results.variants:
        judged = results.judged(name)
        rate = "{:.0%} to {:.0%}".format(*bounds) if (bounds := interval(judged, "passed")) else "-"
        means = [amount(m, fmean(values) if (values := units(judged, m)) else None) for m in METRICS[1:]]
        passed = f"{sum(bool(trial.passed) for trial in judged)}/{len(judged)}"
        rows.append([name, passed, rate, *means, str(len(results.of(name)) - len(judged))])
    return rows


def diffs(results: Results) -> Rows:
    """In how many trials of each variant the diff holds what a green check does not show."""
    patterns = list(results.experiment.get("patterns", ()))
    rows = [["variant", "no change", "out of scope", "old tests changed", *patterns]]
    for name in results.variants:
        judged = results.judged(name)
        marks = [[not t.changed, t.out_of_scope, t.tests_changed, *(p in t.patterns for p in patterns)] for t in judged]
        counts = (sum(bool(mark[at]) for mark in marks) for at in range(len(rows[0]) - 1))
        rows.append([name, *(f"{count}/{len(judged)}" for count in counts)])
    return rows


def contests(results: Results) -> list[tuple[str, list[Comparison]]]:
    titled = [(f"Against {results.variants[0]}", results.comparisons), ("Against the earlier results", results.against)]
    return [(title, comparisons) for title, comparisons in titled if any(each.tasks for each in comparisons)]


def verdicts(comparisons: Sequence[Comparison]) -> Rows:
    rows = [["variant", "metric", "change", "95% interval", "verdict", "to settle it"]]
    for each in (comparison for comparison in comparisons if comparison.effect is not None):
        bounded = each.low is not None and each.high is not None
        span = f"{change(each, each.low)} to {change(each, each.high)}" if bounded else "too few runs"
        rows.append([each.variant, each.metric, change(each, each.effect), span, each.verdict, _to_settle(each)])
    return rows


def change(comparison: Comparison, value: float | None) -> str:
    if value is None:
        return "-"
    if comparison.scale == "ratio":
        return f"×{value:.2f}"
    if comparison.metric == "passed":
        return f"{value * 100:+.0f} pt"
    return f"{'-' if value < 0 else '+'}{amount(comparison.metric, abs(value))}"


def _to_settle(comparison: Comparison) -> str:
    if comparison.more_runs is None:
        return ""
    if comparison.more_runs > 10_000:
        return "over 10,000 more runs"
    on_tasks = f", on {plural(comparison.more_tasks, 'new task')}" if comparison.more_tasks else ""
    return f"about {comparison.more_runs:,} more runs{on_tasks}"


def cautions(results: Results) -> Iterator[str]:
    """What to know before trusting the figures."""
    if results.stopped:
        done = sum(trial.error is None for trial in results.trials)
        why = results.stopped.rstrip(".")
        yield f"Stopped with {done} of {results.planned} trials judged: {why}. It can be resumed."
    errors = Counter(one_line(trial.error, 300) for trial in results.trials if trial.error)
    for cause, count in errors.most_common(_SHOWN):
        yield f"Not counted ({plural(count, 'trial')}): {cause}"
    tasks = len(results.experiment["tasks"])
    for title, comparisons in contests(results):
        for each in (each for each in comparisons if each.metric == "passed" and each.tasks < tasks):
            yield f"{title}, {each.variant} is compared on only {each.tasks} of {plural(tasks, 'task')}."
    if idle := sorted({t.task for t in results.trials if t.passed and t.changed == t.tests_changed and t.checked}):
        yield f"The check passes with no work done, so it shows little: {first_few(idle, _SHOWN)}."
    if outside := sorted({path for trial in results.trials for path in trial.out_of_scope}):
        yield f"Changed out of scope: {first_few(outside, _SHOWN)}."
    for name in results.variants:
        judged = results.judged(name)
        if len({trial.model for trial in judged}) > 1:
            yield f"{name} ran on more than one model."
        if (boundaries := {trial.sandbox for trial in judged}) & {"none", "off"}:
            yield f"{name} ran with no sandbox."
        elif "writes" in boundaries:
            yield f"{name} ran outside rienda's sandbox: only its writes were confined."
