"""What trials find, and the results format that holds it."""

from typing import Any, Literal, get_args

from msgspec import field

from rienda.core.events import Value

FORMAT = 1

Metric = Literal["passed", "cost", "tokens", "seconds", "turns", "calls"]
METRICS: tuple[Metric, ...] = get_args(Metric)
Verdict = Literal["better", "worse", "inconclusive"]


class Outcome(Value, kw_only=True):
    """One trial. With an `error`, the fault was not the variant's: `passed` is None, and no statistic counts it.

    A measure that the agent does not report is None.
    """

    task: str
    variant: str
    repeat: int
    id: str = ""
    passed: bool | None = None
    error: str | None = None
    status: str = ""  # how the agent says that it ended, which decides nothing
    checked: bool = False  # whether it was judged by its changes to files
    changed: tuple[str, ...] = ()
    out_of_scope: tuple[str, ...] = ()
    tests_changed: tuple[str, ...] = ()  # the judge ran without these changes
    patterns: tuple[str, ...] = ()  # those found in the diff
    tone: int | None = None  # a model's opinion of a conversation, from 1 to 5, which decides nothing
    turns: int | None = None
    calls: int | None = None
    tools: dict[str, int] = field(default_factory=dict)
    tokens: int | None = None
    cached: int | None = None  # of those tokens
    cost: float | None = None
    seconds: float | None = None
    model: str | None = None
    sandbox: str | None = None  # the agent's
    date: str = ""


class Finding(Value):
    """`records` are texts to keep beside the outcome, by file name. `halt` says why no more trials should start."""

    outcome: Outcome
    records: dict[str, str] = field(default_factory=dict)
    halt: Literal["spend", "usage"] | None = None


class Comparison(Value, kw_only=True):
    """`effect` is the variant's difference from the baseline, or its ratio to it. An open end of the interval is None.

    `p` is corrected for everything that was compared at once. The interval is at 95%, for this comparison alone.
    """

    variant: str
    baseline: str
    metric: Metric
    verdict: Verdict = "inconclusive"
    scale: Literal["difference", "ratio"] = "difference"
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    tasks: int = 0
    more_runs: int | None = None  # would settle it four times in five, if the effect is as large as it looks
    more_tasks: int | None = None  # those runs are on this many new tasks; if None, they are more repeats


class Results(Value, kw_only=True):
    version: int = FORMAT
    date: str
    rienda: str
    experiment: dict[str, Any]
    settings: dict[str, Any]  # those in force in each repository
    planned: int
    spent: float  # also on attempts that were lost
    stopped: str | None = None  # why some trials were not run
    trials: list[Outcome]
    comparisons: list[Comparison] = field(default_factory=list)
    against: list[Comparison] = field(default_factory=list)  # with each variant's namesake in earlier results

    @property
    def variants(self) -> list[str]:
        return list(self.experiment["variants"])

    @property
    def complete(self) -> bool:
        return sum(trial.error is None for trial in self.trials) == self.planned

    def of(self, variant: str) -> list[Outcome]:
        return [trial for trial in self.trials if trial.variant == variant]

    def judged(self, variant: str) -> list[Outcome]:
        return [trial for trial in self.of(variant) if trial.error is None]

    def same_tasks(self, experiment: dict[str, Any]) -> set[str]:
        """The names of the tasks that ask and check the same there, wherever their files now lie."""

        def essence(task: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in task.items() if key not in ("repo", "judge_files", "checks")}

        theirs = list(map(essence, experiment["tasks"]))
        return {task["name"] for task in self.experiment["tasks"] if essence(task) in theirs}
