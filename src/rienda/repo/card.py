"""The harness card: one page on what is in force, and where it was set. An app adds sections of its own to it."""

import os
import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from msgspec.structs import asdict

from rienda import Agent, ExtensionAPI, RiendaError, SessionChoice
from rienda.core.events import Value
from rienda.core.globs import display, is_under
from rienda.core.text import first_few, inert, plural
from rienda.harness.folders import home_folder
from rienda.harness.prefix_cost import Account, Unasked, estimated
from rienda.harness.project import OPTIONS, Project
from rienda.harness.roles import default_model
from rienda.repo.features.board import Board
from rienda.repo.features.listing import LIST

_WIDTH = 110
_few = partial(first_few, most=8)
_FLAGS = {
    "limits.seconds": "--max-time",
    "limits.turns": "--max-turns",
    "limits.usd": "--max-cost",
    "policy.mode": "--approval",
    "roles.default": "--model",
    "sandbox.network": "--allow-host",
    "sandbox.tier": "--no-sandbox",
    "tools.roster": "--tools",
}


class Row(Value):
    label: str
    text: str
    source: str = ""  # the file or flag that set it


class Section(Value):
    title: str
    rows: list[Row]


class Facts(Value):
    """What the sections are made from. `agent` is open, and has no model."""

    project: Project
    agent: Agent
    api: ExtensionAPI
    account: Account
    model: str

    def short(self, path: str) -> str:
        shown, home = display(path, self.project.workspace or self.project.cwd), home_folder()
        return f"~{shown[len(home) :]}" if is_under(shown, home) else shown

    def set_in(self, setting: str) -> list[tuple[str, Any]]:
        """Each layer that has this dotted key, first to last: its file or flag, and what it says."""
        table, key = setting.split(".")
        return [
            (_FLAGS.get(setting, "a flag") if origin == OPTIONS else self.short(origin), value)
            for origin, layer in self.project.layers
            if (value := layer.get(table, {}).get(key)) is not None
        ]

    def source(self, setting: str) -> str:
        return layers[-1][0] if (layers := self.set_in(setting)) else "default"

    def additions(self, setting: str) -> Iterator[Row]:
        """For a list that adds up across the layers."""
        return (Row(setting, ", ".join(value), source) for source, value in self.set_in(setting) if value)


async def make_card(folder: str = ".", **given: Any) -> list[Section]:
    """`given` are the keywords of `Agent.from_project`. No model is asked, and no session is kept."""
    found_by = {key: given[key] for key in ("workspace", "config", "trust") if key in given}
    project = Project.find(folder, overrides=given.get("settings"), **found_by)
    try:
        model = await default_model(project.settings)
    except RiendaError:
        model = "none was found; see `rienda login`"
    apis: list[ExtensionAPI] = []

    def card(api: ExtensionAPI) -> None:
        apis.append(api)

    given["extensions"] = [*given.get("extensions", ()), card]
    async with Agent.from_project(folder, model=Unasked(), session=SessionChoice(keep=False), **given) as agent:
        for failure in await agent.warm_up():  # type: ignore[attr-defined]
            if isinstance(failure, BaseException):
                raise failure
        facts = Facts(project, agent, apis[0], estimated(agent.window), model)
        return [Section(title, list(rows(facts))) for title, rows in _SECTIONS.items()]


def render(sections: Sequence[Section]) -> str:
    indent = max(len(row.label) for section in sections for row in section.rows) + 4

    def lines(row: Row) -> str:
        text = inert(row.text + (f"  [{row.source}]" if row.source else ""))
        start = f"  {inert(row.label)}".ljust(indent)
        options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
        return textwrap.fill(text, _WIDTH, initial_indent=start, subsequent_indent=" " * indent, **options)

    return "\n\n".join("\n".join([inert(s.title), *map(lines, s.rows)]) for s in sections if s.rows)


def spelled(labels: Sequence[str]) -> str:
    """A tool's parts of the lethal trifecta."""
    return " + ".join(label.replace("_", " ") for label in labels) or "no part of the trifecta"


def _pieces(facts: Facts) -> Iterator[Row]:
    project, account, settings = facts.project, facts.account, facts.project.settings
    yield Row("model", facts.model, facts.source("roles.default") if "default" in settings.roles else "")
    parts = [part for part in account.parts if part.kind != "tool"]
    texts = [f"{facts.short(part.name)} {part.tokens:,}" for part in parts if part.kind != "skill"]
    if skills := [part.tokens for part in parts if part.kind == "skill"]:
        texts.append(f"{plural(len(skills), 'skill')} {sum(skills):,}")
    yield Row("instructions", f"{sum(part.tokens for part in parts):,} tokens: {_few(texts)}")
    yield from (Row("", notice) for notice in facts.agent.window.context_files()[1])
    cost = account.tokens - sum(part.tokens for part in parts)
    yield Row(
        "tools", f"{len(account.roster)} declared, {cost:,} tokens. A request starts with about {account.tokens:,}"
    )
    state = facts.agent.state
    place = f"{state.workspace}, sandbox {state.sandbox}" if state.workspace else "no workspace"
    yield Row("environment", place, facts.source("sandbox.tier"))
    yield Row("state", f"{plural(len(project.store.sessions()), 'session')} in {facts.short(project.data)}")
    if project.workspace and os.path.lexists(f"{project.workspace}/{LIST}"):
        yield Row("", _features(project), LIST)
    sources = {c.get("name") or c["run"]: origin for origin, layer in project.layers for c in layer.get("checks", ())}
    for number, check in enumerate(settings.checks):
        text = f"{check.name}: " * bool(check.name) + check.run
        yield Row("" if number else "feedback", text, facts.short(sources[check.title]))
    if not settings.checks:
        yield Row("feedback", "no checks, so no run can end as verified; see `rienda init`")
    if not project.trusted:
        yield Row("not in force", f"{', '.join(project.loosening)}; see `rienda trust`")


