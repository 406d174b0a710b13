"""Tests and intervals that hold for a handful of runs. None of them assumes a distribution."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, count
from statistics import NormalDist, stdev

import numpy as np
import scipy  # it loads each part on first use: `stats` takes a second, and only Fisher's test needs it
from numpy.typing import NDArray

from rienda.core.events import Value

ALPHA, POWER = 0.05, 0.8
_DRAWS = 9_999  # of the rearrangements, when there are more
_quantile = NormalDist().inv_cdf
_Z = -_quantile(ALPHA / 2)

Numbers = NDArray[np.float64]


class Estimate(Value):
    """`floor` is the least `p` that any rearrangement of these data could have given."""

    effect: float
    low: float
    high: float
    p: float
    floor: float


def wilson(rate: float, n: int) -> tuple[float, float]:
    """Written out because a mean of tasks' rates is no whole number of successes."""
    centre = (rate + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    reach = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return max(0.0, centre - reach), min(1.0, centre + reach)


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's, for drawing amounts. No verdict rests on it."""
    mean = float(np.mean(values))
    reach = float(scipy.special.stdtrit(len(values) - 1, 1 - ALPHA / 2)) * stdev(values) / math.sqrt(len(values))
    return max(0.0, mean - reach), mean + reach


def paired(differences: Sequence[float]) -> Estimate:
    """The sign-flip test. Flipping a subset of the differences matters just when a shift passes that subset's mean."""
    values = np.asarray(differences, dtype=float)
    pivots = _subsets(len(values)) @ values
    return _inverted(float(values.mean()), pivots, floor=2.0 ** (1 - int(np.count_nonzero(values.round(12)))))


def paired_rates(differences: Sequence[float]) -> Estimate:
    """Tasks that happen to agree would give an interval of no width, so it is never narrower than Wilson's for none."""
    found, least = paired(differences), wilson(0, len(differences))[1]
    low, high = min(found.low, found.effect - least), max(found.high, found.effect + least)
    return Estimate(found.effect, max(-1.0, low), min(1.0, high), found.p, found.floor)


def unpaired(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """The permutation test. A regrouping matters just when a shift passes the mean gap between those that it swaps."""
    values = np.asarray([*before, *after], dtype=float)
    swaps = _swaps(len(before), len(after))
    floor = 1.0 if np.ptp(values) == 0 else 2 / (len(swaps) + 1)
    return _inverted(float(np.mean(after) - np.mean(before)), swaps @ values, floor)


def unpaired_rates(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """Fisher's exact test, with Newcombe's interval."""
    n, m, passes = len(before), len(after), int(sum(before) + sum(after))

    def fisher(passed_before: int) -> float:
        passed_after = passes - passed_before
        table = np.array([[passed_before, n - passed_before], [passed_after, m - passed_after]])
        return float(scipy.stats.fisher_exact(table).pvalue)

    a, b = sum(before) / n, sum(after) / m
    (a_low, a_high), (b_low, b_high) = wilson(a, n), wilson(b, m)
    low, high = b - a - math.hypot(b - b_low, a_high - a), b - a + math.hypot(b_high - b, a - a_low)
    floor = min(fisher(max(0, passes - m)), fisher(min(n, passes)))
    return Estimate(b - a, low, high, fisher(int(sum(before))), floor)


def holm(estimates: Sequence[Estimate], weights: Sequence[float]) -> list[float]:
    """Each p, corrected by Holm's weighted method. A test that could not have succeeded takes no share (Tarone)."""
    corrected, highest = [1.0] * len(estimates), 0.0
    able = (at for at, estimate in enumerate(estimates) if estimate.floor <= ALPHA)
    order = sorted(able, key=lambda at: estimates[at].p / weights[at])
    for rank, at in enumerate(order):
        highest = max(highest, estimates[at].p * sum(weights[later] for later in order[rank:]) / weights[at])
        corrected[at] = min(1.0, highest)
    return corrected


def sample_needed(effect: float, variance: float, level: float, *, pairs: bool) -> int:
    """How many pairs, or runs of each side, find `effect` at `level` with POWER. `variance` is one difference's."""
    by_noise = (_quantile(POWER) - _quantile(level / 2)) ** 2 * variance / effect**2
    by_counting = next(n for n in count(1) if 2 / (2**n if pairs else math.comb(2 * n, n)) <= level)
    return max(math.ceil(by_noise), by_counting)


def _inverted(effect: float, pivots: Numbers, floor: float) -> Estimate:
    """A rearrangement test, and the shifts that it would not reject, from each rearrangement's turning point."""
    pivots, total = np.sort(pivots.round(12)), len(pivots) + 1  # the data as they came are one more
    p = 2 * (1 + int(min(np.count_nonzero(pivots <= 0), np.count_nonzero(pivots >= 0)))) / total
    tail = int(total * ALPHA / 2)
    low, high = (float(pivots[tail - 1]), float(pivots[-tail])) if tail else (-math.inf, math.inf)
    return Estimate(effect, low, high, min(1.0, max(p, floor)), floor)


@lru_cache(maxsize=4)
def _subsets(n: int) -> Numbers:
    """A row of weights for the mean of each subset that is not empty."""
    if 2**n - 1 <= _DRAWS:
        chosen = (np.arange(1, 2**n)[:, None] >> np.arange(n)) & 1
    else:
        chosen = np.random.default_rng(0).integers(0, 2, (_DRAWS, n))
        chosen = chosen[chosen.any(axis=1)]
    return np.asarray(chosen / chosen.sum(axis=1, keepdims=True), dtype=float)


@lru_cache(maxsize=4)
def _swaps(n: int, m: int) -> Numbers:
    """For each other way to put n of n + m values first, the weights that give those that came less those that left."""
    if math.comb(n + m, n) - 1 <= _DRAWS:
        firsts = np.array(list(combinations(range(n + m), n)))
    else:
        firsts = np.random.default_rng(0).random((_DRAWS, n + m)).argsort(axis=1)[:, :n]
    moved = np.zeros((len(firsts), n + m))
    np.put_along_axis(moved, firsts, 1, axis=1)
    moved[:, :n] -= 1
    moved = moved[moved.any(axis=1)]
    return np.asarray(moved / moved[:, n:].sum(axis=1, keepdims=True), dtype=float)
