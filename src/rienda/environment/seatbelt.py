"""A boundary as a profile for Seatbelt, the sandbox of macOS. Nobody has yet run this on a Mac.

Of the rules that match an operation, the last one decides. Every path and pattern is a parameter, so the profile
holds no text but its own.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from rienda.core.boundary import Boundary, Shield
from rienda.core.globs import Glob, is_under
from rienda.environment.host import ancestors
from rienda.environment.survey import Hit

PROGRAM = "/usr/bin/sandbox-exec"  # never one from PATH

# What any program needs in order to start. The keychain, the pasteboard, LaunchServices (which would start programs
# outside) and the resolver (which would carry names out) are not among the services.
_BASE = """\
(version 1)
(deny default)
(allow process-fork process-exec)
(allow process-info* signal (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.logd")
  (global-name "com.apple.bsd.dirhelper"))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-read* (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
"""
_READ, _WRITE = "file-read-data file-read-xattr", "file-write*"
_SPECIAL = frozenset(r"\.[]{}()*+?^$|")


class Profile:
    """`ports` are those of the host's loopback that commands may connect to, and `sockets` folders of Unix sockets."""

    def __init__(
        self, boundary: Boundary, hits: Sequence[Hit], ports: Iterable[int] = (), sockets: Iterable[str] = ()
    ) -> None:
        self._boundary = boundary
        self.parameters: dict[str, str] = {}
        rules = [*self._roots(), *self._shields(), *self._existing(hits), *self._connections(ports, sockets)]
        self.text = _BASE + "".join(f"({rule})\n" for rule in rules)

    @property
    def command(self) -> list[str]:
        """What goes before the worker's own command."""
        return [PROGRAM, "-p", self.text, *(f"-D{name}={value}" for name, value in self.parameters.items()), "--"]

    def _filter(self, kind: str, value: str) -> str:
        self.parameters[name := f"P{len(self.parameters)}"] = value
        return f'({kind} (param "{name}"))'

    def _roots(self) -> Iterator[str]:
        """Shallowest first, so that the deepest root over a path decides."""
        for root in sorted(self._boundary.roots, key=lambda root: len(root.path)):
            folder = self._filter("subpath", root.path)
            yield f"{'deny' if root.access == 'none' else 'allow'} {_READ} {folder}"
            yield f"{'allow' if root.access == 'write' else 'deny'} {_WRITE} {folder}"

    def _shields(self) -> Iterator[str]:
        """Patterns also cover what does not exist yet. A hidden file may be made, since that reveals nothing."""
        for shield in self._boundary.shields:
            spared = [self._filter("regex", regex(glob)) for glob in shield.unless]
            spared += [self._filter("subpath", path) for path in self._lifted(shield)]
            covered = [self._filter("regex", regex(shield.glob, any_case=True))]
            covered += [f"(require-not {exception})" for exception in spared]
            yield f"deny {_READ if shield.access == 'none' else _WRITE} (require-all {' '.join(covered)})"
        for grant in self._boundary.grants:
            if os.path.isfile(f"{grant.path}/HEAD"):
                yield from (
                    f"deny {_WRITE} {self._filter('subpath', f'{grant.path}/{n}')}" for n in ("hooks", "config")
                )

    def _lifted(self, shield: Shield) -> list[str]:
        grants = (grant for grant in self._boundary.grants if shield.access == "none" or grant.access == "write")
        return [grant.path for grant in grants if shield.covers(grant.path)]

    def _existing(self, hits: Sequence[Hit]) -> Iterator[str]:
        """What a pattern misses: the target of a link, and a rename that would carry a path out from under it."""
        above: set[str] = set()
        for hit in hits:
            if any(is_under(hit.path, path) or is_under(path, hit.real) for path in self._lifted(hit.shield)):
                continue
            operations = f"{_READ} file-link {_WRITE}" if hit.hidden else f"file-link {_WRITE}"
            yield f"deny {operations} {self._filter('subpath', hit.real)}"
            above.update(ancestors(hit.real)[1:])
        for folder in sorted(folder for folder in above if self._boundary.access(folder) == "write"):
            yield f"deny file-write-unlink {self._filter('literal', folder)}"

    def _connections(self, ports: Iterable[int], sockets: Iterable[str]) -> Iterator[str]:
        yield from (f'allow network-outbound (remote tcp "localhost:{port:d}")' for port in ports)
        for root in self._boundary.roots:
            if root.access == "write":
                yield f"allow network-bind network-inbound network-outbound {self._filter('subpath', root.path)}"
        yield from (f"allow network-outbound {self._filter('subpath', folder)}" for folder in sockets)


def regex(glob: Glob, *, any_case: bool = False) -> str:
    """An extended POSIX expression for the paths that `glob` matches. A Mac's disk usually ignores case."""

    def literal(text: str) -> str:
        return "".join(_character(character, any_case) for character in text)

    def token(text: str) -> str:
        if text[0] == "*":
            return "[^/]*"
        return "[^/]" if text == "?" else literal(text) if len(text) == 1 else f"({_class(text)}|{literal(text)})"

    def segment(text: str) -> str:
        tokens = re.findall(r"\*+|\[[!^]?+[^]]++]|.", text, flags=re.DOTALL)
        return "(/[^/]+)*" if text == "**" else "/" + "".join(map(token, tokens))

    return f"^{literal(glob.base.rstrip('/'))}{''.join(map(segment, glob.segments))}(/|$)"


def _character(character: str, any_case: bool) -> str:
    if any_case and character.isascii() and character.isalpha():
        return f"[{character.lower()}{character.upper()}]"
    return f"\\{character}" if character in _SPECIAL else character


def _class(token: str) -> str:
    """Dialects differ over anything but plain members, so another class stands for any character."""
    negated = token[1] in "!^"
    members = token[1 + negated : -1]
    if not re.fullmatch(r"(?:[a-z]-[a-z]|[A-Z]-[A-Z]|\d-\d|[\w.])+", members, flags=re.ASCII):
        return "[^/]"
    ordered = re.sub(r"(.)-(.)", lambda found: found[0] if found[1] <= found[2] else found[1] + found[2], members)
    return f"[^/{ordered}]" if negated else f"[{ordered}]"
