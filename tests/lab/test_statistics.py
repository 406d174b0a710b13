import numpy as np
import pytest
import scipy
from lab.simulation import experiments, is_alarm

from rienda.lab import inference
from rienda.lab.comparison import compare
from rienda.lab.outcome import Outcome


def runs(variant, *tasks, metric="passed"):
    return [
        Outcome(task=f"t{task}", variant=variant, repeat=repeat, **{metric: value})
        for task, values in enumerate(tasks)
        for repeat, value in enumerate(values)
    ]


def on(metric, before, after):
    pair = runs("a", *before, metric=metric), runs("b", *after, metric=metric)
    return next(comparison for comparison in compare([pair]) if comparison.metric == metric)


@pytest.mark.parametrize(("count", "tasks", "variants"), [(500, 40, 1), (100, 10, 2)])
@pytest.mark.sampled(2)
def test_identical_variants_are_called_different_at_most_one_time_in_twenty(count, tasks, variants):
    """The bound allows for the noise of so few experiments. Of 500, a true rate of 9% breaks it 97 times in 100."""
    assert sum(map(is_alarm, experiments(count, tasks, 0, variants))) <= scipy.stats.binom.ppf(0.95, count, 0.05)


def test_a_baseline_with_more_repeats_brings_no_false_regression():
    random = np.random.default_rng(1)
    found = [on("passed", random.random((12, 10)) < 0.1, random.random((12, 1)) < 0.1) for _ in range(100)]
    assert sum(comparison.verdict != "inconclusive" for comparison in found) <= 5


def test_holms_correction_and_newcombes_interval_give_the_published_values():
    estimates = [inference.Estimate(1, 0, 2, p, floor=0) for p in (0.01, 0.04, 0.03, 0.005)]
    assert inference.holm(estimates, [1] * 4) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert inference.holm(estimates[:2], [0.2, 0.8]) == pytest.approx([0.05, 0.05])
    found = inference.unpaired_rates([1] * 48 + [0] * 32, [1] * 56 + [0] * 14)  # Newcombe 1998, table II
    assert (found.low, found.high) == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert found.p == pytest.approx(scipy.stats.fisher_exact([[48, 32], [56, 14]]).pvalue)


def test_twenty_points_over_forty_tasks_are_found():
    found = [comparisons[0] for comparisons in experiments(200, 40, 0.2)]
    assert np.mean([comparison.verdict == "better" for comparison in found]) >= 0.8
    assert np.mean([comparison.low <= 0.2 <= comparison.high for comparison in found]) >= 0.92


def test_three_against_none_on_one_task_is_inconclusive_and_the_runs_it_asks_for_settle_it():
    found = on("passed", [[False] * 3], [[True] * 3])
    assert (found.verdict, found.effect, found.more_runs, found.more_tasks) == ("inconclusive", 1, 2, None)
    assert on("passed", [[False] * 4], [[True] * 4]).verdict == "better"
    assert on("passed", [[True] * 4], [[False] * 4]).verdict == "worse"


def test_repeats_do_not_stand_in_for_tasks():
    found = on("passed", [[False] * 30] * 2, [[True] * 30] * 2)
    assert (found.verdict, found.more_tasks, found.more_runs) == ("inconclusive", 4, 240)
    assert on("passed", [[False]] * 6, [[True]] * 6).verdict == "better"


def test_tasks_that_agree_do_not_prove_that_variants_are_equal():
    found = on("passed", [[True]] * 10, [[True]] * 10)
    assert (found.verdict, found.more_runs, round(found.low, 2), round(found.high, 2)) == (
        "inconclusive",
        None,
        -0.28,
        0.28,
    )


def test_costs_are_compared_as_ratios_unless_one_is_zero():
    found = on("cost", [[10.0**n] for n in range(8)], [[10.0**n / 2] for n in range(8)])
    assert (found.verdict, found.scale, found.effect) == ("better", "ratio", pytest.approx(0.5))
    found = on("cost", [[0.0]] * 8, [[0.25]] * 8)
    assert (found.verdict, found.scale, found.effect) == ("worse", "difference", 0.25)


def test_errors_and_unshared_tasks_take_no_part():
    broken = [Outcome(task=f"t{n}", variant="b", repeat=1, cost=9.0, error="down") for n in range(1, 9)]
    passed, cost, *_ = compare([(runs("a", *[[True]] * 9), runs("b", [True]) + broken)])
    assert (passed.tasks, passed.effect, cost.tasks, cost.effect) == (1, 0, 0, None)


@pytest.mark.parametrize("seed", range(5))
def test_the_tests_and_their_intervals_agree_with_scipys_enumeration(seed):
    def paired(values):
        return scipy.stats.permutation_test((values,), np.mean, permutation_type="samples", n_resamples=np.inf).pvalue

    def unpaired(after):
        return scipy.stats.permutation_test(
            (after, a), lambda x, y, axis: x.mean(axis) - y.mean(axis), n_resamples=np.inf
        ).pvalue

    random = np.random.default_rng(seed)
    a, b, differences = random.normal(size=5), random.normal(1, size=6), random.integers(-2, 4, 9) / 3
    for ours, theirs, data in (
        (inference.paired(differences), paired, differences),
        (inference.unpaired(a, b), unpaired, b),
    ):
        assert ours.p == pytest.approx(theirs(data))
        for end, outwards in ((ours.low, -1e-6), (ours.high, 1e-6)):
            assert theirs(data - end - outwards) <= 0.05 < theirs(data - end + outwards)
    assert inference.wilson(seed / 7, 7) == pytest.approx(scipy.stats.binomtest(seed, 7).proportion_ci(method="wilson"))
    assert inference.mean_interval(b + 9) == pytest.approx(scipy.stats.ttest_1samp(b + 9, 0).confidence_interval())
