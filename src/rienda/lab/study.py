"""An experiment from start to end: freeze its repositories, run what is still to be run, and compare."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from rienda import __version__
from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.core.extras import require_extra
from rienda.core.text import to_json
from rienda.environment.repository import find_repository
from rienda.harness.folders import Folders
from rienda.harness.project import Project
from rienda.lab.agents import require_installed
from rienda.lab.experiment import Experiment, Order, Start, plan
from rienda.lab.notebook import Notebook, default_folder, write_results
from rienda.lab.outcome import Outcome, Results
from rienda.lab.schedule import LocalPool, Pool, Schedule
from rienda.lab.secrecy import redacted, secrets_of
from rienda.lab.starts import freeze
from rienda.lab.trial import now
from rienda.state.store import digest

Progress = Callable[[Sequence[Outcome], int, float], None]  # the trials so far, the number planned, and USD spent

_RECORDED_SETTINGS = ("roles", "tools", "policy", "limits", "checks", "workspace")


def _usual_home() -> str:
    return f"{Folders.of_user().data}/lab"


class Study(Value):
    """An experiment whose repositories are frozen. `starts` and `projects` are by a task's `repo`."""

    experiment: Experiment
    starts: Mapping[str, Start]
    projects: Mapping[str, Project]
    hidden: tuple[str, ...] = ()  # what is withheld, and the histories that may hold it

    @classmethod
    async def prepare(cls, experiment: Experiment, *, trust: bool = False, withheld: Sequence[str] = ()) -> "Study":
        """It spends nothing. No agent will find the `withheld` paths in its copy."""
        require_extra("lab", "the lab")
        projects = {task.repo: Project.find(task.repo, workspace=task.repo, trust=trust) for task in experiment.tasks}
        if any(project.settings.sandbox.command for project in projects.values()):
            raise UsageError("trials run in copies on this machine, so sandbox.command cannot be used; see --scheduler")
        answers = [path for task in experiment.tasks for path in task.withheld()]
        with_history = {task.repo for task in experiment.tasks if task.needs_history}
        starts = {
            repo: await freeze(project, withheld, answers, with_history=repo in with_history)
            for repo, project in projects.items()
        }
        histories = {found.common_dir for path in (*projects, *answers) if (found := find_repository(path))}
        return cls(experiment, starts, projects, (*withheld, *answers, *histories, Folders.of_user().projects))

    def varied(self, **changes: Any) -> "Study":
        """Other variants, repeats or tasks, on the same frozen files."""
        return replace(self, experiment=replace(self.experiment, **changes))

    def folder(self) -> Path:
        """Where the results go unless told otherwise: an unfinished run of the same experiment, or a new one."""
        return default_folder(_usual_home(), self._fingerprint())

    async def run(
        self,
        folder: Path,
        pool: Pool | None = None,
        progress: Progress = lambda *_: None,
        earlier: Results | None = None,
    ) -> Results:
        """Goes on from what `folder` holds. A trial that met an infrastructure error is tried again."""
        experiment, trials, pool = self.experiment, plan(self.experiment), pool or LocalPool(1)
        self._require_runnable(pool)
        with contextlib.closing(Notebook(folder, self._fingerprint(), now())) as notebook:
            seen = [outcome for outcome in notebook.outcomes.values() if not outcome.error]
            judged = {outcome.id for outcome in seen}

            def on_end(outcome: Outcome) -> None:
                seen.append(outcome)
                progress(seen, len(trials), notebook.total)

            progress(seen, len(trials), notebook.total)
            hidden = (*self.hidden, os.path.abspath(folder), _usual_home())
            orders = (Order.of(t, experiment, self.starts[t.task.repo], hidden) for t in trials if t.id not in judged)
            stopped = await Schedule(pool, notebook, experiment.usd, on_end).run(orders)
            results = Results(
                date=notebook.date,
                rienda=__version__,
                experiment=self.description(),
                settings=self._without_secrets(self._settings()),
                planned=len(trials),
                spent=notebook.total,
                stopped=stopped,
                trials=[notebook.outcomes[trial.id] for trial in trials if trial.id in notebook.outcomes],
            )
            from rienda.lab.comparison import with_comparisons  # NumPy is slow to load, and no trial needs it

            write_results(results := with_comparisons(results, earlier), folder)
            return results

    def description(self) -> dict[str, Any]:
        """The experiment as the results record it. Files appear by their digest, and secrets by their name."""
        described = self._without_secrets(self.experiment)
        for task in (task for task in described["tasks"] if "judge_archive" in task):
            task["judge_archive"] = digest(task["judge_archive"].encode())
        for variant in (variant for variant in described["variants"].values() if "carried" in variant):
            variant["carried"] = {name: digest(text.encode()) for name, text in variant["carried"].items()}
        return described | {"repeats": self.experiment.repeats, "primary": self.experiment.primary}

    def _without_secrets(self, value: object) -> dict[str, Any]:
        text = redacted(to_json(value).decode(), secrets_of(self.experiment.variants.values()))
        return msgspec.json.decode(text, type=dict[str, Any])

    def _settings(self) -> dict[str, Any]:
        return {
            repo: {table: msgspec.to_builtins(getattr(project.settings, table)) for table in _RECORDED_SETTINGS}
            for repo, project in self.projects.items()
        }

    def _fingerprint(self) -> str:
        """Of all that could change an outcome. The cap is not in it, so that a stopped run can be given more."""
        starts = [(digest(s.archive), s.trusted, s.history and s.history.head) for s in self.starts.values()]
        return digest(to_json([__version__, replace(self.experiment, usd=None), starts, self._settings()]))

    def _require_runnable(self, pool: Pool) -> None:
        if not isinstance(pool, LocalPool) and any(start.history for start in self.starts.values()):
            raise UsageError("`history` is not sent to a cluster, because a key in an old commit would go with it")
        for name, variant in self.experiment.variants.items():
            if isinstance(pool, LocalPool):
                require_installed(name, variant)
            if self.experiment.usd is not None and variant.kind == "command" and variant.cost is None:
                raise UsageError(f"variant {name!r} does not report its cost, so a cap needs `cost = USD` for a trial")
