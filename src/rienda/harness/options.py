"""An agent's arguments, as one value."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rienda.core.choices import Thinking
from rienda.core.copy import Copy
from rienda.core.entries import Check, Question
from rienda.core.events import Value
from rienda.engine.approvals import Approver
from rienda.harness.project import Project
from rienda.harness.settings import Settings
from rienda.models.contract import Model
from rienda.models.select import is_name_of
from rienda.tools import roster
from rienda.tools.contract import Tool

if TYPE_CHECKING:
    from rienda.harness.extensions.api import ExtensionAPI

ToolChoice = str | Tool[Any] | Callable[..., Any]
Extension = Callable[["ExtensionAPI"], object]
Questioner = Callable[[Question], str | Awaitable[str | None] | None]


class Options(Value, kw_only=True):
    """With a `project`, the agent also takes in the user's folders, the context files and the extensions."""

    model: str | Model | None
    thinking: Thinking | None
    workspace: str | None
    tools: Sequence[ToolChoice] | None
    checks: Sequence[str | Check]
    instructions: str | None
    settings: Settings
    approver: Approver | None
    questioner: Questioner | None
    extensions: Sequence[Extension]
    copy: Copy | None = None
    project: Project | None = None
    context_files: bool = False
    extra_instructions: str = ""
    extension_files: tuple[str, ...] = ()
    no_extensions: bool = False
    without: frozenset[str] = frozenset()  # batteries

    @property
    def cwd(self) -> str | None:
        return self.project.cwd if self.project else self.workspace

    def within(self, project: Project) -> Options:
        return replace(self, project=project, workspace=project.workspace, settings=project.settings)

    def roster(self) -> tuple[list[str], list[Tool[Any]]]:
        """The names that were chosen, and the tools that were passed in code."""
        names = ("edit" if name == roster.HASHEDIT else name for name in self._names() if name != f"-{roster.HASHEDIT}")
        own = [roster.as_tool(choice) for choice in self.tools or () if not isinstance(choice, str)]
        return list(dict.fromkeys(names)), own

    def tools_for(self, model: str, tools: Mapping[str, Tool[Any]]) -> dict[str, Tool[Any]]:
        """`tools`, with the hash-anchored `edit` and `read` if the roster or the model's settings choose them.

        Only the model's own calls get these. Code goes on calling the plain ones, whichever model is at work.
        """
        its_own = any(facts.hashedit and is_name_of(model, name) for name, facts in self.settings.models.items())
        names, excluded = self._names(), self.settings.tools.exclude
        wanted = roster.HASHEDIT in names or (its_own and f"-{roster.HASHEDIT}" not in names)
        if not wanted or roster.is_excluded(roster.HASHEDIT, excluded):
            return dict(tools)
        from rienda.tools.hashedit import with_anchors

        return with_anchors(tools)

    def _names(self) -> Sequence[str]:
        configured = self.settings.tools.roster
        default = configured if configured is not None else roster.DEFAULT if self.workspace or self.project else ()
        if self.tools is None:
            return default
        return roster.adjust(default, [choice for choice in self.tools if isinstance(choice, str)])

    def excluded(self) -> tuple[str, ...]:
        """Patterns. A project's empty roster means no tools at all, not even an extension's."""
        names, own = self.roster()
        if self.project and not roster.present(names) and not own:
            return ("*",)
        removed = (name[1:] for name in names if name.startswith("-"))
        return (*self.settings.tools.exclude, *removed, *["mcp__*"] * ("mcp" in self.without))
