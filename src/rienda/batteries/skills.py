"""Skills: folders with a SKILL.md. The prompt lists them, and the model reads one when it needs it."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from rienda import ToolError
from rienda.batteries.authored.shelves import Document, Shelf, command_name, is_within, open_packages_files, shelves
from rienda.core.front_matter import flag

if TYPE_CHECKING:
    from rienda import ExtensionAPI

_LISTING_BYTES = 16_000
_LONGEST_DESCRIPTION = 1024
_SECRETS = re.compile(r"\.env(?!.*\.(?:example|sample|template|dist)\b)(?:\..*)?")
_INTRODUCTION = (
    "Skills. When a task matches one, first read the SKILL.md in its folder, and follow it. "
    "Paths in a skill start from its folder."
)


class Skill(NamedTuple):
    name: str
    description: str
    named: str  # its SKILL.md, as it was found
    path: str  # the same, resolved
    shelf: Shelf
    for_model: bool
    for_person: bool


def setup(api: ExtensionAPI) -> None:
    skills: dict[str, Skill] = {}
    left_out: list[str] = []
    secrets: list[str] = []

    def complain(path: str, cause: object) -> None:
        left_out.append(f"{path}: {cause}")
        api.notify(f"The skill {path} was not loaded: {cause}")

    for shelf in shelves(api, "skills"):
        for skill in _discover(shelf, complain, secrets):
            if (first := skills.setdefault(skill.name, skill)).path != skill.path:
                left_out.append(f"{skill.named}: {first.named} has the same name, and comes first")
    if not skills and not left_out:
        return
    open_packages_files(api)
    for folder in _folders_to_open(api, list(skills.values())):
        for path in _all_but(secrets, folder):
            api.add_readable(path)
    listed = [skill for skill in skills.values() if skill.for_model]
    if listed and any(tool.name in ("read", "bash") for tool in api.declared):
        api.add_instructions(_listing(listed))
    api.add_command("skills", lambda _: api.notify(_report(skills, left_out)), "list the skills, and any left out")
    for skill in skills.values():
        if skill.for_person:
            api.add_command(f"skill:{skill.name}", partial(_prompt, api, skill), skill.description)


def _discover(shelf: Shelf, complain: Callable[[str, object], None], secrets: list[str]) -> Iterator[Skill]:
    """Adds the .env files that it passes to `secrets`."""
    for folder in shelf.walk(complain):
        secrets += [f"{folder.path}/{file}" for file in folder.files if _SECRETS.fullmatch(file)]
        if file := next((file for file in folder.files if file.lower() == "skill.md"), None):
            folder.subfolders.clear()  # they are this skill's own
            named = f"{folder.named}/{file}"
            try:
                yield _skill(shelf, named, shelf.read(named, folder.path))
            except ValueError as error:
                complain(named, error)


def _skill(shelf: Shelf, named: str, document: Document) -> Skill:
    if not (document.description and document.body):
        raise ValueError("it has no instructions")
    return Skill(
        name=command_name(document.fields.get("name") or os.path.basename(os.path.dirname(named))),
        description=document.description,
        named=named,
        path=document.path,
        shelf=shelf,
        for_model=not flag(document.fields, "disable-model-invocation", False),
        for_person=flag(document.fields, "user-invocable", True),
    )


def _folders_to_open(api: ExtensionAPI, skills: Sequence[Skill]) -> list[str]:
    """Each is a mount, so a shelf stands for its skills. A link never opens the home folder, or rienda's own.

    One that leads to a file of another name opens that file alone: its folder is no skill's.
    """
    assert api.project
    private = (api.project.home, api.project.config, api.project.data)
    whole = [os.path.realpath(folder) for folder in dict.fromkeys(skill.shelf.folder for skill in skills)]
    opened: list[str] = []
    own = (os.path.dirname(s.path) if s.path.lower().endswith("/skill.md") else s.path for s in skills)
    for folder in (*whole, *own):
        covered = any(is_within(folder, other) for other in opened)
        if not covered and not any(is_within(path, folder) for path in private):
            opened.append(folder)
    return opened


def _all_but(secrets: Sequence[str], path: str) -> Iterator[str]:
    """The fewest paths that cover `path` and none of `secrets`."""
    if not any(is_within(secret, path) for secret in secrets):
        yield path
    elif path not in secrets:
        for inner in (f"{path}/{name}" for name in sorted(os.listdir(path))):
            if not os.path.islink(inner):
                yield from _all_but(secrets, inner)


def _listing(skills: Sequence[Skill]) -> str:
    """Within its room. The longest descriptions are cut first; where the names alone are too many, the last go."""
    count = _most(len(skills), lambda count: len(_render(skills, count, 0).encode(errors="replace")))
    bare = len(_render(skills, count, 0).encode(errors="replace"))
    sizes, marks = [len(skill.description.encode()) for skill in skills[:count]], len(": …".encode())
    width = _most(_LONGEST_DESCRIPTION, lambda width: bare + sum(min(size, width) + marks for size in sizes))
    return _render(skills, count, width)


def _most(limit: int, size: Callable[[int], int]) -> int:
    """The largest number up to `limit` with which the listing fits, or else 0."""
    return limit if size(limit) <= _LISTING_BYTES else bisect_right(range(1, limit), _LISTING_BYTES, key=size)


def _render(skills: Sequence[Skill], count: int, width: int) -> str:
    """A skill goes by its folder's name, under the folder that holds it, so that no line needs a path."""
    groups: dict[str, list[str]] = {}
    for skill in skills[:count]:
        parent, folder, file = skill.path.rsplit("/", 2)
        label = folder if file == "SKILL.md" else f"{folder}/{file}"
        label += "" if folder == skill.name else f" ({skill.name})"
        text = skill.description.encode()[:width].decode(errors="ignore")
        text += "" if text == skill.description else "…"
        groups.setdefault(parent, []).append(f"- {label}: {text}" if width else f"- {label}")
    lines = [line for parent, items in groups.items() for line in (f"In {parent}/", *items)]
    if rest := skills[count:]:
        lines.append(f"{len(rest)} more are in {', '.join(dict.fromkeys(skill.shelf.folder for skill in rest))}")
    return "\n".join([_INTRODUCTION, *lines])


def _report(skills: dict[str, Skill], left_out: Sequence[str]) -> str:
    rows = [f"{name}  {skill.named}" for name, skill in skills.items()]
    return "\n".join([*rows, *(f"Left out: {entry}" for entry in left_out)])


async def _prompt(api: ExtensionAPI, skill: Skill, typed: str) -> str:
    from rienda.batteries.authored.expansion import expand

    try:
        document = skill.shelf.read(skill.named)
    except ValueError as error:
        raise ToolError(f"{skill.named} cannot be used: {error}") from None
    folder = os.path.dirname(document.path)
    constants = {"CLAUDE_SKILL_DIR": folder, "CLAUDE_PLUGIN_ROOT": os.path.dirname(skill.shelf.folder)}
    takes_arguments = document.fields.keys() & {"argument-hint", "arguments"}
    text, left = await expand(api, document, typed, "claude" if takes_arguments else "skill", constants)
    return f'<skill name="{skill.name}" folder="{folder}">\n{text}\n</skill>\n\n{left}'.strip()
