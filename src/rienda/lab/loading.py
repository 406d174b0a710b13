"""From an experiment's file to an experiment that can run."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from rienda.core.errors import UsageError
from rienda.core.tables import explain, parse_toml, read_text, require_known
from rienda.harness.layers import read_layer
from rienda.lab.agents import PROMPT
from rienda.lab.coding import CodingTask
from rienda.lab.conversation import ConversationTask
from rienda.lab.experiment import Experiment, Table, Task, Variant

T = TypeVar("T", bound=Table)

_MOST_TRIALS = 100_000
_TAKE_FILES = ("--config", "--system-prompt", "--append-system-prompt")


def read_experiment(path: str, overrides: Mapping[str, Any] | None = None) -> Experiment:
    """Its relative paths are taken from its own folder."""
    table = parse_toml(read_text(path), path)
    try:
        return build_experiment({**table, **(overrides or {})}, os.path.dirname(os.path.abspath(path)))
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be read: {error.strerror}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def build_experiment(table: Mapping[str, Any], folder: str) -> Experiment:
    """`table` has the keys of the file."""
    table = dict(table)
    if not isinstance(shared := table.pop("every_task", {}), dict):
        raise UsageError("every_task is one table; write [every_task] above it")
    experiment = _convert({**table, "tasks": (), "variants": {}}, Experiment, "")
    given_tasks, given_variants = table.get("tasks"), table.get("variants", {"default": {}})
    if not given_tasks or not isinstance(given_tasks, list):
        raise UsageError("there is no task; write [[tasks]] above each one")
    if not given_variants or not isinstance(given_variants, dict):
        raise UsageError("there is no variant; write [variants.NAME] above each one")
    given_tasks = [shared | given if isinstance(given, dict) else given for given in given_tasks]
    tasks = tuple(_task(given, number, folder) for number, given in enumerate(given_tasks, 1))
    variants = {name: _variant(name, given, experiment, tasks, folder) for name, given in given_variants.items()}
    if len({task.name for task in tasks}) < len(tasks):
        raise UsageError("each task needs a name of its own")
    if len(tasks) * len(variants) * experiment.repeats > _MOST_TRIALS:
        raise UsageError(f"that is more than {_MOST_TRIALS:,} trials")
    for name, pattern in experiment.patterns.items():
        try:
            re.compile(pattern)
        except re.error as error:
            raise UsageError(f"patterns.{name} is not a regular expression: {error}") from None
    return replace(experiment, tasks=tasks, variants=variants)


def _kind_of(given: Any) -> type[Task]:
    return ConversationTask if isinstance(given, dict) and "turns" in given else CodingTask


def _task(given: Any, number: int, folder: str) -> Task:
    task = _convert(given, _kind_of(given), f"task {number}: ")
    try:
        return task.resolved(folder)
    except UsageError as error:
        raise UsageError(f"task {task.name!r}: {error}") from None


def _variant(name: str, given: Any, experiment: Experiment, tasks: tuple[Task, ...], folder: str) -> Variant:
    variant = _convert(given, Variant, where := f"variant {name!r}: ")
    if not name or not name.isprintable():
        raise UsageError(f"{where}it needs a printable name")
    if any((PROMPT in word and word != PROMPT) or "\0" in word for word in (*variant.command, *variant.args)):
        raise UsageError(f"{where}{PROMPT} must be an argument by itself, so that it stays text")
    if any(not name or "=" in name or "\0" in name + value for name, value in variant.env.items()):
        raise UsageError(f"{where}in `env`, a name is empty or has `=`, or there is a NUL character")
    for path in (*variant.files, *(item.partition("#")[0] for item in variant.omit)):
        if os.path.normpath(path) != path or path.split("/")[0] in ("", ".", "..", ".git"):
            raise UsageError(f"{where}{path!r} is not a plain path inside the workspace")
    if not re.fullmatch(r"\d*\.?\d+(e-?\d+)?", variant.flag("--max-cost") or "1"):
        raise UsageError(f"{where}--max-cost takes a number")
    words = [part for word in variant.args for part in (word.split("=", 1) if word.startswith(_TAKE_FILES) else [word])]
    variant = replace(variant, args=tuple(words), model=variant.model or experiment.model)
    return replace(variant, carried=dict(_files_named(variant, tasks, folder)))


def _files_named(variant: Variant, tasks: tuple[Task, ...], folder: str) -> Iterator[tuple[str, str]]:
    """The agent runs elsewhere, so a file beside the experiment goes with it, unless the task has its own."""
    words = (*variant.command, *variant.args)
    for flag, word in zip(("", *words), words, strict=False):
        is_the_tasks = flag not in _TAKE_FILES and any(os.path.isfile(os.path.join(task.repo, word)) for task in tasks)
        path = os.path.join(folder, os.path.expanduser(word))
        if flag in _TAKE_FILES and re.fullmatch(r"\S+\.(md|txt|toml)", word) and not os.path.isfile(path):
            raise UsageError(f"{flag} names {path}, which does not exist")  # or its name would be the prompt
        if os.path.isabs(word) and flag not in _TAKE_FILES:
            continue
        if os.path.isfile(path) and not is_the_tasks:
            if flag == "--config":
                read_layer(path)
            try:
                yield word, Path(path).read_bytes().decode("utf-8-sig")
            except UnicodeDecodeError:
                raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8, or give a program's full path") from None


def _convert(given: Any, kind: type[T], where: str) -> T:
    keys = [key for key in kind.__struct_fields__ if key not in ("carried", "judge_archive", "checks_source")]
    require_known(given if isinstance(given, dict) else (), keys, where=where)
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        problem = explain(error, given, kind)
        problem = re.sub(r"`str` matching regex .*", "a name of 1 to 100 characters, on one line", problem)
        raise UsageError(where + problem) from None
