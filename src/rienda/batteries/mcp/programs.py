"""Starts a server that is a program: the user's own on the host, and a project's in the sandbox."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from rienda import Piped, RiendaError
from rienda.batteries.mcp.config import Entry, Scope

if TYPE_CHECKING:
    from rienda import Surroundings

LONGEST_MESSAGE = 64 << 20
_GRACE_SECONDS = 0.5
_INHERITED = """
    HOME USER LOGNAME SHELL TERM LANG LC_* TZ TMPDIR DISPLAY WAYLAND_DISPLAY XDG_* DOCKER_HOST JAVA_HOME
    *_PROXY *_proxy SSL_CERT_* NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE UV_* PIP_* npm_config_* NPM_CONFIG_*
""".split()


class Spawn(Protocol):
    def __call__(
        self, argv: Sequence[str], *, cwd: str, env: Mapping[str, str]
    ) -> AbstractAsyncContextManager[Piped]: ...


def start(entry: Entry, scope: Scope, project: Surroundings, in_sandbox: Spawn) -> AbstractAsyncContextManager[Piped]:
    """`entry` is expanded.

    `npx`, `uvx` and `python -m` run what they find in their folder or on PATH, and a clone or a command may have put
    it there. So a server that was not set up for this project gets the workspace as neither, unless it asks by `cwd`.
    """
    workspace = project.workspace or project.cwd
    argv, cwd = [entry.command, *entry.args], os.path.normpath(os.path.join(workspace, entry.cwd))
    env = {"CLAUDE_PROJECT_DIR": workspace} | {name: str(value) for name, value in entry.env.items()}
    if scope == "project":
        return in_sandbox(argv, cwd=cwd, env=env)
    path = os.environ.get("PATH", os.defpath).split(os.pathsep)
    if scope == "user" and not entry.cwd:
        os.makedirs(cwd := f"{project.data}/mcp/folder", 0o700, exist_ok=True)
        argv = [str(Path(project.cwd, word)) if word.partition("/")[0] in (".", "..") else word for word in argv]
        path = [folder for folder in path if os.path.isabs(folder) and not _inside(folder, project.workspace)]
    inherited = {name: value for name, value in os.environ.items() if any(fnmatchcase(name, p) for p in _INHERITED)}
    return _on_host(argv, cwd, inherited | {"PATH": os.pathsep.join(path)} | env)


def _inside(folder: str, workspace: str | None) -> bool:
    steps = (Path(folder), *Path(folder).parents)
    return workspace is not None and any(step.resolve().is_relative_to(workspace) for step in steps)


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
