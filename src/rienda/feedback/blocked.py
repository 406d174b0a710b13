"""Recognises the sandbox's work in a failed command's output, so that nobody debugs the wrong thing."""

import contextlib
import re

from rienda.core.events import Value


class Symptom(Value):
    pattern: str
    tiers: tuple[str, ...]
    cause: str  # for the model
    remedy: str  # for the person


_NO_NETWORK = (
    r"Network is unreachable|ENETUNREACH|EAI_AGAIN|[Tt]emporary failure in name resolution|Could not resolve host"
    r"|Name or service not known|dns error"
)
_SYMPTOMS = (
    Symptom(
        _NO_NETWORK,
        ("bubblewrap",),
        "The sandbox reaches other hosts only through the proxy in $https_proxy, which this program did not use.",
        "set the program to use that proxy, or run it yourself",
    ),
    Symptom(
        _NO_NETWORK,
        ("landlock",),
        "The sandbox has no network unless all of it is granted, and then only IPv4.",
        'get bubblewrap as `rienda doctor` shows, or add "network(0.0.0.0:*)" to policy.allow',
    ),
    Symptom(
        r"Device or resource busy|EBUSY",
        ("bubblewrap",),
        "The sandbox keeps hidden and protected paths, and the folders above them, from being moved or removed.",
        "make this change yourself",
    ),
    Symptom(
        r"Read-only file system|EROFS",
        ("bubblewrap",),
        "The sandbox blocked a write outside the workspace, or to a protected path such as .git.",
        'add the folder to sandbox.writable; for git, add a rule such as "bash(git commit *)" to policy.allow',
    ),
    Symptom(
        r"Permission denied|EACCES",
        ("landlock",),
        "The sandbox may have blocked this: only the workspace and $TMPDIR are writable, and home is unreadable.",
        "add the path to sandbox.readable or sandbox.writable",
    ),
    Symptom(
        r"Operation not permitted|EPERM",
        ("seatbelt",),
        "The sandbox may have blocked this: only the workspace and $TMPDIR are writable, home is unreadable, "
        "and a local port needs a grant.",
        "add the path to sandbox.readable or sandbox.writable, or the port to sandbox.network",
    ),
)
_READ_ONLY = Symptom(
    r"Read-only file system|EROFS|Permission denied|EACCES|Operation not permitted|EPERM",
    ("bubblewrap", "landlock", "seatbelt"),
    "The session is read-only, so the sandbox blocks every write outside $TMPDIR.",
    "approve the plan, or use a mode that may write",
)

_REFUSED = r"Connection refused|ECONNREFUSED|Failed to connect to (localhost|127\.0\.0\.1)"
_PORT = r"(?:localhost:|127\.0\.0\.1:|::1\]?:|\bport[ =]|127\.0\.0\.1', )(\d+)"


def recognise(output: str, tier: str | None, *, asks_for_ports: bool = True, read_only: bool = False) -> Symptom | None:
    """Where the sandbox `asks_for_ports`, it says itself when it has refused one."""
    found = next((s for s in _SYMPTOMS if tier in s.tiers and re.search(s.pattern, output)), None)
    if found and read_only and found.pattern in _READ_ONLY.pattern:  # no setting would let it write
        return _READ_ONLY
    if found is None and tier == "bubblewrap" and not asks_for_ports and re.search(_REFUSED, output):
        return _ungranted_port(output)
    return found


def _ungranted_port(output: str) -> Symptom | None:
    """None if the output names its ports, and the host has no server on them either."""
    from rienda.environment.worker.ports import listening

    port = "PORT"
    with contextlib.suppress(OSError):
        if named := set(re.findall(_PORT, output)):
            if not (served := named.intersection(map(str, listening()))):
                return None
            port = min(served)
    cause = "If that server runs outside the sandbox, its port has to be granted."
    return Symptom(_REFUSED, ("bubblewrap",), cause, f'add "localhost:{port}" to sandbox.network')