def _features(project: Project) -> str:
    try:
        board = Board(project)
    except RiendaError as error:
        return str(error)
    active = "".join(f"; {feature.id} is active" for feature in board.having("in_progress"))
    return f"{len(board.having('passing'))} of {plural(len(board.features), 'feature')} passing{active}"


def _tools(facts: Facts) -> Iterator[Row]:
    costs = {part.name: part.tokens for part in facts.account.parts if part.kind == "tool"}
    inside = "inside" if _confined(facts) else "unconfined"
    for tool in (tool for tool in facts.api.declared if tool.name in costs):
        place = "calls other tools" if tool.forwards else inside if tool.needs_workspace else "on the host"
        remarks = [place, "read-only" * tool.read_only, spelled(tool.labels)]
        yield Row(tool.name, f"{costs[tool.name]:,} tokens, {', '.join(filter(None, remarks))}")
    if facts.api.summaries:
        yield Row("on demand", _few(facts.api.summaries))
    yield from facts.additions("tools.roster")
    yield from facts.additions("tools.exclude")


def _limits(facts: Facts) -> Iterator[Row]:
    settings, defaults = facts.project.settings, []
    for key, value in asdict(settings.limits).items():
        shown = "none" if value is None else f"{value:,.10g}"
        if facts.set_in(f"limits.{key}"):
            yield Row(f"limits.{key}", shown, facts.source(f"limits.{key}"))
        else:
            defaults.append(f"{key}={shown}")
    yield Row("limits", ", ".join(defaults) or "none", "default")
    yield Row("policy.mode", settings.policy.mode, facts.source("policy.mode"))
    if settings.policy.allow:
        yield Row("policy.allow", ", ".join(settings.policy.allow), facts.source("policy.allow"))
    if remembered := facts.agent.permissions.remembered:
        yield Row("policy.allow", ", ".join(remembered), 'your answers of "always"')
    for key in ("ask", "deny", "protected"):
        yield from facts.additions(f"policy.{key}")


def _inside(facts: Facts) -> Iterator[Row]:
    boundary, sandbox = facts.agent.boundary, facts.project.settings.sandbox
    if boundary is None:
        return
    if not _confined(facts):
        where = f"through `{boundary.elsewhere}`" if boundary.elsewhere else "on this machine"
        yield Row("nothing", f"commands run unconfined, {where}; rules and limits still apply to each call")
        return
    tools = [tool.name for tool in facts.api.declared if tool.needs_workspace and not tool.forwards]
    yield Row("runs", ", ".join([*tools, "checks", "features' commands", "a project's MCP programs"]))
    writable = boundary.access(boundary.workspace) == "write"
    yield Row("writes", "the workspace but for protected paths, and $TMPDIR" if writable else "only $TMPDIR")
    yield Row("reads", "the workspace but for hidden files, the system and toolchains; not your home folder")
    for key in ("writable", "readable", "env", "secrets"):
        if values := getattr(sandbox, key):
            names = (value.partition("=")[0] if key == "env" else value for value in values)
            yield Row(f"sandbox.{key}", _few(list(names)), facts.source(f"sandbox.{key}"))
    granted = any(rule.endpoints for rule in facts.agent.permissions.policy.allow)
    yield Row("network", "what is granted; any other host asks" if granted else "none; each host asks")
    yield from facts.additions("sandbox.network")


def _outside(facts: Facts) -> Iterator[Row]:
    yield Row("decides", "the gate, approvals, limits, and whether the work is done")
    yield Row("holds", "the journal, the model's keys, and git's credentials for a fetch or push that is allowed")
    extensions = [facts.short(name) for name in facts.agent.extensions.loaded if name != facts.api.name]
    tools = [tool.name for tool in facts.api.declared if not (tool.needs_workspace or tool.forwards)]
    yield Row("runs", _few([*tools, "your own ! commands", "your own MCP programs that ask for no sandbox"]))
    if extensions:
        yield Row("extensions", _few(extensions))


def _confined(facts: Facts) -> bool:
    return facts.agent.state.sandbox not in ("off", "none", "remote")


_SECTIONS = {
    "The model and the five pieces": _pieces,
    "Tools that the model sees": _tools,
    "Limits and rules": _limits,
    "Inside the boundary": _inside,
    "Outside, on the host": _outside,
}
