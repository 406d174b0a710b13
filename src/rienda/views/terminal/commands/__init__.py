"""The slash commands. This table is read at start-up; a command's module, only when it is used."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rienda.views.terminal.terminal import Handler

Lookup = Callable[[str], str | None]  # the full name of an extension's command, as `agent.extensions.named` gives it


class Command(NamedTuple):
    module: str
    help: str
    while_working: bool = False


COMMANDS = {
    "model": Command("models", "change the model", True),
    "thinking": Command("models", "change how much it thinks", True),
    "login": Command("models", "save a provider's key"),
    "logout": Command("models", "remove a saved key"),
    "undo": Command("rewind", "take back the last message, and its changes to files"),
    "redo": Command("rewind", "reverse the last undo or move in the tree"),
    "tree": Command("rewind", "go to another point of the session, with the files"),
    "diff": Command("rewind", "show the last run's changes", True),
    "new": Command("sessions", "start a new session"),
    "resume": Command("sessions", "go to another session"),
    "fork": Command("sessions", "start a new session from an earlier message"),
    "clone": Command("sessions", "go on in a copy of this session"),
    "name": Command("sessions", "name this session", True),
    "session": Command("sessions", "show this session's id, tokens and cost", True),
    "export": Command("sessions", "save this session as one HTML file", True),
    "share": Command("sharing", "open this session on a phone, or let others watch", True),
    "copy": Command("sessions", "copy the last answer", True),
    "context": Command("window", "show what fills the context", True),
    "tools": Command("window", "show the tools, and what each costs", True),
    "compact": Command("window", "summarise the conversation now"),
    "handoff": Command("window", "write a handoff document, and start clean from it"),
    "jobs": Command("boundary", "show and stop background commands", True),
    "forward": Command("boundary", "reach a port of the sandbox from your browser", True),
    "permissions": Command("boundary", "show and revoke what you have allowed", True),
    "trust": Command("boundary", "review what this project's settings loosen"),
    "reload": Command("boundary", "read settings, extensions and skills again"),
    "help": Command("general", "show the commands and keys", True),
    "hotkeys": Command("general", "show the keys", True),
    "quit": Command("general", "leave", True),
}
_ALIASES = {"exit": "quit", "clear": "new"}
# What other agents call these. A person's own command of such a name wins.
_HABITS = {
    "branch": "tree",
    "rewind": "tree",
    "rename": "name",
    "cost": "session",
    "status": "session",
    "usage": "session",
    "collab": "share",
}
_INSTEAD = {
    "settings config": "settings are in harness.toml, and /reload reads them again.",
    "init doctor stats import": "in a shell, run `rienda {name}`.",
    "mcp": "no MCP server is in use. In a shell, `rienda mcp add` adds one.",
    "skills": "no skill is in use. Put one in .rienda/skills/NAME/SKILL.md, and /reload.",
}


def parse(text: str) -> tuple[str, str] | None:
    """The name and the argument, if the text has a command's shape. A path such as /etc/hosts has not."""
    found = re.fullmatch(r"/([\w:.-]*)(?:\s+(.*))?", text.rstrip(), re.DOTALL)
    return (_ALIASES.get(found[1], found[1]), found[2] or "") if found else None


def meant(name: str, added: Lookup) -> str:
    return name if added(name) else _HABITS.get(name, name)


def mistyped(text: str, known: Collection[str], added: Lookup) -> str | None:
    """What to tell the person, if the text looks like a command and is none. `known` are those that the menu lists."""
    if (found := parse(text)) is None or meant(found[0], added) in COMMANDS or added(found[0]):
        return None
    from difflib import get_close_matches

    near = get_close_matches(found[0], known, n=1)
    advice = f"did you mean /{near[0]}?" if near else "/help lists them."
    instead = (text.format(name=found[0]) for names, text in _INSTEAD.items() if found[0] in names.split())
    return f"There is no command /{found[0]}; {next(instead, advice)} To send it as a message, put a space first."


def load(name: str) -> Handler:
    handler: Handler = getattr(import_module(f"{__name__}.{COMMANDS[name].module}"), name)
    return handler
