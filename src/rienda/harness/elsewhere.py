"""With `sandbox.command`, the tools and checks run on another machine, and the paths that they name are its paths."""

import os
import shlex
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from rienda.core.boundary import Access, Boundary, Root
from rienda.core.errors import UsageError
from rienda.core.globs import is_under
from rienda.engine.output import Bounds
from rienda.engine.setup import Setup
from rienda.environment.host import find_program, leads_through, trusted_search_path, writable_folders
from rienda.environment.remote.link import RemoteWorker, Route
from rienda.environment.remote.sandbox import RemoteSandbox
from rienda.environment.variables import UNATTENDED, chosen_variables
from rienda.harness.boundaries import build_policy, build_shields
from rienda.harness.keys import provider_keys
from rienda.harness.project import Project
from rienda.harness.settings import Settings
from rienda.instructions.context_files import MovedContextFiles
from rienda.policy.rules import Policy
from rienda.tools.remote_place import RemotePlace


async def relocate(setup: Setup, settings: Settings, project: Project | None) -> Setup:
    """The same agent, at work on the other side. It connects now, because rules need that side's folders."""
    if (host := setup.boundary) is None:
        return setup
    store, header = setup.session.store, setup.session.journal.header
    artifacts = [store.artifacts(name) for name in (*header.forked_from, header.id)]
    policy, place = await reach(settings, host, setup.place.cwd, artifacts)
    there, context_files = place.sandbox.boundary, None
    if project and setup.context_files:
        notify, redact = setup.session.notify, Bounds(setup).redact
        context_files = partial(MovedContextFiles, host, project.folders, notify, redact, there.workspace)
    return replace(
        setup,
        place=place,
        boundary=there,
        repository=None,
        permissions=setup.permissions.moved(policy, there.workspace, there.home),
        context_files=context_files,
    )


async def reach(settings: Settings, host: Boundary, cwd: str, artifacts: Sequence[str]) -> tuple[Policy, RemotePlace]:
    """Raises Disconnected. The caller closes the place's sandbox."""
    worker = await RemoteWorker.connect(route := _route(settings, host))
    try:
        machine, sandbox = worker.machine, settings.sandbox
        workspace, home = machine.workspace, machine.home

        async def resolved(*paths: str) -> list[str]:
            named = (os.path.join(workspace, home + p[1:] if p.partition("/")[0] == "~" else p) for p in paths)
            return [real for real, _ in await worker.resolve([(path, True) for path in named])]

        policy = build_policy(settings, workspace, home)
        readable, writable = await resolved(*sandbox.readable), await resolved("/tmp", *sandbox.writable)
        (cwd,) = await resolved(os.path.relpath(cwd, host.workspace))
    except BaseException:
        await worker.close()
        raise
    writing: Access = "read" if policy.mode == "read-only" else "write"
    roots = [Root("/", "read"), Root(home, "none" if home != "/" else "read")]
    roots += [Root(path, "read") for path in (*artifacts, *readable) if not is_under(path, workspace)]
    roots += [Root(path, writing) for path in (*writable, workspace)]
    shields = build_shields(settings, policy, workspace, home, readable)
    boundary = Boundary(workspace, home, tuple(roots), tuple(shields), enforced=False, elsewhere=route.name)
    return policy, RemotePlace(cwd, RemoteSandbox(boundary, route, worker, artifacts))


def _route(settings: Settings, host: Boundary) -> Route:
    (program, *arguments), keys = settings.sandbox.command, provider_keys(settings)
    path = os.path.expanduser(program) if "/" in program else find_program(program, host)
    if path is None or not os.path.isabs(path) or leads_through(path, writable_folders(host)):
        advice = "write each word as a string of its own" if " " in program else "the model could change one in it"
        raise UsageError(f"sandbox.command: {program!r} is not a program outside the workspace ({advice})")
    withheld = {*keys, *settings.sandbox.secrets}
    env = {name: value for name, value in os.environ.items() if name not in withheld}
    # ssh and docker start helpers of their own, which must not come from an activated .venv either.
    env["PATH"] = trusted_search_path(env.get("PATH", os.defpath), writable_folders(host))
    name, workspace = shlex.join(settings.sandbox.command), settings.sandbox.workspace or host.workspace
    return Route(name, [path, *arguments], env, workspace, UNATTENDED | chosen_variables(host, withheld))
