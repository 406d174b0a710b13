"""`rienda mcp`: add, list and remove MCP servers, and sign in to them."""

import argparse
import asyncio
import contextlib
import os
import re
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

import msgspec

from rienda.batteries.mcp import config, variables
from rienda.batteries.mcp.config import OFF, Configuration, Configured, Entry
from rienda.batteries.mcp.programs import SCRIPTS
from rienda.batteries.mcp.server import Server
from rienda.cli import options
from rienda.core.errors import RiendaError, UsageError, did_you_mean
from rienda.core.private import write_private
from rienda.core.text import inert, to_json
from rienda.environment.pipes import Piped, piped
from rienda.harness.extensions.api import Surroundings
from rienda.harness.inspection import inspect_project
from rienda.harness.project import Project


def main(arguments: list[str]) -> int:
    """What follows `--` is the server's own, whatever it looks like."""
    split = arguments.index("--") if "--" in arguments else len(arguments)
    args, rest = (parser := _parser()).parse_known_args(arguments[:split] or ["list"])
    if unknown := [word for word in rest if word.startswith("-") or args.action is not _add]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)} (a server's own go after --)")
    args.words = rest + arguments[split + 1 :]
    project = Project.find(trust=getattr(args, "trust", False))
    code: int | None = args.action(args, project)
    return code or 0


def _parser() -> argparse.ArgumentParser:
    example = "rienda mcp add git -- uvx mcp-server-git"
    parser = options.parser(
        "mcp", "Manages MCP servers. Those of Claude Code, Codex, Pi and omp are used too.", example
    )
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, function: object, help: str, example: str = "tracker") -> argparse.ArgumentParser:
        sub = options.subparser(actions, name, help, example)
        sub.set_defaults(action=function)
        if name != "list":
            sub.add_argument("name")
        return sub

    add = action(
        "add", _add, "add a server: NAME URL, or NAME -- COMMAND [ARGUMENT…]", "git -- uvx mcp-server-git"
    ).add_argument
    add("-e", "--env", action="append", default=[], metavar="NAME=VALUE", help="for a program; VALUE may hold ${VAR}")
    add("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'", help="for a URL; likewise")
    add("-t", "--transport", choices=("stdio", "http", "sse"), help="only sse needs saying")
    add("--project", action="store_true", help=f"put it in {config.OWN_PROJECT_FILE}; it will run in the sandbox")
    add = action("list", _list, "connect to each server, and show how that went", "--json").add_argument
    add("--json", action="store_true")
    add("--trust", action="store_true", help="also run this project's servers")
    action("remove", _remove, "remove a server, or switch off one that belongs to another agent", "git")
    action("login", _login, "sign in to a server in the browser")
    action("logout", _logout, "revoke and forget a server's tokens")
    add = action("allow", _allow, "let a server in the sandbox have variables of yours", "db DB_PASSWORD").add_argument
    add("variables", nargs="+", metavar="VARIABLE")
    return parser


