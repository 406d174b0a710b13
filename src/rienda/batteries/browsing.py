"""What `fetch` and `browser` share on the host: reading an address, and running a module of ours in the sandbox."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

import msgspec

import rienda
from rienda import Connect, Execute, ToolError

if TYPE_CHECKING:
    from rienda import CallContext, Effect, ExtensionAPI, Piped, Place

Message = TypeVar("Message")

_LOCAL = re.compile(r"(?:.+\.)?localhost|127\.0\.0\.1|0\.0\.0\.0|::1")
_LONGEST_URL = 8_000
# The sandbox can read rienda's package, but under Landlock not list the folder that holds it, as `import` would.
_BOOT = """
import importlib.util, runpy, sys
spec = importlib.util.spec_from_file_location("rienda", sys.argv[1])
sys.modules["rienda"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
runpy.run_module(sys.argv[2], run_name="__main__")
"""


def address(given: str, schemes: Sequence[str]) -> str:
    """`given` as a whole URL. Without a scheme it is https, or http on the loopback."""
    url = given.strip().removeprefix("<").removesuffix(">")
    try:
        if not re.match(r"[a-zA-Z][\w+.-]*:(?!\d+(?:[/?#]|$))", url):
            url = f"{'http' if _LOCAL.fullmatch(urlsplit(f'//{url}').hostname or '') else 'https'}://{url}"
        parts = urlsplit(url)
        if parts.scheme not in schemes:
            raise ValueError(f"it must start with one of {', '.join(f'{scheme}://' for scheme in schemes)}")
        if parts.scheme != "file" and (not parts.hostname or " " in parts.netloc or parts.port == 0):
            raise ValueError("it names no host")
        if len(url) > _LONGEST_URL or not url.isprintable():
            raise ValueError(f"it is over {_LONGEST_URL:,} characters long, or holds a control character")
    except ValueError as error:
        raise ToolError(f"{given[:200]!r} is not a usable URL: {error}.") from None
    return url


def effects_of_running(tool: str, subject: str, url: str, place: Place, *, read_only: bool) -> list[Effect]:
    """A tool's program is judged as a command is, and its connections by the proxy, as they are made.

    A denied host is named beforehand too, so that the rule also holds where there is no proxy.
    """
    if place.sandbox.boundary.elsewhere:
        raise ToolError(f"{tool} does not work while the workspace is on another machine.")
    return [Execute(f"{tool} {subject}", (tool,), read_only), *filter(None, [denied_connection(url, place)])]


def denied_connection(url: str, place: Place) -> Connect | None:
    """The one that `url` takes, if the policy denies it. A sandbox's own loopback needs no rule."""
    host = (parts := urlsplit(url)).hostname
    if not host or (place.sandbox.tier == "bubblewrap" and _LOCAL.fullmatch(host)):
        return None
    connection = Connect(host, parts.port or (443 if parts.scheme == "https" else 80))
    return connection if place.verdict_on(connection) == "deny" else None


@contextlib.asynccontextmanager
async def running(
    module: str, libraries: Sequence[str], api: ExtensionAPI, call: CallContext, env: Mapping[str, str] | None = None
) -> AsyncIterator[Piped]:
    """The module as a program in the sandbox. It imports nothing from the workspace."""
    await asyncio.to_thread(_compile, module.rpartition(".")[0], *libraries)
    argv = [sys.executable, "-E", "-P", "-c", _BOOT, os.path.realpath(rienda.__file__), module]
    async with api.spawn(argv, env=env, call=call, read_only=True) as program:
        yield program


@cache
def _compile(*packages: str) -> None:
    """The sandbox cannot write bytecode, and would compile at every start what the installer did not."""
    import compileall

    for spec in filter(None, map(find_spec, packages)):
        compileall.compile_dir(os.path.dirname(spec.origin or ""), maxlevels=1, quiet=2)


def send(program: Piped, message: object) -> None:
    program.stdin.write(msgspec.json.encode(message) + b"\n")


async def receive(program: Piped, decoder: msgspec.json.Decoder[Message], name: str) -> Message:
    """The program's next line. A page may have taken it over, so nothing passes but a message of the decoder's type."""
    try:
        if line := await program.stdout.readline():
            return decoder.decode(line)
    except (ValueError, RecursionError):
        raise ToolError(f"{name} gave an answer that cannot be read.") from None
    last_words = (await program.stderr.read()).decode(errors="replace").strip().rpartition("\n")[2]
    raise ToolError(f"{name} ended unexpectedly{f': {last_words[:500]}' if last_words else ''}.")
