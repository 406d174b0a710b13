"""The comparison of two variants. Whatever is compared at once shares a single 5% chance of a false verdict."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, variance

from msgspec.structs import replace

from rienda.core.events import Value
from rienda.lab import inference
from rienda.lab.inference import ALPHA, Estimate
from rienda.lab.outcome import METRICS, Comparison, Metric, Outcome, Results, Verdict

_PRIMARY_SHARE = 0.8
_AS_RATIOS = ("cost", "tokens", "seconds")

Pair = tuple[Sequence[Outcome], Sequence[Outcome]]  # the baseline's trials, and the variant's


def compare(pairs: Iterable[Pair], primary: Metric = "passed", metrics: Sequence[Metric] = METRICS) -> list[Comparison]:
    """A comparison for each pair and metric. Only tasks that both sides have judged trials of take part."""
    contrasts = [_Contrast.of(*pair, metric) for pair in pairs if all(pair) for metric in metrics]
    testable = [contrast for contrast in contrasts if contrast.samples]
    others = (1 - _PRIMARY_SHARE) / max(1, len(metrics) - 1)
    weights = [_PRIMARY_SHARE if contrast.blank.metric == primary else others for contrast in testable]
    estimates = [contrast.estimate() for contrast in testable]
    tested = iter(zip(estimates, inference.holm(estimates, weights), weights, strict=True))

    def conclude(contrast: _Contrast) -> Comparison:
        estimate, p, weight = next(tested)
        return contrast.conclude(estimate, p, level=ALPHA * weight / sum(weights))

    return [conclude(contrast) if contrast.samples else contrast.blank for contrast in contrasts]


def with_comparisons(results: Results, earlier: Results | None = None) -> Results:
    """Each variant against the first, and against its namesake in `earlier`."""
    first, *others = results.variants
    primary = results.experiment.get("primary", "passed")
    results = replace(results, comparisons=compare(((results.of(first), results.of(name)) for name in others), primary))
    if earlier is None:
        return results
    same = earlier.same_tasks(results.experiment)
    pairs = (([t for t in earlier.of(name) if t.task in same], results.of(name)) for name in results.variants)
    # Another day's seconds say more about the machine and the provider than about the harness.
    return replace(results, against=compare(pairs, primary, [metric for metric in METRICS if metric != "seconds"]))


def by_task(trials: Iterable[Outcome], metric: Metric) -> dict[str, list[float]]:
    values: dict[str, list[float]] = {}
    for trial in trials:
        if trial.error is None and (value := getattr(trial, metric)) is not None:
            values.setdefault(trial.task, []).append(float(value))
    return values


class _Contrast(Value):
    """One metric of one pair. The task is the unit; only if there is just one are its runs compared instead."""

    blank: Comparison
    samples: list[tuple[list[float], list[float]]]  # for each task; logarithms, on the scale of ratios

    @classmethod
    def of(cls, baseline: Sequence[Outcome], variant: Sequence[Outcome], metric: Metric) -> "_Contrast":
        before, after = by_task(baseline, metric), by_task(variant, metric)
        samples = [(before[task], after[task]) for task in sorted(before.keys() & after.keys())]
        if len(samples) > 1:  # a mean of few runs less a mean of many is lopsided, and the sign-flip test would err
            samples = [(a[: len(b)], b[: len(a)]) for a, b in samples]
        blank = Comparison(variant=variant[0].variant, baseline=baseline[0].variant, metric=metric, tasks=len(samples))
        if metric in _AS_RATIOS and all(min(*a, *b) > 0 for a, b in samples):
            logarithms = [(list(map(math.log, a)), list(map(math.log, b))) for a, b in samples]
            return cls(replace(blank, scale="ratio"), logarithms)
        return cls(blank, samples)

    @property
    def differences(self) -> list[float]:
        return [fmean(after) - fmean(before) for before, after in self.samples]

    def estimate(self) -> Estimate:
        rates = self.blank.metric == "passed"
        if len(self.samples) == 1:
            return (inference.unpaired_rates if rates else inference.unpaired)(*self.samples[0])
        return (inference.paired_rates if rates else inference.paired)(self.differences)

    def conclude(self, estimate: Estimate, p: float, level: float) -> Comparison:
        def shown(value: float) -> float | None:
            return None if math.isinf(value) else math.exp(value) if self.blank.scale == "ratio" else value

        gained = (estimate.effect > 0) == (self.blank.metric == "passed")
        verdict: Verdict = "inconclusive" if p > ALPHA else "better" if gained else "worse"
        effect, low, high = map(shown, (estimate.effect, estimate.low, estimate.high))
        found = replace(self.blank, verdict=verdict, effect=effect, low=low, high=high, p=p)
        if verdict != "inconclusive" or abs(estimate.effect) < 1e-9:
            return found
        more_runs, more_tasks = self._to_settle(estimate.effect, level)
        return replace(found, more_runs=more_runs, more_tasks=more_tasks)

    def _to_settle(self, effect: float, level: float) -> tuple[int, int | None]:
        runs = sum(len(side) for sample in self.samples for side in sample)
        if (tasks := len(self.samples)) == 1:
            noise = sum(variance(side) for side in self.samples[0] if len(side) > 1)
            return max(2, 2 * inference.sample_needed(effect, noise, level, pairs=False) - runs), None
        more = max(1, inference.sample_needed(effect, variance(self.differences), level, pairs=True) - tasks)
        return math.ceil(more * runs / tasks), more
