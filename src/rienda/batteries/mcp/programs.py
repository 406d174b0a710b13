"""Starts a server that is a program: in the sandbox if commands can change its code, and else on the host."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import signal
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from fnmatch import fnmatchcase
from itertools import dropwhile, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from rienda import Piped, RiendaError
from rienda.batteries.mcp.config import Entry, Scope

if TYPE_CHECKING:
    from rienda import Surroundings

LONGEST_MESSAGE = 64 << 20
_GRACE_SECONDS = 0.5
SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".php", ".go", ".jar")
_UV_PACKAGES = ("--from", "--with", "--with-editable")
_INHERITED = """
    HOME USER LOGNAME SHELL TERM LANG LC_* TZ TMPDIR DISPLAY WAYLAND_DISPLAY XDG_* DOCKER_HOST JAVA_HOME
    *_PROXY *_proxy SSL_CERT_* NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE UV_* PIP_* npm_config_* NPM_CONFIG_*
""".split()


class Spawn(Protocol):
    def __call__(
        self, argv: Sequence[str], *, cwd: str, env: Mapping[str, str]
    ) -> AbstractAsyncContextManager[Piped]: ...


def is_sandboxed(entry: Entry, scope: Scope, project: Surroundings) -> bool:
    """Whether it is a project's, or may run what commands can write.

    Which files exist has no say, or a command could make one, and so draw a server and its keys into the sandbox.
    """
    if not entry.command or scope == "project":
        return bool(entry.command)
    return names_workspace_code(entry, scope, project) or starts_in_workspace(entry, scope, project)


def names_workspace_code(entry: Entry, scope: Scope, project: Surroundings) -> bool:
    folder = _folder(entry, scope, project)
    code = [word for word in entry.args if word.endswith(SCRIPTS) and not re.match(r"[-@]|\w+:", word)]
    code += [entry.command] * ("/" in entry.command)
    return any(_may_be_written(_located(word, entry, folder), project) for word in code)


def _located(word: str, entry: Entry, folder: str) -> str:
    """The path that a word of the entry stands for. uv looks for a script in its `--directory`."""
    moves = [place for option, place in _places_of_uv(entry) if option == "--directory" and word.endswith(SCRIPTS)]
    return str(Path(folder, *moves, word))


def starts_in_workspace(entry: Entry, scope: Scope, project: Surroundings) -> bool:
    """Any program may be a launcher, and `npx`, `uv run` or `python -m` runs what it finds in its folder."""
    folder = _folder(entry, scope, project)
    places = [folder] * bool(entry.cwd) + [os.path.join(folder, place) for _, place in _places_of_uv(entry)]
    return any(_may_be_written(place, project) for place in places)


def _places_of_uv(entry: Entry) -> Iterator[tuple[str, str]]:
    """Each option of uv's own that names a folder, with it. Those that follow the server's name are the server's."""
    line = [*dropwhile(lambda word: os.path.basename(word) not in ("uv", "uvx"), (entry.command, *entry.args))][1:]
    words = [part for word in line for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for before, word in pairwise(["", *words]):
        if before in ("--directory", "--project") or (before in _UV_PACKAGES and word.startswith((".", "/"))):
            yield before, word
        elif word.endswith(SCRIPTS) or not (before.startswith("-") or word.startswith("-") or word in ("run", "tool")):
            return


def start(entry: Entry, scope: Scope, project: Surroundings, in_sandbox: Spawn) -> AbstractAsyncContextManager[Piped]:
    """`entry` is expanded.

    A launcher runs what it finds in its folder or on PATH, so on the host a server gets the workspace as neither.
    """
    workspace = project.workspace or project.cwd
    argv, cwd = [entry.command, *entry.args], _folder(entry, scope, project)
    env = {"CLAUDE_PROJECT_DIR": workspace} | {name: str(value) for name, value in entry.env.items()}
    if is_sandboxed(entry, scope, project):
        return in_sandbox(argv, cwd=cwd, env=env)
    if not entry.cwd:
        argv = [_located(word, entry, cwd) if word.partition("/")[0] in (".", "..") else word for word in argv]
        os.makedirs(cwd := f"{project.data}/mcp/folder", 0o700, exist_ok=True)
    path = env.get("PATH", os.environ.get("PATH", os.defpath)).split(os.pathsep)
    path = [folder for folder in path if os.path.isabs(folder) and not _may_be_written(folder, project)]
    inherited = {name: value for name, value in os.environ.items() if any(fnmatchcase(name, p) for p in _INHERITED)}
    return _on_host(argv, cwd, inherited | env | {"PATH": os.pathsep.join(path) or os.defpath})


def _folder(entry: Entry, scope: Scope, project: Surroundings) -> str:
    """Where its relative paths count from."""
    base = project.cwd if scope == "user" and not entry.cwd else project.workspace or project.cwd
    return os.path.normpath(os.path.join(base, entry.cwd))


def _may_be_written(path: str, project: Surroundings) -> bool:
    if (workspace := project.workspace) is None:
        return False
    writable = project.settings.sandbox.open_to_writing(workspace)
    steps = (path, *map(str, Path(os.path.normpath(path)).parents))
    return any(Path(os.path.realpath(step)).is_relative_to(folder) for step in steps for folder in writable)


@contextlib.asynccontextmanager
async def _on_host(argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> AsyncIterator[Piped]:
    """It gets a process group of its own, so that what a launcher such as `npx` has started ends with it."""
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, limit=LONGEST_MESSAGE, start_new_session=True
        )
    except OSError as error:
        raise RiendaError(f"{error.filename}: {error.strerror}") from None
    assert process.stdin
    assert process.stdout
    assert process.stderr
    try:
        yield Piped(process.stdin, process.stdout, process.stderr)
    finally:
        process.stdin.close()
        try:
            await _signal_and_wait(process.pid, 0)
            await _signal_and_wait(process.pid, signal.SIGTERM)
        finally:
            await _signal_and_wait(process.pid, signal.SIGKILL)


async def _signal_and_wait(group: int, number: int) -> None:
    """Gives the whole group a moment to end, since its leader may have left long ago."""
    with contextlib.suppress(ProcessLookupError, PermissionError, TimeoutError):
        os.killpg(group, number)
        async with asyncio.timeout(_GRACE_SECONDS):
            while True:
                await asyncio.sleep(0.005)
                os.killpg(group, 0)
