"""What an extension's `setup(api)` is given."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import msgspec
from msgspec.structs import replace

from rienda.core.boundary import Boundary
from rienda.core.choices import Mode
from rienda.core.effects import Execute
from rienda.core.entries import Check, Custom, Question, QuestionAnswer
from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Notice, StatusText, Value
from rienda.core.globs import is_under
from rienda.core.messages import Message, UserMessage
from rienda.core.text import inert, one_line, visible
from rienda.engine.hooks import Handler, Hook
from rienda.engine.inbox import Inbox
from rienda.engine.modes import apply_holds, switch_mode
from rienda.engine.output import Bounds
from rienda.engine.registry import Command, Registry, ToolSource
from rienda.engine.session import Session
from rienda.engine.verdict import Verdict
from rienda.harness.boundaries import build_boundary, build_policy
from rienda.harness.extensions.files import users_starters
from rienda.harness.folders import Folders, home_folder
from rienda.harness.project import Project
from rienda.harness.settings import Settings
from rienda.models.custom import ProviderSettings, with_custom
from rienda.tools import roster
from rienda.tools.contract import CallContext, Output, Tool, ToolError

if TYPE_CHECKING:
    from rienda.engine.calls import Calls
    from rienda.engine.setup import Setup
    from rienda.engine.until import Spend, Until
    from rienda.environment.pipes import Piped
    from rienda.harness.children import Child, ChildChoices
    from rienda.harness.options import Options


class Surroundings(Value, kw_only=True):
    """Where an agent works. If `trusted`, the project's own code and servers may run."""

    workspace: str | None
    cwd: str
    home: str
    config: str  # the user's folder, which holds harness.toml
    data: str  # the user's, not the project's
    cache: str
    project_data: str  # what rienda keeps for this project, outside the workspace
    settings: Settings
    trusted: bool
    files: Mapping[str, bytes]  # those that need trust, as they were when it was settled; by path from the workspace
    packages: tuple[str, ...]  # the folders of installed packages
    server_files: tuple[str, ...]  # the user's own that define MCP servers: rienda's, Claude Code's, Codex's, Pi's

    @classmethod
    def of(cls, project: Project) -> Surroundings:
        return cls(
            workspace=project.workspace,
            cwd=project.cwd,
            home=home_folder(),
            **msgspec.structs.asdict(project.folders),
            project_data=project.data,
            settings=project.settings,
            trusted=project.trusted,
            files=project.files,
            packages=project.packages,
            server_files=users_starters(project.folders.config, home_folder()),
        )

    def workspace_around(self, path: str) -> str | None:
        """The nearest folder above the resolved `path` in which rienda has worked, if there is one."""
        return Folders(self.config, self.data, self.cache).workspace_around(path)


