"""Finds the servers that are configured, in rienda's files and in those of other agents. Nothing is started."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from rienda import UsageError, from_toml

if TYPE_CHECKING:
    from rienda import Surroundings

Table = dict[str, Any]
Scope = Literal["user", "local", "project"]  # a local server is the user's own, for this project alone

OWN_FILE, OWN_PROJECT_FILE = "mcp.json", ".rienda/mcp.json"
OFF = {"enabled": False}
_STARTUP_SECONDS = 30
_EDITOR = "the editor"  # in place of a file


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """A server as it is written, with variables unexpanded. Keys that only other agents know are passed over."""

    type: Literal["", "stdio", "http", "streamable-http", "streamableHttp", "sse"] = ""
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str | int | float | bool] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    enabled: bool = True
    timeout: float | None = None
    startup_timeout: float = _STARTUP_SECONDS
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.enabled and bool(self.command) == bool(self.url):
            raise ValueError("it needs either a command or a url")


Dialect = Callable[[Table], Entry]  # reads one server as some agent writes it


class Configured(msgspec.Struct, frozen=True):
    name: str
    entry: Entry
    file: str
    scope: Scope
    literal: bool = False  # whoever handed it over has expanded its variables


class Configuration:
    """Of two servers with one name, the editor's counts, or else that of the earlier file.

    A fault costs only its own server or file.
    """

    def __init__(self, project: Surroundings, editors: Table | None = None) -> None:
        self._project = project
        self.servers: dict[str, Configured] = {}
        self.untrusted: list[Configured] = []
        self.problems: list[str] = []
        self._taken: set[str] = set()
        for name, table in (editors or {}).items():
            self._add(name, table, _own, _EDITOR, "user")
        own, claude, codex, pi, omp = project.server_files
        self._read(OWN_PROJECT_FILE, "project", _json, _own)
        self._read(own, "user", _json, _own)
        self._read(claude, "local", self._claude_local, _claude)
        self._read(".mcp.json", "project", _json, _claude)
        self._read(claude, "user", _json, _claude)
        self._read(".codex/config.toml", "project", _toml, _codex)
        self._read(codex, "user", _toml, _codex)
        self._read(".pi/mcp.json", "project", _json, _pi)
        self._read(pi, "user", _json, _pi)
        self._read(".omp/mcp.json", "project", _json, _omp)
        self._read(omp, "user", _json, _omp)

    @property
    def enabled(self) -> list[Configured]:
        return [server for server in self.servers.values() if server.entry.enabled]

    def _read(self, file: str, scope: Scope, parse: Callable[[bytes], Table], dialect: Dialect) -> None:
        """A project's file is taken as it was when trust was settled, not as it is now."""
        try:
            content = self._project.files.get(file, b"") if scope == "project" else _content(file)
            written = parse(content) if (content := content.removeprefix(BOM_UTF8).strip()) else {}
        except (OSError, ValueError, RecursionError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            self._complain(f"The MCP servers of {file} are left out: {cause}")
            return
        for name, table in written.items():
            if name not in self._taken:
                self._add(name, table, dialect, file, scope)

    def _add(self, name: str, table: Any, dialect: Dialect, file: str, scope: Scope) -> None:
        counts = scope != "project" or self._project.trusted
        if counts:
            self._taken.add(name)  # also if it is faulty, lest another server answer to its name
        try:
            server = Configured(name, dialect(msgspec.convert(table, Table)), file, scope, literal=file == _EDITOR)
        except ValueError as error:
            self._complain(f"The MCP server {name!r} of {file} is left out: {error}")
            return
        if counts:
            self.servers[name] = server
        else:
            self.untrusted.append(server)

    def _complain(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)

    def _claude_local(self, content: bytes) -> Table:
        projects = msgspec.json.decode(content, type=_File).projects
        found = projects.get(self._project.cwd) or projects.get(self._project.workspace or "")
        here = msgspec.json.decode(found or b"{}", type=_File)
        return here.mcp_servers | dict.fromkeys(here.disabled_mcp_servers + here.disabled_mcpjson_servers, OFF)


class _File(msgspec.Struct, rename="camel"):
    """Claude Code keeps megabytes of other things in its file, which this skips."""

    mcp_servers: Table = {}
    projects: dict[str, msgspec.Raw] = {}
    disabled_mcp_servers: list[str] = []
    disabled_mcpjson_servers: list[str] = []


def _content(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def _json(content: bytes) -> Table:
    return msgspec.json.decode(content, type=_File).mcp_servers


def _toml(content: bytes) -> Table:
    if b"mcp_servers" not in content:
        return {}
    return msgspec.convert(from_toml(content.decode()).get("mcp_servers", {}), Table)


def _own(table: Table) -> Entry:
    return msgspec.convert(table | OFF if table.get("disabled") else table, Entry)


def _claude(table: Table) -> Entry:
    return _in_milliseconds(_own(table))


def _in_milliseconds(entry: Entry) -> Entry:
    return msgspec.structs.replace(entry, timeout=entry.timeout / 1000) if entry.timeout else entry


def _pi(table: Table) -> Entry:
    entry = _own(table)
    if any(str(value).startswith("!") for value in (*entry.env.values(), *entry.headers.values())):
        raise ValueError("rienda runs no `!command` for a value; write ${VARIABLE} instead")
    return entry


def _omp(table: Table) -> Entry:
    return _in_milliseconds(_pi(table))


def _codex(table: Table) -> Entry:
    class Codex(msgspec.Struct):
        env: Table = {}
        env_vars: list[str] = []
        http_headers: Table = {}
        env_http_headers: dict[str, str] = {}
        bearer_token_env_var: str = ""
        tool_timeout_sec: float | None = None
        startup_timeout_sec: float = _STARTUP_SECONDS

    codex = msgspec.convert(table, Codex)
    env = {variable: f"${{{variable}:-}}" for variable in codex.env_vars} | codex.env
    headers = codex.http_headers | {name: f"${{{variable}:-}}" for name, variable in codex.env_http_headers.items()}
    if codex.bearer_token_env_var:
        headers["Authorization"] = f"Bearer ${{{codex.bearer_token_env_var}}}"
    times = {"timeout": codex.tool_timeout_sec, "startup_timeout": codex.startup_timeout_sec}
    return _own({**table, **times, "env": env, "headers": headers})


def read_own(path: str) -> Table:
    """One of rienda's own files, whole, so that it can be changed and written back."""
    try:
        content = _content(path).removeprefix(BOM_UTF8).strip() or b"{}"
        return msgspec.json.decode(content, type=Table) | {
            "mcpServers": msgspec.json.decode(content, type=_File).mcp_servers
        }
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
