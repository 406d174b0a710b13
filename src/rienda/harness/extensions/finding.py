"""Where extensions come from, and how each becomes a function."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import ModuleType

from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.environment.host import ancestors, read_regular
from rienda.harness.extensions.files import EXTENSIONS, LARGEST, PACKAGES, users_starters
from rienda.harness.folders import home_folder
from rienda.harness.options import Extension
from rienda.harness.project import Project
from rienda.harness.settings import FILE_NAME
from rienda.state.journal import new_id

GROUP = "rienda.extensions"


class Found(Value):
    """`name` is a file's path or an entry point's name. None of its code runs until `load` is called."""

    name: str
    load: Callable[[], Extension]


def find(project: Project, given: Sequence[str], only_given: bool) -> Iterator[Found]:
    """The nearest first, since the first to claim a name keeps it. A file that is found twice loads once."""
    for path in given:
        if not os.path.isfile(path):
            raise UsageError(f"the extension {path} is not a file")
    found = [Found(path, partial(_from_file, path, project)) for path in given]
    if not only_given:
        found += _of_project(project) if project.trusted else ()
        found += [Found(path, partial(_from_file, path, project)) for path in _installed(project)]
    by_file: dict[str, Found] = {}
    for one in found:
        by_file.setdefault(os.path.realpath(one.name), one)
    yield from by_file.values()
    if not only_given:
        yield from _entry_points(project)


def places(project: Project, given: Sequence[str]) -> list[str]:
    """Where a later session will take code or settings from without asking. The sandbox must not write there.

    The user's own may well lie in the workspace, if that is a repository of dotfiles.
    """
    config = project.folders.config
    own = (f"{config}/{FILE_NAME}", *users_starters(config, home_folder()), *_users_folders(project))
    linked = (f"{project.workspace}/{name}" for name in project.files)
    return [os.path.realpath(path) for path in (*given, *own, *_installed(project), *linked)]


def _users_folders(project: Project) -> tuple[str, ...]:
    return f"{project.folders.config}/extensions", f"{project.folders.data}/{PACKAGES}"


def _is_extension(name: str) -> bool:
    return name.endswith(".py") and not name.startswith((".", "_", "test_"))


def _of_project(project: Project) -> Iterator[Found]:
    for name, code in project.files.items():
        if os.path.dirname(name) == EXTENSIONS and _is_extension(os.path.basename(name)):
            yield Found(path := f"{project.workspace}/{name}", partial(_from_code, path, code))


def _installed(project: Project) -> Iterator[str]:
    for folder in (project.folders.config, *project.packages):
        with contextlib.suppress(OSError):
            names = sorted(filter(_is_extension, os.listdir(f"{folder}/extensions")))
            yield from (f"{folder}/extensions/{name}" for name in names)


def _from_file(path: str, project: Project) -> Extension:
    """The file itself is protected from the sandbox, but a link on the way to it would not be."""
    for link in filter(os.path.islink, ancestors(path)):
        if _may_be_written(os.path.realpath(os.path.dirname(link)), project):
            raise UsageError(f"{link} is a link that commands can change; name {os.path.realpath(path)} instead")
    return _from_code(path, read_regular(os.path.realpath(path), LARGEST))


def _from_code(path: str, code: bytes) -> Extension:
    """A new module each time, from these very bytes: no cached bytecode, and nothing beside it on the import path."""
    module = ModuleType(f"rienda_extension_{new_id()}")
    module.__file__, sys.modules[module.__name__] = path, module  # dataclasses and type hints look it up there
    exec(compile(code, path, "exec", dont_inherit=True), vars(module))
    return _setup_of(module)


def _setup_of(module: ModuleType) -> Extension:
    setup: Extension | None = getattr(module, "setup", None)
    if not callable(setup):
        raise UsageError("it has no function `setup(api)`")
    return setup


def _entry_points(project: Project) -> Iterator[Found]:
    """importlib.metadata costs more than the rest of loading, so only a distribution that names the group gets it."""
    for folder in dict.fromkeys(filter(os.path.isabs, sys.path)):
        for info in _distributions(folder):
            from importlib.metadata import Distribution

            for point in Distribution.at(info).entry_points.select(group=GROUP):
                yield Found(point.name, partial(_from_entry_point, info, point.module, point.load, project))


def _distributions(folder: str) -> Iterator[str]:
    try:
        infos = sorted(f"{folder}/{name}" for name in os.listdir(folder) if name.endswith(".dist-info"))
    except OSError:
        return
    yield from filter(_names_the_group, infos)


def _names_the_group(info: str) -> bool:
    try:
        with open(os.open(f"{info}/entry_points.txt", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            return GROUP.encode() in (file.read(1 << 16) or b"")
    except OSError:
        return False


def _from_entry_point(info: str, module: str, load: Callable[[], Extension], project: Project) -> Extension:
    from importlib.util import find_spec

    spec = find_spec(module.partition(".")[0])  # that of a top-level name imports nothing
    origins = filter(None, (spec.origin, *(spec.submodule_search_locations or ()))) if spec else ()
    for path in map(os.path.realpath, (info, *origins)):
        if _may_be_written(path, project):
            raise UsageError(f"commands can change {path}; install a copy of it, or load its file with -e")
    loaded = load()
    return _setup_of(loaded) if isinstance(loaded, ModuleType) else loaded


def _may_be_written(path: str, project: Project) -> bool:
    """rienda's own environment and the user's folder are protected, wherever they lie."""
    if (workspace := project.workspace) is None:
        return False
    kept = (os.path.realpath(sys.prefix), *_users_folders(project))
    if any(is_under(path, folder) and not is_under(workspace, folder) for folder in kept):
        return False
    return any(is_under(path, folder) for folder in project.settings.sandbox.open_to_writing(workspace))
