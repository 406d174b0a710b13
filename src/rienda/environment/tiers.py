"""The sandbox tiers: what each enforces, and how to get the best one."""

import os
import sys
from typing import Literal

Tier = Literal["bubblewrap", "landlock", "seatbelt", "remote", "none"]
# What is tried, best first, unless the settings insist on one.
AUTOMATIC: tuple[Tier, ...] = ("seatbelt", "none") if sys.platform == "darwin" else ("bubblewrap", "landlock", "none")

# What holds for a command, and the tiers that make it hold. The tests try every cell but those of Seatbelt.
GUARANTEES: dict[str, tuple[Tier, ...]] = {
    "Writes stay in the workspace and private folders": ("bubblewrap", "landlock", "seatbelt"),
    "The home folder is unreadable, but for toolchains": ("bubblewrap", "landlock", "seatbelt"),
    "The network and the host's local ports are out of reach": ("bubblewrap", "landlock", "seatbelt"),
    "A grant opens one host, port or socket, and no other": ("bubblewrap", "seatbelt"),
    "The host's Unix sockets outside the workspace are out of reach": ("bubblewrap", "landlock", "seatbelt"),
    "rienda's own environment, with its keys, is unreadable": ("bubblewrap", "landlock", "seatbelt"),
    "Nothing outlives the session": ("bubblewrap", "landlock", "none"),
    "Protected files are as they were after each command": ("bubblewrap", "landlock", "seatbelt", "none"),
    "Protected files and git's history cannot be written at all": ("bubblewrap", "seatbelt"),
    "Hidden files in the workspace are unreadable": ("bubblewrap", "seatbelt"),
    "Servers work on a private loopback": ("bubblewrap",),
    "File modes outside the workspace cannot be changed": ("bubblewrap", "seatbelt"),
    "The host's processes are invisible": ("bubblewrap",),
}
CAVEATS: dict[Tier, str] = {
    "seatbelt": "Untested: nobody has run this tier on a Mac yet. What follows is what its profile is meant to do.",
    "remote": "rienda confines nothing there: a command can do whatever that account can, on its files and network.\n"
    "Keys and the journal stay here. Rules and limits apply to each call, by the paths that it names.",
}

_INSTALL = {
    "apt-get": "apt-get install",
    "dnf": "dnf install",
    "pacman": "pacman -S",
    "zypper": "zypper in",
    "apk": "apk add",
}
_APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_PROFILE = "abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }"


def guarantees(tier: Tier, landlock_abi: int) -> dict[str, bool]:
    """The table's column for a tier, less what this kernel is too old for."""
    holds = {claim: tier in tiers for claim, tiers in GUARANTEES.items()}
    if tier == "bubblewrap" and landlock_abi < 9:  # sockets in the system's and the toolchains' folders stay reachable
        holds["The host's Unix sockets outside the workspace are out of reach"] = False
    if tier == "landlock" and landlock_abi < 3:  # files elsewhere can still be truncated
        holds["Writes stay in the workspace and private folders"] = False
    return holds


def how_to_get_bubblewrap(installed: bool) -> str:
    """The one step that would make bubblewrap work on this machine."""
    if sys.platform == "darwin":
        return "start rienda outside any other sandbox, since Seatbelt cannot be nested"
    if sys.platform != "linux":
        return "run rienda in a Linux container or virtual machine"
    sudo = "" if os.geteuid() == 0 else "sudo "
    if not installed:
        known = (
            line for name, line in _INSTALL.items() if any(os.path.exists(f"{d}/{name}") for d in ("/usr/bin", "/sbin"))
        )
        return f"run `{sudo}{install} bubblewrap`" if (install := next(known, None)) else "install bubblewrap"
    if _setting(_APPARMOR) == "1":
        return f"run `echo '{_PROFILE}' | {sudo}tee /etc/apparmor.d/bwrap && {sudo}systemctl reload apparmor`"
    if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        return "let this container make user namespaces, or pass --no-sandbox if the container is boundary enough"
    if _setting("/proc/sys/kernel/unprivileged_userns_clone") == "0":
        return f"run `{sudo}sysctl kernel.unprivileged_userns_clone=1`"
    return f"allow user namespaces, as with `{sudo}sysctl user.max_user_namespaces=15000`"


def _setting(path: str) -> str:
    try:
        with open(path) as file:
            return file.read().strip()
    except OSError:
        return ""
