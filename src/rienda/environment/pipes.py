"""A long-lived program in the sandbox, spoken to through named pipes in the session's temporary folder."""

import asyncio
import contextlib
import os
import shlex
import stat
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import BinaryIO

from rienda.core.boundary import Root
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.tasks import seen_through
from rienda.environment.sandbox import Sandbox

_LONGEST_LINE = 64 << 20
_GRACE_SECONDS = 1.0  # to end by itself, once its input is closed


class Piped(Value):
    """A program's streams. Of a flood on `stderr`, only the start and the end come."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader


@contextlib.asynccontextmanager
async def piped(
    sandbox: Sandbox,
    argv: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    *,
    judged: bool = False,
    read_only: bool = False,
) -> AsyncIterator[Piped]:
    """Runs `argv` as a background job would run, with `env` added. Leaving the block ends it, with its children,
    and a cancellation waits for that.

    A sandbox that cannot hold it to the boundary refuses it, unless the gate has `judged` it. One that is
    `read_only` is sealed, where the sandbox can do that.
    """
    await sandbox.ready()
    if sandbox.boundary.elsewhere:
        raise RiendaError("the workspace is on another machine, where no program can be given pipes")
    if not judged and (gap := sandbox.gap()):
        raise RiendaError(f"{gap.reason}. To fix it: {gap.remedy}")
    temporary = next(root for root in sandbox.boundary.roots if root.source)
    if sealed := sandbox.sealed_folder if read_only else None:
        temporary, env = Root(sealed, "write", sealed), {"TMPDIR": sealed, **env}
    names = [f".{os.urandom(8).hex()}.{end}" for end in ("in", "out")]
    their_input, their_output = (shlex.quote(f"{temporary.path}/{name}") for name in names)
    exports = "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in env.items())
    script = f"echo\n{exports}exec -- {shlex.join(argv)} <{their_input} >{their_output}"
    loop, stdout = asyncio.get_running_loop(), asyncio.StreamReader(_LONGEST_LINE)
    stderr = _Errors(None if sealed else sandbox)

    # We hold the program's ends too, until it is over: else our own would break before it has opened them.
    with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
        their_reading, writing = _fifo(f"{temporary.source}/{names[0]}", ours)
        reading, their_writing = _fifo(f"{temporary.source}/{names[1]}", ours)
        theirs.enter_context(their_reading)
        theirs.enter_context(their_writing)
        incoming, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stdout), reading)
        ours.callback(incoming.close)
        outgoing, flow = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, writing)
        stdin = asyncio.StreamWriter(outgoing, flow, None, loop)

        async def run() -> None:
            """Its children go with it, or they would hold its pipes open, and its end would look like silence."""
            with theirs, contextlib.closing(stderr):
                if sealed:
                    await sandbox.run_sealed(script, cwd, stderr)
                elif survivors := (await sandbox.run(script, cwd, stderr, sandbox.boundary)).survivors:
                    ending.append(asyncio.create_task(sandbox.end_group(survivors)))

        async def end() -> None:
            with contextlib.suppress(TimeoutError, RiendaError):
                await asyncio.wait_for(running, _GRACE_SECONDS)
            await asyncio.gather(*ending)

        ending: list[asyncio.Task[None]] = []
        running = asyncio.create_task(run())
        try:
            yield Piped(stdin, stdout, stderr.reader)
        finally:
            stdin.close()
            await seen_through(end())


def _fifo(path: str, cleanup: contextlib.ExitStack) -> tuple[BinaryIO, BinaryIO]:
    """Makes a named pipe, and opens it for reading and for writing. Commands could put something else in its place."""

    def pipe_only(path: str, flags: int) -> int:
        fd = os.open(path, flags & ~(os.O_CREAT | os.O_TRUNC) | os.O_NONBLOCK | os.O_NOFOLLOW)
        if not stat.S_ISFIFO(os.fstat(fd).st_mode):
            os.close(fd)
            raise RiendaError("a command replaced the program's pipe")
        return fd

    def remove() -> None:
        with contextlib.suppress(OSError):
            os.unlink(path)

    os.mkfifo(path, 0o600)
    cleanup.callback(remove)
    return open(path, "rb", 0, opener=pipe_only), open(path, "wb", 0, opener=pipe_only)


class _Errors:
    """The command's sink. It gets an empty line as the command begins, and then the program's standard error.

    From that line on, `watcher` must guard protected paths between commands too. Before it, it has not seen them.
    """

    keep, tail = 1 << 16, 1 << 12

    def __init__(self, watcher: Sandbox | None) -> None:
        self._watcher = watcher
        self.reader = asyncio.StreamReader()

    def feed(self, data: bytes) -> None:
        if self._watcher:
            self._watcher.activity.has_jobs, self._watcher = True, None
        self.reader.feed_data(data)

    def skip(self, count: int) -> None:
        pass

    def close(self) -> None:
        self.reader.feed_eof()