def _add(args: argparse.Namespace, project: Project) -> None:
    words: list[str] = args.words
    if not re.fullmatch(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", args.name):
        raise UsageError(f"{args.name!r} cannot name a server: use letters, digits, - and single _")
    if not words:
        raise UsageError("give a URL, or a command after --")
    remote = re.match(r"https?://", words[0])
    if (args.env or words[1:]) if remote else args.header:
        raise UsageError("a URL takes only --header, and a command only --env and arguments")
    if args.transport and (args.transport == "stdio") == bool(remote):
        raise UsageError(f"--transport {args.transport} does not go with a {'URL' if remote else 'command'}")
    if remote:
        entry = Entry(type="sse" if args.transport == "sse" else "http", url=words[0], headers=_pairs(args.header, ":"))
    else:
        words = words if args.project else _anchored(words)
        entry = Entry(command=words[0], args=tuple(words[1:]), env={**_pairs(args.env, "=")})
    path = _own_file(project, args.project)
    content = config.read_own(path)
    if content["mcpServers"].get(args.name, OFF) != OFF:
        raise UsageError(f"{path} already has a server named {args.name!r}; remove it first")
    content["mcpServers"][args.name] = entry
    _write(path, content)
    print(f"Added {args.name} to {path}.{' It runs after: rienda trust' * args.project}")


def _anchored(words: list[str]) -> list[str]:
    """The program and the scripts that are meant here, and not whatever has their names in another project."""
    code = [word for word in words if word.endswith(SCRIPTS)] + [words[0]] * ("/" in words[0])
    return [os.path.abspath(word) if word in code and os.path.isfile(word) else word for word in words]


def _pairs(given: list[str], separator: str) -> dict[str, str]:
    pairs = [item.partition(separator) for item in given]
    if not all(name.strip() and found for name, found, _ in pairs):
        raise UsageError(f"write each as NAME{separator}VALUE")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _remove(args: argparse.Namespace, project: Project) -> None:
    """Another agent's file is never changed."""
    for in_project in (True, False) if project.workspace else (False,):
        content = config.read_own(path := _own_file(project, in_project))
        if content["mcpServers"].pop(args.name, OFF) != OFF:
            _write(path, content)
            return print(inert(f"Removed {args.name} from {path}."))
    server = _find(args.name, project)
    content["mcpServers"][args.name] = OFF
    _write(path, content)
    return print(inert(f"Switched {args.name} off in {path}. It stays in {server.file}."))


def _own_file(project: Project, in_project: bool) -> str:
    if not in_project:
        return os.path.join(project.folders.config, config.OWN_FILE)
    if project.workspace is None:
        raise UsageError(f"{project.cwd} is too wide to be a project")
    if os.path.realpath(path := os.path.join(project.workspace, config.OWN_PROJECT_FILE)) != path:
        raise UsageError(f"{path} leads elsewhere through a link")
    return path


def _write(path: str, content: config.Table) -> None:
    try:
        write_private(os.path.realpath(path), msgspec.json.format(to_json(content)) + b"\n")
    except OSError as error:
        raise RiendaError(f"{path} cannot be written: {error.strerror}") from None


def _list(args: argparse.Namespace, project: Project) -> int:
    surroundings = Surroundings.of(project)
    configuration = Configuration(surroundings)

    @contextlib.asynccontextmanager
    async def in_sandbox(argv: Sequence[str], *, cwd: str, env: Mapping[str, str]) -> AsyncIterator[Piped]:
        async with inspect_project(project) as (_, place), piped(place.sandbox, argv, cwd, env) as pipes:
            yield pipes

    def row(server: Configured, state: str, status: str, tools: Sequence[str] = ()) -> dict[str, Any]:
        where = {"name": server.name, "file": server.file, "scope": server.scope}
        return {**where, "target": variables.target(server.entry), "state": state, "status": status, "tools": tools}

    async def probe(configured: Configured) -> dict[str, Any]:
        if not configured.entry.enabled:
            return row(configured, "off", "switched off")
        notes: list[str] = []
        server = Server(configured, surroundings, in_sandbox, notes.append)
        try:
            if not await server.probe():
                return row(configured, "failed", server.status)
            configuration.problems += notes
            return row(configured, "connected", server.status, [tool.name for tool in server.tools])
        finally:
            await server.close()

    async def probe_all() -> list[dict[str, Any]]:
        return await asyncio.gather(*map(probe, configuration.servers.values()))

    rows = asyncio.run(probe_all())
    rows += [row(server, "untrusted", "not run until: rienda trust") for server in configuration.untrusted]
    for problem in configuration.problems:
        print(inert(problem), file=sys.stderr)
    if args.json:
        print(to_json(rows).decode())
    else:
        lines = ["{name}: {status}\n  {target}  ({file})".format(**shown) for shown in rows]
        print(inert("\n".join(lines)) or "No MCP server is configured. To add one: rienda mcp add")
    return int(any(shown["state"] == "failed" for shown in rows))


def _allow(args: argparse.Namespace, project: Project) -> None:
    server = _find(args.name, project)
    variables.allow(server, Surroundings.of(project), args.variables)
    print(inert(f"{variables.target(server.entry)} may have {', '.join(args.variables)}, until its entry changes."))


def _login(args: argparse.Namespace, project: Project) -> None:
    _change_tokens(args.name, project, sign_in=True)
    print(f"Signed in to {args.name}.")


def _logout(args: argparse.Namespace, project: Project) -> None:
    _change_tokens(args.name, project, sign_in=False)
    print(f"Signed out of {args.name}.")


def _change_tokens(name: str, project: Project, *, sign_in: bool) -> None:
    from mcp.client.oauth import OAuthError, authorize_in_browser

    from rienda.batteries.mcp.connection import explain
    from rienda.batteries.mcp.transports import authorization

    server = _find(name, project)
    if not server.entry.url:
        raise UsageError(f"{name} is a program; only a server with a URL has a sign-in")
    entry = variables.expanded(server, Surroundings.of(project))
    try:
        auth = authorization(entry.url, project.folders.data, authorize_in_browser)
        asyncio.run(auth.authorize() if sign_in else auth.delete_tokens())
    except (OAuthError, ValueError) as error:
        raise RiendaError(f"{name}: {explain(error, server, entry)}") from None


def _find(name: str, project: Project) -> Configured:
    configuration = Configuration(Surroundings.of(project))
    servers = {server.name: server for server in configuration.enabled}
    if name in servers:
        return servers[name]
    if any(server.name == name for server in configuration.untrusted):
        raise UsageError(f"{name} belongs to this project, which is not trusted. To review it: rienda trust")
    choices = f"; {did_you_mean(name, servers)}" if servers else ""
    raise UsageError(" ".join([f"there is no MCP server named {name!r}{choices}", *configuration.problems]))
