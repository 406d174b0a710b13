"""Seeded experiments whose truth is known. Run this file for the figures, at a size too large for a test."""

import numpy as np

from rienda.lab.comparison import compare
from rienda.lab.outcome import Outcome


def simulated(random, variant, rates, sizes):
    """Three repeats of each task. The measures move together, as real ones do."""
    effort = (
        sizes[:, None, None]
        * random.lognormal(0, 0.3, (len(rates), 3, 1))
        * random.lognormal(0, 0.2, (len(rates), 3, 5))
    )
    passed = (random.random((len(rates), 3)) < rates[:, None]).tolist()
    return [
        Outcome(
            task=f"t{task}",
            variant=variant,
            repeat=repeat,
            passed=passed[task][repeat],
            cost=a / 100,
            tokens=int(b * 9000),
            seconds=c * 20,
            turns=int(d * 5),
            calls=int(e * 8),
        )
        for task, repeats in enumerate(effort.tolist())
        for repeat, (a, b, c, d, e) in enumerate(repeats)
    ]


def experiments(count, tasks, gain, variants=1):
    random = np.random.default_rng(7)
    for _ in range(count):
        rates, sizes = random.uniform(0.1, 0.7, tasks), random.lognormal(0, 0.5, tasks)
        baseline = simulated(random, "a", rates, sizes)
        yield compare((baseline, simulated(random, f"b{n}", rates + gain, sizes)) for n in range(variants))


def is_alarm(comparisons):
    return any(comparison.verdict != "inconclusive" for comparison in comparisons)


if __name__ == "__main__":
    for count, tasks, variants in ((5000, 40, 1), (2000, 10, 2)):
        rate = np.mean(list(map(is_alarm, experiments(count, tasks, 0, variants))))
        print(f"{variants + 1} identical variants, {tasks} tasks: {rate:.1%} of {count} have any verdict")
    found = [comparisons[0] for comparisons in experiments(2000, 40, 0.2)]
    print(f"a gain of 20 points, 40 tasks: found in {np.mean([c.verdict == 'better' for c in found]):.1%} of 2000")
    print(f"its interval holds the true gain in {np.mean([c.low <= 0.2 <= c.high for c in found]):.1%}")