class ExtensionAPI:
    """Each extension has its own. `project` is None for an agent that takes nothing from its surroundings."""

    def __init__(self, name: str, options: Options, session: Session, registry: Registry, inbox: Inbox) -> None:
        self.name, self.settings = name, options.settings
        self.project = Surroundings.of(options.project) if options.project else None
        self._session, self._registry, self._inbox, self._questioner = session, registry, inbox, options.questioner

    def on(self, hook: Hook, handler: Handler) -> None:
        handlers = self._registry.hooks.handlers
        if hook not in handlers:
            raise UsageError(f"there is no hook named {hook!r}; {did_you_mean(hook, handlers)}")
        if hook in ("event", "remind", "stream", "until") and inspect.iscoroutinefunction(handler):
            raise UsageError(f"the {hook} handler cannot be async: the run never waits for it")
        if hook == "event":
            self._session.listeners.append(handler)
        handlers[hook].append(handler)

    def add_tool(self, tool: Tool[Any] | Callable[..., Any], *, declared: bool = True) -> None:
        """Its calls pass the gate and the limits. An undeclared tool joins the long tail, and costs no prefix."""
        made, registry = roster.as_tool(tool), self._registry
        if made.name in registry.tools or made.name in registry.spare:
            raise UsageError(f"two tools are named {made.name!r}")
        (registry.tools if declared else registry.spare)[made.name] = made

    def add_tools(self, source: ToolSource, *, summary: str) -> None:
        """`await source()` gives undeclared tools, whenever they are needed. `summary` names them in a few words."""
        self._registry.sources.append((source, summary))

    def add_command(self, name: str, handler: Callable[[str], object], help: str = "") -> None:
        """`/name argument` calls `handler(argument)`. Text that it returns is sent as the person's prompt."""
        if not re.fullmatch(r"\w[\w:.-]*", name):
            raise UsageError(f"{name!r} cannot name a command: use letters, digits and _ - . :")
        self._claim(self._registry.commands, name, f"/{name}", Command(handler, one_line(inert(help)), self.name))

    def add_key(self, key: str, handler: Callable[[], object], help: str = "") -> None:
        """`key` is ctrl+LETTER, alt+LETTER or f1 to f12. Text that `handler()` returns is sent, as a command's is."""
        if not re.fullmatch(r"(ctrl|alt)\+[a-z]|f([1-9]|1[0-2])", key := key.lower()):
            raise UsageError(f"{key!r} is not a key: use ctrl+LETTER, alt+LETTER or f1 to f12")
        self._claim(self._registry.keys, key, key, Command(lambda _: handler(), one_line(inert(help)), self.name))

    def add_provider(self, name: str, **settings: Any) -> None:
        """Takes the keys of `[providers.NAME]` in harness.toml, which wins over it."""
        provider = msgspec.convert(settings, ProviderSettings)
        with_custom({name: provider})
        self._registry.providers[name] = provider

    def add_instructions(self, text: str) -> None:
        """A section of the system prompt. Every request pays for it."""
        self._registry.instructions.append(text.strip())

    def add_readable(self, folder: str | os.PathLike[str]) -> None:
        """Lets the sandbox read it."""
        self._registry.readable.append(os.path.realpath(os.path.expanduser(folder)))

    def may_read(self, path: str) -> bool:
        """Whether the settings let the model read this resolved path. Without a sandbox, only in the workspace."""
        opened = self._registry.setup  # a bare agent has no project to tell it from
        if (boundary := self._boundary or (opened.boundary if opened else None)) is None:
            return False
        return not boundary.hides(path) and (boundary.enforced or is_under(path, boundary.workspace))

    @property
    def declared(self) -> list[Tool[Any]]:
        return list(self._registry.tools.values())

    @property
    def chosen(self) -> list[str]:
        """The names on the roster, also those that no tool has yet."""
        return roster.present(self._registry.chosen)

    @property
    def summaries(self) -> list[str]:
        """A few words for each part of the long tail."""
        return self._registry.summaries

    async def undeclared(self) -> list[Tool[Any]]:
        return list((await self._registry.undeclared()).values())

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Output:
        """Calls any tool by the path that the model's calls take. A refusal or a failure comes back with `error`."""
        return await self._calls.nested(name, arguments, self._registry.reach)

    async def run(self, command: str, *, timeout: float | None = None, by_person: bool = False) -> Output:
        """Runs a command in the sandbox, as a call of `bash`, also if that is not on the roster.

        `by_person` says that a person has just chosen it, which stands for their approval. What is denied stays so.
        """

        async def bash(name: str) -> dict[str, Tool[Any]]:
            return {name: roster.built_in(name)}

        return await self._calls.nested("bash", {"command": command, "timeout": timeout}, bash, by_person=by_person)

    def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        call: CallContext | None = None,
        read_only: bool = False,
    ) -> AbstractAsyncContextManager[Piped]:
        """A long-lived program in the sandbox, for as long as the block lasts. It is no call, so no rule judges it.

        A tool that has the command among its effects passes its `call`. The program then runs in the caller's
        sandbox, which may be a child's, and a person's yes to a weak sandbox holds for it. One that is
        `read_only` can write only to its $TMPDIR and the cache, where the kernel can see to that, and is then no
        background job.
        """
        from rienda.environment.pipes import piped

        if (place := call.place if call else self._registry.place) is None:
            raise UsageError("there is no sandbox during set-up; start the program in a `ready` handler")
        judged = call is not None and any(isinstance(effect, Execute) for effect in call.effects)
        return piped(place.sandbox, argv, cwd or place.cwd, env or {}, judged=judged, read_only=read_only)

    async def apply(self, files: Mapping[str, tuple[bytes, bytes]], *, by: str) -> Output:
        """Takes each file from its first content to its second, as one call: whole or not at all, and it can be undone.

        What has changed in a file since then is merged, or else is a conflict. `by` tells the person what this is.
        """
        from rienda.harness.patching import apply_contents

        return await apply_contents(files, self._calls.acting, by)

    def child(self, name: str, **choices: Unpack[ChildChoices]) -> AbstractAsyncContextManager[Child]:
        """A child agent, for as long as the block lasts. It never holds more than its parent: docs/subagents.md."""
        return self._calls.child(name, choices)

    @property
    def attended(self) -> bool:
        """Whether there is a person to ask."""
        return self._questioner is not None

    async def ask(self, question: str, options: Sequence[str] | None = None) -> str | None:
        """The person's answer: one of `options`, or else any text. None if they decline, or nobody is there."""
        return await self._put(Question(extension=self.name, text=question, options=tuple(options or ())))

    async def edit(self, title: str, text: str) -> str | None:
        """`text` as the person has edited it: in the terminal, with their own editor. None as with `ask`."""
        return await self._put(Question(extension=self.name, text=title, draft=text))

    def record(self, name: str, data: Any, *, with_prompt: bool = False) -> None:
        """Keeps JSON-like `data` in the journal, on the active branch.

        `with_prompt`, it waits for the prompt that is about to be sent, so that undoing that prompt undoes it too.
        """
        (self._inbox.records.append if with_prompt else self._session.record)(Custom(name=name, data=data))

    def records(self, name: str) -> list[Any]:
        """What was recorded under `name` on the active branch. It follows resume, rewind and fork."""
        entries = (*self._session.journal.branch(Custom), *self._inbox.records)
        return [entry.data for entry in entries if entry.name == name]

    @property
    def context(self) -> Sequence[Message]:
        """The messages that the model now sees."""
        return self._session.context.messages

    def clear_context(self) -> None:
        """The model keeps only the context files, and the conversation from the person's last message on."""
        from rienda.engine.compaction.clearing import clear

        clear(self._session)

    @property
    def is_open(self) -> bool:
        """Whether the session's prefix is settled. It is not during set-up, unless this battery has woken late."""
        return self._registry.setup is not None

    @property
    def running(self) -> bool:
        """Whether a run is under way."""
        return self._registry.hooks.running

    @property
    def mode(self) -> Mode:
        return self._setup.permissions.policy.mode

    def set_mode(self, mode: Mode) -> None:
        """From the next call on. Raises UsageError for a mode that is looser than the settings and flags allow."""
        switch_mode(self._setup, mode)

    def hold_read_only(self, held: bool) -> None:
        """Keeps the session read-only, whatever mode is chosen, until this extension lets go. Also in set-up."""
        registry = self._registry
        if held == (self.name in registry.holding):
            return
        if held:
            registry.holding[self.name] = None
        else:
            del registry.holding[self.name]
        if registry.setup:
            apply_holds(registry.setup)

    @property
    def checks(self) -> Sequence[Check]:
        """Those that the settings and flags give each run."""
        return self._setup.checks

    async def passes(self, checks: Sequence[Check]) -> bool:
        """Whether they all pass now. They run as a run's checks do: in the sandbox, and no rule judges them."""
        calls = self._calls
        return await Verdict(calls.setup, checks, calls.approvals, Bounds(calls.setup), calls.changes).would_pass()

    def spent(self, until: Until) -> Spend:
        """What the session's runs have used of its budget."""
        return until.spent(self._session.journal)

    def holds_secret(self, text: str) -> bool:
        """Whether it has a secret that rienda knows of, or anything with the shape of a credential."""
        from rienda.harness.extensions.credentials import holds_secret

        return holds_secret(text, self.project, self._registry.setup)

    def prompt(self, text: str) -> None:
        """During a run, sends what the person has chosen to say, as if they had typed it."""
        self._inbox.steer(UserMessage(text=text))

    def steer(self, text: str) -> None:
        """Tells the model something before its next request."""
        self._inbox.steer(UserMessage(text=text, source="harness"))

    def notify(self, text: str) -> None:
        """Tells the person something."""
        self._session.notify(text)

    def show_diff(self, diff: str) -> None:
        """Shows the person a unified diff, in colour where the view can."""
        self._session.emit(Notice(text=visible(diff), diff=True))

    def set_status(self, text: str) -> None:
        """This extension's few words in the footer. An empty text removes them."""
        self._registry.statuses[self.name] = text = one_line(inert(text))
        self._session.emit(StatusText(extension=self.name, text=text))

    @cached_property
    def _boundary(self) -> Boundary | None:
        if (here := self.project) is None or here.workspace is None:
            return None
        policy, private = build_policy(here.settings, here.workspace), (here.config, here.data, here.cache)
        return build_boundary(here.settings, policy, here.workspace, None, private, ())

    @property
    def _calls(self) -> Calls:
        if self._registry.calls is None:
            raise ToolError("Tools can be called only while a run or a command is under way.")
        return self._registry.calls

    @property
    def _setup(self) -> Setup:
        if self._registry.setup is None:
            raise UsageError("the session is not open during set-up; do this in a handler or a command")
        return self._registry.setup

    async def _put(self, question: Question) -> str | None:
        if self._questioner is None:
            return None
        if calls := self._registry.calls:
            question = replace(question, text=calls.attributed(question.text))  # it names a child that asks
        asked, answer = self._session.record(question), None
        try:
            with self._registry.hooks.clocks.paused():
                given = self._questioner(asked)
                given = await given if inspect.isawaitable(given) else given
            answer = given if not asked.options or given in asked.options else None
        finally:
            self._session.record(QuestionAnswer(request=asked.id, answer=answer))
        return answer

    def _claim(self, table: dict[str, Command], name: str, shown: str, command: Command) -> None:
        if (holder := table.setdefault(name, command)) is not command:
            self.notify(f"{shown} of {self.name} is left out: {holder.extension} already has that name.")
