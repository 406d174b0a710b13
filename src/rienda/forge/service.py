"""Makes git in the sandbox turn to the host for the repository's remotes, and answers it there."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import shlex
from typing import TYPE_CHECKING

import msgspec

from rienda.core.boundary import Boundary
from rienda.core.errors import RiendaError
from rienda.environment.repository import Repository
from rienda.environment.services import Gate

if TYPE_CHECKING:  # none of these is needed before the first request
    from rienda.forge.remotes import Remotes
    from rienda.forge.requests import Fetch, List, Push, Reply

_HELPER = os.path.join(os.path.dirname(os.path.realpath(__file__)), "helper.py")
_LARGEST_REQUEST = 1 << 26


class GitService:
    name = "git"

    def __init__(self, repository: Repository, boundary: Boundary) -> None:
        self._repository, self._boundary = repository, boundary
        self._remotes: Remotes | None = None
        self._folder = ""
        self._objects: list[str] = []
        self._alternates: list[str] = []

    def prepare(self, socket: str, folder: str) -> dict[str, str]:
        from rienda.environment.gitconfig import config_text, literally
        from rienda.environment.host import leads_through, read_regular, writable_folders
        from rienda.environment.link import INTERPRETER
        from rienda.forge.remotes import read_remotes

        if (remotes := read_remotes(self._repository, self._boundary)) is None:
            return {}
        self._remotes, self._folder = remotes, folder
        self._objects = [objects := os.path.realpath(f"{self._repository.common_dir}/objects")]
        with contextlib.suppress(OSError):
            listed = os.fsdecode(read_regular(f"{objects}/info/alternates", 1 << 16))
            for line in re.findall(r"(?m)^[^#\n].*", listed):
                path = os.path.normpath(os.path.join(objects, line))
                changeable = leads_through(path, writable_folders(self._boundary))
                (self._objects if changeable else self._alternates).append(path)
        # Git runs `git remote-VCS` for a remote that has a `vcs`, and an alias can be that command.
        helper = shlex.join([INTERPRETER, "-I", "-S", "-X", "utf8", _HELPER, socket, remotes.object_format])
        own = config_text({f"remote.{name}.vcs": "rienda" for name in remotes.by_name})
        with open(f"{folder}/remotes", "wb") as file:
            file.write(os.fsencode(own))
        # Other repositories in the sandbox have an `origin` too. Only this one's worktrees share it.
        common = literally(self._repository.common_dir)
        included = {f"includeIf.gitdir:{common}{inner}.path": f"{folder}/remotes" for inner in ("", "/worktrees/*")}
        return {**included, "alias.remote-rienda": f"!{helper}"}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, gate: Gate) -> None:
        from tempfile import TemporaryDirectory

        from rienda.forge.conversation import Conversation
        from rienda.forge.requests import Reply
        from rienda.forge.stage import Stage

        try:
            if (request := await _receive(reader)) is None:
                return
            if self._remotes is None or (remote := self._remotes.by_name.get(request.remote)) is None:
                raise RiendaError(f"the repository had no remote {request.remote!r} when the session began")
            if remote.refusal:
                raise RiendaError(f"the host does not reach {remote.name} for the sandbox: {remote.refusal}")
            with (
                TemporaryDirectory(dir=self._folder) as folder,
                contextlib.closing(Stage(folder, self._remotes, self._objects, self._alternates)) as stage,
            ):
                conversation = Conversation(remote, stage, gate)
                while request:
                    request = await _reply_and_receive(
                        asyncio.create_task(conversation.answer(request)), reader, writer
                    )
        except (RiendaError, OSError) as error:
            _send(writer, Reply(messages=f"{error}\n", failed=True))
            with contextlib.suppress(OSError):
                await writer.drain()


async def _reply_and_receive(
    answer: asyncio.Task[Reply], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> List | Fetch | Push | None:
    """The helper is silent while it waits. If it is heard from, it has gone, and nothing more is done in its name."""
    following = asyncio.create_task(_receive(reader))
    try:
        await asyncio.wait([answer, following], return_when=asyncio.FIRST_COMPLETED)
        if following.done():
            return None
        _send(writer, answer.result())
        return await following
    finally:
        answer.cancel()
        following.cancel()
        await asyncio.gather(answer, following, return_exceptions=True)


async def _receive(reader: asyncio.StreamReader) -> List | Fetch | Push | None:
    from rienda.forge.requests import decode_request

    try:
        if (size := int.from_bytes(await reader.readexactly(4))) > _LARGEST_REQUEST:
            raise RiendaError(f"the request is larger than {_LARGEST_REQUEST >> 20} MB")
        request: List | Fetch | Push = decode_request(await reader.readexactly(size))
    except asyncio.IncompleteReadError:
        return None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RiendaError(f"the request cannot be read: {error}") from None
    return request


def _send(writer: asyncio.StreamWriter, reply: Reply) -> None:
    writer.write(msgspec.json.encode(reply) + b"\n")
