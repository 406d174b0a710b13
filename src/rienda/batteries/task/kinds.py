"""Types of subagent: Markdown files whose front matter can narrow what a subagent holds, and never widen it."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from rienda import ToolError, from_json
from rienda.batteries.authored.shelves import Document, Shelf, command_name, is_within, shelves
from rienda.batteries.task.shapes import answer_type
from rienda.core.front_matter import flag

if TYPE_CHECKING:
    from rienda import ChildChoices, ExtensionAPI

_BUILT_IN = Shelf(os.path.join(os.path.dirname(__file__), "built_in"), lambda *_: True)
_PREAMBLE = (
    "You are a subagent. Another agent has given you one task, and will read only your last message. "
    "Make that message complete and short, with the paths that matter."
)
# Claude Code's names, in lower case.
_TOOLS = {
    "glob": "find",
    "multiedit": "edit",
    "notebookedit": "edit",
    "notebookread": "read",
    "agent": "task",
    "webfetch": "fetch",
    "askuserquestion": "ask",
    **{name: name for name in ("read", "write", "edit", "bash", "grep", "find", "ls", "task")},
}
_ROLES = {"haiku": "small"}


class Kind(NamedTuple):
    name: str
    description: str
    choices: ChildChoices
    isolated: bool
    schema: dict[str, Any] | None


def find_kinds(api: ExtensionAPI) -> dict[str, Kind]:
    """Of two with one name, the project's wins over the user's, that over a package's, and that over rienda's."""

    def complain(path: str, cause: object) -> None:
        api.notify(f"The subagent {path} was not loaded: {cause}")

    kinds: dict[str, Kind] = {}
    workspace = api.project.workspace if api.project else None
    for shelf in (*(shelves(api, "agents") if api.project else ()), _BUILT_IN):
        for folder in shelf.walk(complain):
            for file in folder.files:
                if file[0] == "." or not file.lower().endswith(".md") or file.lower() == "readme.md":
                    continue
                try:
                    document = shelf.read(path := f"{folder.named}/{file}", folder.path)
                    kind = _kind(document, file[: -len(".md")], bool(workspace and is_within(document.path, workspace)))
                except (ValueError, ToolError) as error:
                    complain(path, error)
                else:
                    kinds.setdefault(kind.name, kind)
    return kinds


def _kind(document: Document, stem: str, of_the_project: bool) -> Kind:
    fields = document.fields
    if not document.description:
        raise ValueError("it has no text")
    choices: ChildChoices = {
        "instructions": f"{_PREAMBLE}\n\n{document.body}",
        "read_only": flag(fields, "read-only", flag(fields, "readonly", False))
        or fields.get("permissionmode") == "plan",
        "tools": _allowed(fields["tools"]) if fields.get("tools") else None,
        "exclude": [name for name, _ in _tools(fields.get("disallowedtools") or fields.get("disallowed-tools", ""))],
        "turns": _turns(fields.get("maxturns") or fields.get("max-turns")),
        "roles": ["task"],
    }
    # Which provider gets the code, and at what price, is for the person's own files and trusted settings to say.
    if "/" in (model := fields.get("model", "")) and not of_the_project:
        choices["model"] = model
    elif model:
        choices["roles"] = [] if model == "inherit" else [model, _ROLES.get(model, model), "task"]
    isolated = flag(fields, "isolated", False) or fields.get("isolation") == "worktree"
    name = command_name(fields.get("name") or stem)
    return Kind(name, document.description, choices, isolated, _schema(fields.get("schema")))


def _tools(text: str) -> list[tuple[str, str]]:
    """Each name, with what follows it in brackets. The list may have commas, spaces, quotes or YAML's dashes."""
    found = re.findall(r"([\w*][\w*.-]*)(\([^()]*\))?", text)
    return [(_renamed(name), scope) for name, scope in found]


def _allowed(text: str) -> list[str]:
    """`Bash(git diff:*)` is less than `bash`, and a roster cannot say that. So it is left out rather than widened."""
    return [name for name, scope in _tools(text) if not scope]


def _renamed(name: str) -> str:
    is_a_server = name.startswith("mcp__") and name.count("__") == 1
    return f"{name}__*" if is_a_server else _TOOLS.get(name.lower(), name)


def _turns(text: str | None) -> int | None:
    if text and not (text.isdecimal() and int(text)):
        raise ValueError(f"max-turns is {text!r}, and must be a whole number above 0")
    return int(text) if text else None


def _schema(text: str | None) -> dict[str, Any] | None:
    if not text:
        return None
    try:
        schema = msgspec.convert(from_json(text), dict[str, Any])
    except ValueError as error:
        raise ValueError(f"schema must be a JSON object: {error}") from None
    answer_type(schema)
    return schema
