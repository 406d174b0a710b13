"""Everything that a session's workers share, and how one is started on each tier."""

import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Collection, Sequence
from functools import partial

from msgspec.structs import replace

from rienda.core.boundary import Boundary, Root
from rienda.core.globs import display
from rienda.environment import bubblewrap, landlock
from rienda.environment.gitconfig import GitConfig
from rienda.environment.host import find_program, parent_folder
from rienda.environment.link import INTERPRETER, Worker, WorkerLost
from rienda.environment.services import Gate, Service
from rienda.environment.streams import Listeners, Stream
from rienda.environment.survey import Hit
from rienda.environment.tiers import Tier
from rienda.environment.toolchains import readable_roots
from rienda.environment.variables import command_environment


class Launcher:
    """Making one blocks: it looks at the machine, and lays out the session's private folders."""

    def __init__(
        self, boundary: Boundary, cache: str | None, withheld: Collection[str], services: Sequence[Service]
    ) -> None:
        self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="rienda-"))
        self.bubblewrap = find_program("bwrap", boundary)
        self.shell = os.path.realpath(find_program("bash", boundary) or "/bin/bash")
        self._withheld = withheld
        self._temporary, self._home, self._shared = (self._make(name) for name in ("tmp", "home", "shared"))
        self._cache = cache or self._make("cache")
        self._links: dict[str, str] = {}
        self._services, self._listeners = services if boundary.enforced else (), Listeners()
        self._sockets = self._make("shared/sockets")
        self._provisions = [
            s.prepare(f"{self._sockets}/{s.name}", self._make(f"shared/{s.name}")) for s in self._services
        ]
        self.boundary = boundary
        if not boundary.enforced:
            return
        os.makedirs(self._cache, mode=0o700, exist_ok=True)
        git = find_program("git", boundary)
        self._git_config = GitConfig(git, boundary.workspace, boundary.home, self._shared)
        system, self._links = readable_roots(boundary, INTERPRETER)
        private = [Root(self.scratch, "none"), Root(self._shared, "read"), Root(self._cache, "write")]
        self.boundary = replace(boundary, roots=(*system, *private, *boundary.roots))

    def _make(self, name: str) -> str:
        os.mkdir(path := os.path.join(self.scratch, name), 0o700)
        return path

    def _put(self, name: str, text: str) -> None:
        with open(os.path.join(self._shared, name), "wb") as file:
            file.write(os.fsencode(text))

    async def serve(self, gate: Gate) -> None:
        """Opens the services' sockets."""

        async def answer(service: Service, client: Stream) -> None:
            await service.serve(*client, gate)

        for service in self._services:
            with parent_folder(path := f"{self._sockets}/{service.name}") as folder:
                # A socket's path may have only about a hundred bytes.
                short = f"/proc/self/fd/{folder}/{service.name}" if sys.platform == "linux" else path
                (listener := socket.socket(socket.AF_UNIX)).bind(short)
            await self._listeners.add(listener, partial(answer, service))

    def boundary_on(self, tier: Tier) -> Boundary:
        """The session's boundary, with the private folders as this tier provides them."""
        if tier == "bubblewrap":
            private = bubblewrap.private_roots(self._temporary)
        else:
            private = [Root(path, "write", path) for path in (self._temporary, self._home)]
            if self.boundary.enforced and not os.listdir(self._home):
                landlock.furnish_home(self._home, self.boundary.home)
        return replace(self.boundary, roots=(*private, Root("/proc", "read"), *self.boundary.roots))

    async def start(self, tier: Tier, boundary: Boundary, hits: Sequence[Hit]) -> Worker:
        wrapper: list[str] = []
        if tier == "bubblewrap":
            if self.bubblewrap is None:
                raise WorkerLost("it is not installed")
            wrapper = [self.bubblewrap, *bubblewrap.arguments(boundary, hits, self._links, self._shared)]
        if boundary.enforced:
            hidden = [display(hit.real, boundary.workspace) for hit in hits if hit.hidden]
            added = [line for provision in self._provisions for line in provision.git_config]
            for name, text in self._git_config.files(hidden, added).items():
                self._put(name, text)
        rules = landlock.rules(boundary, hits) if tier == "landlock" else []
        rules.append((self._sockets, "connect"))
        env = command_environment(boundary, self._private_variables(tier, boundary), self._withheld)
        return await Worker.start(wrapper, tier, rules, env)

    def _private_variables(self, tier: Tier, boundary: Boundary) -> dict[str, str]:
        if not boundary.enforced:
            return {}
        if tier == "bubblewrap":
            folders = {"HOME": boundary.home if boundary.home != "/" else "/tmp", "TMPDIR": "/tmp"}
        else:
            folders = {"HOME": self._home, "TMPDIR": self._temporary}
            folders["JAVA_TOOL_OPTIONS"] = f'"-Djava.io.tmpdir={self._temporary}"'  # Java ignores TMPDIR
        return {
            **folders,
            **{name: value for provision in self._provisions for name, value in provision.env.items()},
            "XDG_CACHE_HOME": self._cache,
            "npm_config_cache": os.path.join(self._cache, "npm"),
            "UV_LINK_MODE": "copy",  # it would warn that hard links cannot cross mounts
            "npm_config_update_notifier": "false",
            "GIT_CONFIG_SYSTEM": os.path.join(self._shared, "gitconfig"),
        }

    def script_path(self, script: str) -> str:
        """Puts a script where commands can read it and nothing can change it."""
        self._put(name := f"{os.urandom(6).hex()}.sh", script)
        return os.path.join(self._shared, name)

    async def close(self) -> None:
        await self._listeners.close()
        for service in self._services:
            await service.close()
        for folder, children, _ in os.walk(self.scratch):  # tools such as go leave read-only folders
            for child in (os.path.join(folder, name) for name in children):
                if not os.path.islink(child) and not os.access(child, os.R_OK | os.W_OK | os.X_OK):
                    os.chmod(child, 0o700)
        shutil.rmtree(self.scratch, ignore_errors=True)
