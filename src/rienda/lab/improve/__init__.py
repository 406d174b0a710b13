"""Survey, propose, compare, confirm. All that an attempt can leave in a repository is a new branch, as a draft."""

import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from rienda.core.errors import LimitReached, RiendaError, UsageError, did_you_mean
from rienda.core.events import Value
from rienda.core.private import write_private
from rienda.core.text import to_json
from rienda.harness.agent import RunFailed
from rienda.lab.consulting import Consultant
from rienda.lab.experiment import Experiment, Task
from rienda.lab.improve.contrasts import Contrast, contrasts
from rienda.lab.improve.prompt import Prompt
from rienda.lab.improve.proposal import Proposal, propose
from rienda.lab.improve.pull_request import Drafts
from rienda.lab.improve.regions import edited
from rienda.lab.improve.report import FORMAT, Decision, Report, draft_text
from rienda.lab.outcome import Comparison, Results
from rienda.lab.schedule import Pool
from rienda.lab.study import Progress, Study
from rienda.state.store import digest

__all__ = ["Attempt", "Drafts", "Prompt", "Report", "Split", "split"]

Watch = Callable[[str], AbstractContextManager[Progress]]  # is told the name of each stage

# With fewer, not even a clean sweep is significant.
_FEWEST_TASKS, _FEWEST_REPEATS_OF_ONE = 6, 4


class Split(Value):
    training: tuple[Task, ...]
    held_out: tuple[Task, ...]


def split(experiment: Experiment, held_out: Sequence[str] = ()) -> Split:
    """By default half are held out, chosen by the seed. A split that could confirm nothing is refused."""
    names = [task.name for task in experiment.tasks]
    if unknown := [name for name in held_out if name not in names]:
        raise UsageError(f"there is no task {unknown[0]!r}; {did_you_mean(unknown[0], names)}")
    count = min(len(names) - 1, max(_FEWEST_TASKS, (len(names) + 1) // 2))
    chosen = set(held_out or random.Random(experiment.seed).sample(names, count))
    enough = len(chosen) >= _FEWEST_TASKS or (len(chosen) == 1 and experiment.repeats >= _FEWEST_REPEATS_OF_ONE)
    if not enough or len(chosen) == len(names):
        raise UsageError(
            f"no gain could be confirmed: besides a task to learn from, hold out at least {_FEWEST_TASKS}, "
            f"or just one with {_FEWEST_REPEATS_OF_ONE} repeats or more"
        )
    return Split(*(tuple(t for t in experiment.tasks if (t.name in chosen) == side) for side in (False, True)))


class _Asked(Value):
    """The proposer's answer is kept, so that an attempt resumes with it and no second one gets a try."""

    version: int
    spent: float
    proposal: Proposal | None


class Attempt:
    """One proposal, and one look at the held-out tasks. The experiment's cap covers all of it."""

    def __init__(self, study: Study, prompt: Prompt, tasks: Split, folder: Path, pool: Pool, watch: Watch) -> None:
        self._study, self._prompt, self._tasks = study, prompt, tasks
        self._folder, self._pool, self._watch = folder, pool, watch
        self._report = Report(folder=str(folder), held_out_tasks=[task.name for task in tasks.held_out])

    async def run(self, proposer: Consultant, drafts: Drafts) -> Report:
        """Goes on from what the folder holds."""
        try:
            decision, reason = await self._decide(proposer, drafts)
        except (LimitReached, RunFailed) as error:
            decision, reason = "stopped", str(error)
        self._note(decision=decision, reason=reason)
        write_private(str(self._folder / "improvement.json"), to_json(self._report))
        return self._report

    async def _decide(self, proposer: Consultant, drafts: Drafts) -> tuple[Decision, str]:
        survey = await self._measure("survey", self._tasks.training, current=self._prompt.text)
        if not (found := contrasts(survey, self._folder / "survey")):
            return "nothing-to-fix", "every run of every training task passed"
        self._note(failing={contrast.task: (contrast.passed, contrast.runs) for contrast in found})
        proposal = await self._proposal(proposer, found)
        versions = {"current": self._prompt.text, "proposed": edited(self._prompt.text, proposal.regions)}
        # The survey's runs were picked for failing, so any prompt would beat them. The current one runs again.
        training = _pass_rates(await self._measure("training", self._tasks.training, **versions))
        self._note(proposal=proposal, training=training)
        if (training.effect or 0) <= 0:
            return "rejected", "it gained nothing even on the tasks that it was written for"
        results = await self._measure("held-out", self._tasks.held_out, **versions)
        self._note(held_out=(held_out := _pass_rates(results)))
        if held_out.verdict != "better":
            return "rejected", "its gain was not confirmed on the held-out tasks"
        await self._leave_draft(proposal, results, drafts)
        return "kept", "its gain was confirmed on the held-out tasks"

    async def _measure(self, stage: str, tasks: tuple[Task, ...], **versions: str) -> Results:
        """Blind: every version is laid out in the same way, and no agent or judge is told which it has."""
        variants = {name: self._prompt.variant(text) for name, text in versions.items()}
        study = self._study.varied(tasks=tasks, variants=variants, usd=self._left())
        with self._watch(stage) as progress:
            results = await study.run(self._folder / stage, self._pool, progress)
        self._note(spent=self._report.spent + results.spent)
        if not results.complete:
            errors = (f"a trial could not be judged: {trial.error}" for trial in results.trials if trial.error)
            raise LimitReached(results.stopped or next(errors))
        return results

    async def _proposal(self, proposer: Consultant, found: Sequence[Contrast]) -> Proposal:
        path = self._folder / "proposal.json"
        try:
            asked = msgspec.json.decode(path.read_bytes(), type=_Asked) if path.exists() else _Asked(FORMAT, 0.0, None)
        except ValueError as error:
            raise UsageError(f"{path} is damaged ({error}); choose a new folder") from None
        self._note(spent=self._report.spent + asked.spent)
        proposal = asked.proposal
        try:
            proposal = proposal or await propose(proposer, self._prompt, found, self._left())
        finally:
            self._note(spent=self._report.spent + proposer.spent)
            write_private(str(path), to_json(_Asked(FORMAT, asked.spent + proposer.spent, proposal)))
        return proposal

    async def _leave_draft(self, proposal: Proposal, results: Results, drafts: Drafts) -> None:
        committed, repeats = self._prompt.committed, self._study.experiment.repeats
        models = ", ".join(sorted({trial.model or "a command" for trial in results.trials}))
        draft = draft_text(self._report, proposal, committed.name, repeats=repeats, date=results.date, models=models)
        write_private(path := str(self._folder / "pull-request.md"), draft.encode())
        branch = f"rienda/improve-{digest(to_json([proposal, draft]))[:8]}"
        if not committed.has_branch(branch):
            committed.branch(branch, edited(committed.text, proposal.regions), draft)
        self._note(branch=branch, pull_request=path)
        try:
            self._note(link=(await drafts.open(branch, draft)).link)
        except RiendaError as error:
            raise LimitReached(f"the gain is confirmed, but its pull request was not opened: {error}") from None

    def _left(self) -> float | None:
        cap = self._study.experiment.usd
        return None if cap is None else max(0.0, cap - self._report.spent)

    def _note(self, **facts: Any) -> None:
        self._report = replace(self._report, **facts)


def _pass_rates(results: Results) -> Comparison:
    from rienda.lab.comparison import compare  # NumPy is slow to load, and a refusal should not wait for it

    return compare([(results.of("current"), results.of("proposed"))], metrics=["passed"])[0]
