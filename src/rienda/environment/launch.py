"""Everything that a session's workers share, and how one is started on each tier."""

import contextlib
import os
import socket
import sys
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from rienda.core.boundary import Boundary, Root
from rienda.core.globs import is_under
from rienda.environment import bubblewrap, caches, landlock
from rienda.environment.gitconfig import GitConfig
from rienda.environment.host import ancestors, find_program, parent_folder
from rienda.environment.link import INTERPRETER, Worker, WorkerLost
from rienda.environment.network.hub import PROXY_PORT, Network
from rienda.environment.repository import by_checkout, worktree_markers
from rienda.environment.sandbox import Recipe
from rienda.environment.services import Gate, Service
from rienda.environment.streams import Listeners, Stream
from rienda.environment.survey import Hit
from rienda.environment.tiers import Tier
from rienda.environment.toolchains import readable_roots
from rienda.environment.variables import QUIET, command_environment


class Launcher:
    """Making one blocks: it looks at the machine, and lays out the session's private folders in `scratch`."""

    def __init__(self, scratch: str, boundary: Boundary, recipe: Recipe, gate: Gate) -> None:
        self.scratch = scratch
        self.bubblewrap = find_program("bwrap", boundary)
        self.shell = os.path.realpath(find_program("bash", boundary) or "/bin/bash")
        self._withheld, self._git_folders, self._gate = recipe.withheld, recipe.git_folders, gate
        self._temporary, self._home, self._shared = (self._make(name) for name in ("tmp", "home", "shared"))
        self.sealed_folder = self._make("programs")  # $TMPDIR of sealed programs; the workspace may lie in the other
        self._cache = recipe.cache or self._make("cache")
        self._links: dict[str, str] = {}
        self._services, self._listeners = recipe.services if boundary.enforced else (), Listeners()
        self._sockets = self._make("shared/sockets")
        self._for_git: dict[str, str] = {}
        for service in self._services:
            self._for_git |= service.prepare(f"{self._sockets}/{service.name}", self._make(f"shared/{service.name}"))
        self._overlays: list[str] = []
        self._stores: dict[str, str] = {}
        self._settings: dict[str, str] = {}  # by its path in the home folder, each file that stands in for the user's
        self.network: Network | None = None
        self._open_proxy: tuple[int, str] | None = None  # its port on the host's loopback, and its login
        self.fixed_ports: Sequence[int] | None = None  # see Sandbox.fix_ports
        self.boundary = boundary
        if not boundary.enforced:
            return
        os.makedirs(self._cache, mode=0o700, exist_ok=True)
        git = find_program("git", boundary)
        self._git_config = GitConfig(git, boundary, self._shared)
        system, self._links = readable_roots(boundary, INTERPRETER)
        hooks = self._git_config.readable
        system += [Root(real, "read") for real in hooks.values() if boundary.access(real) == "none"]
        self._links |= {path: real for path, real in hooks.items() if path != real}
        private = [Root(self.scratch, "none"), Root(self._shared, "read"), Root(self._cache, "write")]
        private.append(Root(self.sealed_folder, "write"))
        shields = (*boundary.shields, *self._git_config.shields)
        self.boundary = replace(boundary, roots=(*system, *private, *boundary.roots), shields=shields)
        self.network = Network(self.boundary, gate, recipe.secrets, self.scratch, self._shared)
        if boundary.home != "/" and boundary.access(boundary.home) == "none":
            self._overlays, self._stores = caches.stores(boundary.home, self._cache, [root.path for root in system])
            for name, text in self.network.registries.files.items():
                if self.boundary.access(path := os.path.join(boundary.home, name)) == "none":
                    self._settings[path] = self._put(os.path.basename(name), text)

    def _make(self, name: str) -> str:
        os.mkdir(path := os.path.join(self.scratch, name), 0o700)
        return path

    def _put(self, name: str, text: str) -> str:
        with open(path := os.path.join(self._shared, name), "wb") as file:
            file.write(os.fsencode(text))
        return path

    async def serve(self) -> None:
        """Opens the services' sockets."""

        async def answer(service: Service, client: Stream) -> None:
            await service.serve(*client, self._gate)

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
                landlock.furnish_home(self._home, self.boundary.home, self._stores | self._settings)
        return replace(self.boundary, roots=(*private, Root("/proc", "read"), *self.boundary.roots))

    async def start(self, tier: Tier, boundary: Boundary, hits: Sequence[Hit]) -> Worker:
        if tier == "bubblewrap" and self._overlays:
            with contextlib.suppress(WorkerLost):
                return await self._start(tier, boundary, hits)
            self._overlays = []  # they need bubblewrap 0.11, and a kernel and a file system that allow them
        return await self._start(tier, boundary, hits)

    async def _start(self, tier: Tier, boundary: Boundary, hits: Sequence[Hit]) -> Worker:
        wrapper: list[str] = []
        hidden = by_checkout(hit.real for hit in hits if hit.hidden)
        if tier == "bubblewrap":
            if self.bubblewrap is None:
                raise WorkerLost("it is not installed")
            stand_ins = (self._stores | self._settings).items()
            links = {path: to for path, to in stand_ins if self._links.keys().isdisjoint(ancestors(path))} | self._links
            # Git prunes a worktree that it cannot see, with what is staged there. A link to nothing is enough for it.
            git_folders = {*self._git_folders, *(hit.path for hit in hits if hit.is_git_folder)}
            links |= {marker: "/outside-the-sandbox" for own in git_folders for marker in worktree_markers(own)}
            copies = self._git_config.stand_ins(hidden, boundary)
            shown = replace(boundary, roots=(*boundary.roots, *copies))
            wrapper = [self.bubblewrap, *bubblewrap.arguments(shown, hits, links, self._shared, self._overlays)]
        elif tier == "seatbelt":
            wrapper = await self._seatbelt(boundary, hits)
        if boundary.enforced:
            for name, text in self._git_config.files(hidden, self._for_git).items():
                self._put(name, text)
        rules = landlock.rules(boundary, hits) if tier == "landlock" else []
        rules.append((self._sockets, "connect"))
        rules += [(path, "sealed") for path in self._open_to_the_sealed(boundary)]
        env = command_environment(boundary, self._private_variables(tier, boundary), self._withheld)
        if self.network:
            env = self.network.credentials.disguised(env)  # whatever sandbox.env says
        if self.network is None or tier not in ("bubblewrap", "landlock"):
            return await Worker.start(wrapper, tier, rules, env)
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        async with contextlib.AsyncExitStack() as unless_started:
            unless_started.enter_context(ours)
            with theirs:
                worker = await Worker.start(wrapper, tier, rules, env, theirs.fileno(), self.fixed_ports is None)
            unless_started.push_async_callback(worker.close)
            ports = () if worker.doorbell else self.fixed_ports or boundary.local_ports
            worker.hatch = await self.network.attach(ours, ports, proxied=tier == "bubblewrap")
            unless_started.pop_all()
        return worker

    def _open_to_the_sealed(self, boundary: Boundary) -> list[str]:
        """What a sealed program may change. A rule reaches all below it, so none may hold a root of the user's."""
        paths = (self.sealed_folder, self._cache, "/dev/null", "/dev/shm")
        theirs = [boundary.workspace, *(r.path for r in boundary.roots if r.access == "write" and r.path not in paths)]
        return [path for path in paths if not any(is_under(root, path) for root in theirs)]

    async def _seatbelt(self, boundary: Boundary, hits: Sequence[Hit]) -> list[str]:
        """It has no loopback of its own. On the host's, anyone can reach the proxy, so that takes a password."""
        from base64 import b64encode

        from rienda.environment.seatbelt import Profile

        assert self.network
        if self._open_proxy is None:
            listener, login = socket.create_server(("127.0.0.1", 0)), f"rienda:{os.urandom(16).hex()}"
            self._open_proxy = listener.getsockname()[1], login
            serve = partial(self.network.proxy.serve, authorization=b"Basic " + b64encode(login.encode()))
            await self._listeners.add(listener, serve)
        return Profile(boundary, hits, [self._open_proxy[0], *boundary.local_ports], [self._sockets]).command

    def _private_variables(self, tier: Tier, boundary: Boundary) -> dict[str, str]:
        if self.network is None:
            return {}
        if tier == "bubblewrap":
            folders = {"HOME": boundary.home if boundary.home != "/" else "/tmp", "TMPDIR": "/tmp"}
        else:
            folders = {"HOME": self._home, "TMPDIR": self._temporary}
            folders["JAVA_TOOL_OPTIONS"] = f'"-Djava.io.tmpdir={self._temporary}"'  # Java ignores TMPDIR
        proxy: tuple[int | None, str] = (PROXY_PORT if tier == "bubblewrap" else None, "")
        if tier == "seatbelt" and self._open_proxy:
            proxy = self._open_proxy
        return {
            **folders,
            **caches.cache_variables(self._cache),
            **self.network.variables(*proxy),
            **QUIET,
            "GIT_CONFIG_SYSTEM": os.path.join(self._shared, "gitconfig"),
        }

    def script_path(self, script: str) -> str:
        """Puts a script where commands can read it and nothing can change it."""
        return self._put(f"{os.urandom(6).hex()}.sh", script)

    async def close(self) -> None:
        await self._listeners.close()
        if self.network:
            await self.network.close()
