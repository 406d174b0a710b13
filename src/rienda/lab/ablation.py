"""Variants that each lack one thing that the first variant has."""

import re
from collections.abc import Collection, Iterator
from typing import Literal

from msgspec.structs import replace

from rienda.core.errors import UsageError
from rienda.harness.layers import combine
from rienda.lab.experiment import Variant
from rienda.lab.sections import sections, without_section
from rienda.lab.starts import names_in, text_in
from rienda.lab.study import Study
from rienda.tools import roster

Part = Literal["tools", "instructions", "skills"]
Ablations = Iterator[tuple[str, Variant]]

_CONTEXT_FILE = r"(^|/)(AGENTS|AGENTS\.override|CLAUDE|CLAUDE\.local)\.md$"
_SKILL = r"(\.\w+/skills/.+)/SKILL\.md"


def ablate(study: Study, parts: Collection[Part]) -> Study:
    """Adds them to the study's own variants. What lies in the user's folders is the same for all."""
    variants = study.experiment.variants
    name, first = next(iter(variants.items()))
    finders = {"tools": _tools, "instructions": _instructions, "skills": _skills}
    found = {f"without {what}": variant for part in parts for what, variant in finders[part](first, study)}
    if not found:
        raise UsageError(f"variant {name!r} has no {' or '.join(parts)} that could be taken away")
    return study.varied(variants=variants | {key: found[key] for key in found if key not in variants})


def _tools(variant: Variant, study: Study) -> Ablations:
    chosen, excluded = variant.flag("--tools"), _listed(variant.flag("--exclude-tools"))
    if variant.kind == "command" or "--no-tools" in variant.args:
        return
    if variant.kind != "rienda":  # only its own arguments tell what it has
        for tool in (names := _listed(chosen)) if "," in (chosen or "") else ():
            yield tool, _with(variant, "--tools", ",".join(name for name in names if name != tool))
        return
    layers = [{"tools": variant.configured("tools")}]
    layers += [] if chosen is None else [{"tools": {"roster": _listed(chosen)}}]
    for project in study.projects.values():
        own = project.settings.tools
        tools = combine([{"tools": {"roster": own.roster or roster.DEFAULT, "exclude": own.exclude}}, *layers]).tools
        for tool in tools.roster or ():
            if not tool.startswith("-") and not roster.is_excluded(tool, (*tools.exclude, *excluded)):
                yield tool, _with(variant, "--exclude-tools", ",".join([*excluded, tool]))


def _instructions(variant: Variant, study: Study) -> Ablations:
    for flag in ("--system-prompt", "--append-system-prompt"):
        text = variant.carried.get(path := variant.flag(flag) or "", "")
        for heading in (section.heading for section in sections(text)):
            yield (
                f"{path}#{heading}",
                replace(variant, carried=variant.carried | {path: without_section(text, heading)}),
            )
    if "--no-context-files" in variant.args:
        return
    for archive in (start.archive for start in study.starts.values()):
        for path in (name for name in (*names_in(archive), *variant.files) if re.search(_CONTEXT_FILE, name)):
            if text := variant.files.get(path) or text_in(archive, path) or "":
                yield from _omitting(variant, [f"{path}#{section.heading}" for section in sections(text)] or [path])


def _skills(variant: Variant, study: Study) -> Ablations:
    names = [*(name for start in study.starts.values() for name in names_in(start.archive)), *variant.files]
    if "--no-skills" not in variant.args:
        yield from _omitting(variant, [match[1] for name in names if (match := re.fullmatch(_SKILL, name))])


def _omitting(variant: Variant, items: list[str]) -> Ablations:
    for item in items:
        if item not in variant.omit and item.partition("#")[0] not in variant.omit:
            yield item, replace(variant, omit=(*variant.omit, item))


def _with(variant: Variant, *args: str) -> Variant:
    return replace(variant, args=(*variant.args, *args))


def _listed(names: str | None) -> list[str]:
    return (names or "").replace(",", " ").split()
