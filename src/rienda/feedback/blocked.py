"""Recognises the sandbox's work in a failed command's output, so that nobody debugs the wrong thing."""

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
        "The sandbox has no network.",
        "install what it needs first, or pass --no-sandbox if you supply a boundary yourself",
    ),
    Symptom(
        _NO_NETWORK,
        ("landlock",),
        "The sandbox has no network, not even for a server on localhost.",
        "install what it needs first; for local servers, get bubblewrap as `rienda doctor` shows",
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
)


def recognise(output: str, tier: str | None) -> Symptom | None:
    return next((s for s in _SYMPTOMS if tier in s.tiers and re.search(s.pattern, output)), None)
