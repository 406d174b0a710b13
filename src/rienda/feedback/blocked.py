"""Recognises the sandbox's work in a failed command's output, so that nobody debugs the wrong thing."""

import contextlib
import re

from rienda.core.events import Value


class Symptom(Value):
    pattern: str
    tiers: tuple[str, ...]
    cause: str  # for the model
    remedy: str  # for the person
    advice: str = "Only the user can change that."  # for the model


_NO_NETWORK = (
    r"Network is unreachable|ENETUNREACH|EAI_AGAIN|[Tt]emporary failure in name resolution|Could not resolve host"
    r"|Name or service not known|dns error"
)
_LEFT_BEHIND = Symptom(
    r"(?m)^error: unable to unlink old '.*': (Device or resource busy|Read-only file system)",
    ("bubblewrap",),
    "Git cannot replace a hidden or protected file in the sandbox, and may have changed other files all the same.",
    "update that file yourself, with `git restore` if it has no changes of yours",
    "Look at `git status`, keep that file out of commits, and tell the user.",
)
_SYMPTOMS = (
    _LEFT_BEHIND,
    Symptom(
        r"clean filter 'hidden' failed",
        ("bubblewrap",),
        "Git cannot add or stash a file that the sandbox hides.",
        "add that file yourself",
        "Leave it out.",
    ),
    Symptom(
        r"error: external filter '.*' failed 12[67]",
        ("bubblewrap", "landlock"),
        "Git needs a filter whose program the sandbox cannot run.",
        "add that program to sandbox.readable",
    ),
    Symptom(
        r"(\.git/.*|error: unable to create temporary file): Read-only file system",
        ("bubblewrap",),
        "The sandbox opens .git only to everyday git commands in the line itself, and not to change its settings.",
        "run that command yourself",
        "If a script ran git, or the line does not spell out the folder, type the git command plainly.",
    ),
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
        "The sandbox blocked a write outside the workspace, or to a protected path.",
        "add the folder to sandbox.writable",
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
    if found and read_only and re.search(_READ_ONLY.pattern, found.pattern):  # no setting would let it write
        return _READ_ONLY
    if found is None and tier == "bubblewrap" and not asks_for_ports and re.search(_REFUSED, output):
        return _ungranted_port(output)
    return found


def recognise_in_success(output: str, tier: str | None) -> Symptom | None:
    """Git switches branches, and exits with 0, although it had to leave a file as it was."""
    return _LEFT_BEHIND if tier in _LEFT_BEHIND.tiers and re.search(_LEFT_BEHIND.pattern, output) else None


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
