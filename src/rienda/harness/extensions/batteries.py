"""The extensions that ship with rienda. Each is imported only if a cheap test says that it has something to do."""

import os
from collections.abc import Callable, Mapping

from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.engine.registry import Registry
from rienda.environment.host import ancestors
from rienda.harness.extensions.files import EXTENSIONS, users_starters
from rienda.harness.folders import home_folder
from rienda.harness.options import Options


class Occasion(Value):
    options: Options
    registry: Registry

    def finds(self, *, project: str = "", config: str = "", home: str = "", packages: str = "") -> bool:
        """Whether any of these paths exists. Each argument lists them, with spaces between, from that folder.

        `project` is tried in each folder from the working one up to the workspace.
        """
        if (here := self.options.project) is None:
            return False
        places = [(here.folders.config, config), (home_folder(), home)]
        places += [
            (folder, project) for folder in ancestors(here.cwd) if here.workspace and is_under(folder, here.workspace)
        ]
        places += [(folder, packages) for folder in here.packages]
        return any(os.path.exists(f"{folder}/{path}") for folder, paths in places for path in paths.split())

    def has_notes(self) -> bool:
        here = self.options.project
        return here is not None and (self.finds(config="memory") or os.path.exists(f"{here.data}/memory"))

    def has_servers(self) -> bool:
        if (here := self.options.project) is None:
            return False
        in_project = any(not name.startswith(EXTENSIONS) for name in here.files)
        return in_project or any(map(os.path.exists, users_starters(here.folders.config, home_folder())))


class Dormant(Value, kw_only=True):
    """What is known of a battery without importing it. Its `setup` adds these tools as undeclared, and these commands.

    It wakes at the start if the roster names one of its tools, the journal has one of its `records`, or it is `wanted`.
    Otherwise it wakes when a command of its is typed, or a tool of its is looked for.
    """

    tools: tuple[str, ...] = ()
    commands: Mapping[str, str] = {}  # each one's help, by name
    records: tuple[str, ...] = ()
    wanted: Callable[[Occasion], bool] = lambda _: False
    reserved: bool = False  # its commands are safeguards, so no file of a project's may stand in for one


# A module of rienda.batteries, with a `setup`. They load in this order, after every other extension.
PROVIDING: dict[str, Callable[[Occasion], bool]] = {
    "build": lambda at: at.options.project is not None and at.options.questioner is not None,  # it interviews
    "mcp": lambda at: at.has_servers() and "mcp" not in at.registry.loaded,  # an editor loads it, with its own
    "skills": lambda at: at.finds(
        project=".rienda/skills .agents/skills .claude/skills .codex/skills .pi/skills .omp/skills",
        config="skills",
        home=".agents/skills .claude/skills .codex/skills .pi/agent/skills .omp/agent/skills",
        packages="skills",
    ),
    "templates": lambda at: at.finds(
        project=".rienda/prompts .agents/prompts .claude/commands .codex/prompts .pi/prompts "
        ".omp/commands .omp/prompts",
        config="prompts",
        home=".agents/prompts .claude/commands .codex/prompts .pi/agent/prompts .omp/agent/commands .omp/agent/prompts",
        packages="prompts commands",
    ),
}

# These cost no import and no prefix until they are used.
DORMANT: dict[str, Dormant] = {
    "ask": Dormant(tools=("ask",)),
    "browser": Dormant(tools=("browser",)),
    "fetch": Dormant(tools=("fetch",)),
    "git": Dormant(
        commands={
            "git": "Show the status, and stage files; or status, diff, stage or unstage, with PATHs",
            "commit": "[hint]  Draft a message for the staged changes, and commit once you confirm",
        }
    ),
    "goal": Dormant(
        commands={"goal": "Work until checks pass: TEXT --check CMD, pause, resume, drop, budget"},
        records=("goal",),
        reserved=True,
    ),
    "memory": Dormant(
        tools=("memory",),
        commands={"memory": "Show the notes; or add [--user] TEXT, edit NAME, forget NAME"},
        records=("memory",),
        wanted=Occasion.has_notes,
    ),
    "plan": Dormant(
        commands={"plan": "Plan read-only first: TASK, show, edit, approve, fresh or off"},
        records=("plan",),
        reserved=True,
    ),
    "stream_rules": Dormant(wanted=lambda at: at.finds(project=".rienda/rules", config="rules")),
    "todo": Dormant(tools=("todo",), commands={"todo": "Show the to-do list, or clear it"}, records=("todo",)),
    "task": Dormant(tools=("task",), commands={"agents": "List the types of subagent"}),
    "review": Dormant(commands={"review": "[BASE] [focus]  Have a fresh agent review the changes"}),
    "lsp": Dormant(tools=("lsp",)),
    "debug": Dormant(tools=("debug",)),
    "advisor": Dormant(wanted=lambda at: "advisor" in at.options.settings.roles),
}

# These load last, when the roster is settled and they can describe it. Each adds a tool of its own name.
FORWARDING: dict[str, Callable[[Occasion], bool]] = {
    "codemode": lambda at: "codemode" in at.options.roster()[0],
    "toolbox": lambda at: "toolbox" in at.registry.chosen or at.registry.has_long_tail,
}
