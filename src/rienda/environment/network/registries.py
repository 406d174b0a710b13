"""How the user's own pip, uv, npm and cargo are set up: where they download from, whom they trust, and their proxy.

Only the settings named here reach the sandbox. No project's configuration is read, since a command could write that.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import os
import re
import shutil
import subprocess
from typing import Any

from rienda.core.boundary import Boundary
from rienda.core.effects import Connect
from rienda.core.errors import UsageError
from rienda.core.nesting import from_toml
from rienda.environment.host import find_program, leads_through, read_regular, writable_folders
from rienda.environment.network.certificates import BUNDLE_VARIABLES
from rienda.environment.network.credentials import Credentials, origin

_VARIABLES = """
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL
    UV_INDEX_STRATEGY UV_INSECURE_HOST UV_NATIVE_TLS NPM_CONFIG_REGISTRY npm_config_registry GOPROXY GOPRIVATE
""".split()
_PIP_KEYS = ("index-url", "extra-index-url", "trusted-host")
_UV_KEYS = ("index", "index-url", "extra-index-url", "index-strategy", "allow-insecure-host", "native-tls")
_CARGO_KEYS = {"source": ("registry", "replace-with"), "registries": ("index",)}
_NPM_KEY = re.compile(r"(@[\w.-]+:)?registry|always-auth|strict-ssl")
_URL = re.compile(r"https?://[^\s\"',|]+")
# People leave quotes and slashes in a password as they are. What only looks like one is a port, and a path with an @.
_USER_INFO = re.compile(r"(?<=://)(?:[^[/:\s,|]*:(?!\d+/)((?:(?!://)[^\s@])*(?:@[^/\s]*)?)|([^/\s]*))@")
# Each prints its default, without using the network. pip's index keeps its files on a second host.
_PIP_DEFAULT = (
    "from pip._internal.models.index import PyPI as i; print(i.simple_url, f'https://{i.file_storage_domain}')"
)
_REPORTERS = {"python3": ("-I", "-c", _PIP_DEFAULT), "npm": ("config", "get", "registry", "--no-update-notifier")}


class Registries:
    """Making one reads a few files. A secret in them is dropped, unless a placeholder stands for it."""

    def __init__(self, boundary: Boundary, credentials: Credentials) -> None:
        self._boundary, self._credentials = boundary, credentials
        self._config = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        self._reporting: asyncio.Future[list[str]] | None = None
        self._authorities = [os.environ.get(name) for name in BUNDLE_VARIABLES]
        self._proxies: list[str | None] = []
        files = {
            ".config/pip/pip.conf": self._pip(),
            ".config/uv/uv.toml": self._uv(),
            ".npmrc": self._npm(),
            ".cargo/config.toml": self._cargo(),
            ".netrc": self._netrc() if credentials.placeholders else "",
        }
        self.files = {name: self._without_secrets(text) for name, text in files.items() if text}  # for commands' home
        # uv takes an index's user from a variable that is named like its password's.
        users = [re.sub("^(UV_INDEX_.+)_PASSWORD$", r"\1_USERNAME", name) for name in credentials.variables]
        passed = [name for name in (*_VARIABLES, *users) if name in os.environ]
        cargos = ((name, value) for name, value in os.environ.items() if name.startswith("CARGO_REGISTR"))
        passed += [name for name, value in cargos if name.endswith("_INDEX") or self._is_bound(value)]
        self.variables = {name: self._without_secrets(os.environ[name]) for name in passed}
        self.authorities = [path for path in map(self._users_own, dict.fromkeys(self._authorities)) if path]
        self.upstream = {
            scheme: value
            for scheme in ("http", "https", "all", "no")
            if (value := os.environ.get(f"{scheme}_proxy") or os.environ.get(f"{scheme.upper()}_PROXY"))
        }
        if configured := next(filter(None, self._proxies), None):
            self.upstream.setdefault("all", configured)

    def upstream_without_secrets(self) -> dict[str, str]:
        return {f"{scheme}_proxy": value.rpartition("@")[2] for scheme, value in self.upstream.items()}

    async def places(self) -> list[Connect]:
        """The first call may take a second, to ask the package managers that have not been given a registry."""
        settings = "\n".join([*self.files.values(), *(f"{name}={value}" for name, value in self.variables.items())])
        if self._reporting is None:
            replaced = {
                "python3": re.search(r"^(index-url|PIP_INDEX_URL) ?=", settings, re.MULTILINE),
                "npm": re.search(r"^(npm_config_)?registry=", settings, re.MULTILINE | re.IGNORECASE),
            }
            self._reporting = asyncio.gather(
                *(asyncio.to_thread(self._report, n) for n in _REPORTERS if not replaced[n])
            )
        places = []
        for url in _URL.findall("\n".join([settings, *await asyncio.shield(self._reporting)])):
            with contextlib.suppress(UsageError):
                places.append(origin(url)[1])
        return list(dict.fromkeys(places))

    def _report(self, name: str) -> str:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            if program := find_program(name, self._boundary):
                # Its own interpreter is looked up too, and must not be one that a command wrote.
                folders = filter(os.path.isabs, os.environ.get("PATH", os.defpath).split(os.pathsep))
                path = os.pathsep.join(filter(self._users_own, folders))
                env = {"PATH": path, "HOME": self._boundary.home}
                command, unread = [program, *_REPORTERS[name]], subprocess.DEVNULL
                done = subprocess.run(command, cwd="/", env=env, stdin=unread, capture_output=True, timeout=20)
                return os.fsdecode(done.stdout)
        return ""

    def _pip(self) -> str:
        paths = ["/etc/pip.conf", "~/.pip/pip.conf", f"{self._config}/pip/pip.conf", os.environ.get("PIP_CONFIG_FILE")]
        if not (texts := [text for text in map(self._read, paths) if text]):
            return ""
        import configparser

        parser = configparser.RawConfigParser(strict=False)
        for text in texts:
            with contextlib.suppress(configparser.Error):
                parser.read_string(text)
        sections = (parser[name] for name in ("global", "install") if name in parser)
        found = {key.replace("_", "-"): " ".join(value.split()) for part in sections for key, value in part.items()}
        self._authorities.append(found.get("cert"))
        self._proxies.append(found.get("proxy"))
        return "[global]\n" + "".join(f"{key} = {found[key]}\n" for key in _PIP_KEYS if key in found)

    def _uv(self) -> str:
        found = self._read_toml(os.environ.get("UV_CONFIG_FILE") or f"{self._config}/uv/uv.toml")
        kept = _only(found, _UV_KEYS) | ({"pip": _only(found["pip"], _UV_KEYS)} if "pip" in found else {})
        return "".join(f"{key} = {_toml(value)}\n" for key, value in kept.items())

    def _npm(self) -> str:
        path = os.environ.get("NPM_CONFIG_USERCONFIG") or os.environ.get("npm_config_userconfig")  # noqa: SIM112
        node = shutil.which("node") or "/usr/bin/node"
        paths = ("/etc/npmrc", os.path.normpath(f"{node}/../../etc/npmrc"), path or "~/.npmrc")
        lines = re.findall(r"^[ \t]*([^\s;#=]+)[ \t]*=(.*)", "\n".join(map(self._read, paths)), re.MULTILINE)
        found = {key: os.path.expandvars(value.strip().strip("\"'")) for key, value in lines}
        self._authorities.append(found.get("cafile"))
        self._proxies.append(found.get("https-proxy") or found.get("proxy"))
        kept = {key: value for key, value in found.items() if _NPM_KEY.fullmatch(key) or self._is_bound(value)}
        for key in (key for key in found if key.endswith(("_auth", "_password"))):  # these are in Base64
            with contextlib.suppress(ValueError):
                plain = base64.b64decode(found[key]).decode()
                if self._is_bound(plain.partition(":")[2] if key.endswith("_auth") else plain):
                    kept[key] = base64.b64encode(self._credentials.masked(plain).encode()).decode()
                    kept |= _only(found, (key.replace("_password", "username"),)) if key.endswith("_password") else {}
        return "".join(f"{key}={value}\n" for key, value in kept.items())

    def _cargo(self) -> str:
        folder = os.environ.get("CARGO_HOME") or "~/.cargo"
        found, logins = (
            self._read_toml(f"{folder}/{name}") or self._read_toml(f"{folder}/{name}.toml")
            for name in ("config", "credentials")
        )
        http = _only(found.get("http"), ("cainfo", "proxy"))
        self._authorities.append(http.get("cainfo"))
        self._proxies.append(http.get("proxy"))
        kept: dict[str, Any] = {
            table: {name: _only(entry, keys) for name, entry in found[table].items()}
            for table, keys in _CARGO_KEYS.items()
            if isinstance(found.get(table), dict)
        }
        for registries in (file["registries"] for file in (found, logins) if isinstance(file.get("registries"), dict)):
            for name, entry in registries.items():
                if self._is_bound(token := _only(entry, ("token",)).get("token")):
                    kept.setdefault("registries", {}).setdefault(name, {})["token"] = token
        if self._credentials.placeholders:  # without this, cargo sends no token to a registry that demands one
            kept["registry"] = {"global-credential-providers": ["cargo:token"]}
        return "".join(f"{key} = {_toml(value)}\n" for key, value in kept.items())

    def _netrc(self) -> str:
        """The logins whose password is bound."""
        text = self._read(os.environ.get("NETRC") or "~/.netrc")
        logins = re.findall(r"\bmachine\s+(\S+)\s+login\s+(\S+)\s+password\s+\"?([^\s\"]+)", text)
        return "".join("machine {} login {} password {}\n".format(*row) for row in logins if self._is_bound(row[2]))

    def _without_secrets(self, text: str) -> str:
        harmless = self._credentials.placeholders.values()
        masked = self._credentials.masked(text)
        return _USER_INFO.sub(lambda found: found[0] if (found[1] or found[2]) in harmless else "", masked)

    def _is_bound(self, value: object) -> bool:
        """Whether it is a secret with a placeholder, alone or after a scheme such as `Bearer`."""
        return isinstance(value, str) and re.sub(r"^\w+ ", "", value) in self._credentials.placeholders

    def _users_own(self, path: str | None) -> str | None:
        """The path in full, unless it is missing or commands have a say in what is there."""
        path = re.sub(r"^~(?=/)", lambda _: self._boundary.home, path or "")
        there = os.path.isabs(path) and os.path.exists(path)
        return path if there and not leads_through(path, writable_folders(self._boundary)) else None

    def _read(self, path: str | None) -> str:
        with contextlib.suppress(OSError):
            if own := self._users_own(path):
                return read_regular(os.path.realpath(own), 1 << 20).decode("utf-8-sig", errors="replace")
        return ""

    def _read_toml(self, path: str) -> dict[str, Any]:
        if text := self._read(path):
            with contextlib.suppress(ValueError):
                return from_toml(text)
        return {}


def _only(table: object, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: table[key] for key in keys if key in table} if isinstance(table, dict) else {}


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
