"""The host's git at work in a repository of its own, which borrows the workspace's objects and nothing else of it."""

import asyncio
import contextlib
import hashlib
import io
import os
import signal
from collections.abc import Iterable, Sequence
from pathlib import Path

from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.tasks import to_the_end
from rienda.core.text import without_credentials
from rienda.environment.host_git import settings_as_variables
from rienda.forge.borrowing import borrow
from rienda.forge.remotes import Remote, Remotes, Setting

REMOTE = "far"
_SETTINGS = (
    ("core.alternateRefsCommand", "true"),  # or git would run in the repositories that it borrows from
    ("fetch.unpackLimit", "1"),  # what arrives stays in one piece, for the sandbox to pick up
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
)


class Ran(Value):
    code: int
    raw: bytes
    messages: str

    @property
    def output(self) -> str:
        return self.raw.decode(errors="replace")

    def checked(self) -> str:
        if self.code:
            raise RiendaError(self.messages.strip() or f"git ended with exit code {self.code}")
        return self.output


class Stage:
    """Commands can read `folder`, so settings, which may hold credentials, travel in the environment."""

    def __init__(self, folder: str, remotes: Remotes, objects: Sequence[str], alternates: Sequence[str]) -> None:
        """Commands can write the folders in `objects`, and not those in `alternates`."""
        self.folder, self._remotes, self._unborrowed = Path(folder), remotes, list(objects)
        self._held: list[int] = []
        for name in ("objects/info", "refs", "borrowed"):
            (self.folder / name).mkdir(parents=True)
        self.put("objects/info/alternates", [f"{folder}/borrowed", *alternates])
        self.put("HEAD", ["ref: refs/heads/none"])
        extensions = ["[extensions]", f"objectFormat = {remotes.object_format}"]
        self.put("config", ["[core]", "bare = true", "repositoryFormatVersion = 1", *extensions])

    def put(self, name: str, lines: Iterable[str]) -> None:
        (self.folder / name).write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))

    async def borrow_objects(self) -> None:
        """As they are at the first call."""
        while self._unborrowed:
            await to_the_end(lambda: borrow(self._unborrowed.pop(), f"{self.folder}/borrowed", self._held))

    def close(self) -> None:
        while self._held:
            os.close(self._held.pop())

    async def commits(self, names: Sequence[str]) -> list[tuple[str, bytes]]:
        """Each name with its content, which has been checked against it. Git itself takes a stored commit on trust."""
        (ran := await self.look("cat-file", "--batch=%(objectsize)", input=names)).checked()
        stream, found = io.BytesIO(ran.raw), []
        for name in names:
            content = stream.read(int(size) + 1)[:-1] if (size := stream.readline().strip()).isdigit() else b""
            if hashlib.new(self._remotes.object_format, b"commit %d\0%s" % (len(content), content)).hexdigest() != name:
                raise RiendaError(f"hash mismatch: the commit {name} is corrupt")
            found.append((name, content))
        return found

    async def reach(self, remote: Remote, url: str, *arguments: str, input: Iterable[str] = ()) -> Ran:
        """Runs git with the user's credentials. `REMOTE` stands for `url`."""
        own = [(f"remote.{REMOTE}.{key}", value) for key, value in (*remote.own, ("url", url))]
        return await self._run(arguments, input, (*self._remotes.settings, *own))

    async def look(self, *arguments: str, input: Iterable[str] = ()) -> Ran:
        """Runs git on the objects at hand."""
        return await self._run(arguments, input, ())

    async def _run(self, arguments: Sequence[str], input: Iterable[str], settings: Sequence[Setting]) -> Ran:
        env = {**self._remotes.env, "GIT_DIR": str(self.folder), **settings_as_variables((*settings, *_SETTINGS))}
        pipe = asyncio.subprocess.PIPE
        # In a session of its own, ssh cannot take over the terminal to ask for a passphrase.
        process = await asyncio.create_subprocess_exec(
            self._remotes.git,
            *arguments,
            cwd=self.folder,
            env=env,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
            pass_fds=self._held,
        )
        try:
            output, messages = await process.communicate("".join(f"{line}\n" for line in input).encode())
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            raise
        text = without_credentials(messages.decode(errors="replace"))
        return Ran(await process.wait(), output, text)
