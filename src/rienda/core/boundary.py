"""What a call may touch, as a frozen value. The gate reads it, and the sandbox enforces it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from rienda.core.events import Value
from rienda.core.globs import Glob, is_under

Access = Literal["none", "read", "write"]


class Root(Value):
    """With `source`, `path` shows that folder, which is private to the session and goes with it."""

    path: str
    access: Access
    source: str | None = None


_CLOSED = Root("", "none")


class Shield(Value):
    """Narrows the access to the paths that match: to "none" (hidden) or to "read" (protected)."""

    glob: Glob
    access: Access
    rule: str
    remedy: str = ""  # how a person lifts it
    unless: tuple[Glob, ...] = ()

    def covers(self, path: str) -> bool:
        return self.glob.matches(path) and not any(glob.matches(path) for glob in self.unless)


class Grant(Value):
    """Leave to use `path` for one call. `opens` is what that takes: the path, or the folder that will hold it."""

    path: str
    opens: str
    access: Access


class Gap(Value):
    """Why the sandbox in use cannot hold a command to the boundary, and what would close the gap."""

    reason: str
    remedy: str


class Boundary(Value):
    """The deepest root over a path gives its access, and shields narrow that. What no root covers is closed."""

    workspace: str
    home: str
    roots: tuple[Root, ...]
    shields: tuple[Shield, ...] = ()
    grants: tuple[Grant, ...] = ()
    env: tuple[str, ...] = ()  # variables to pass besides the standard ones, by name or as NAME=value
    local_ports: tuple[int, ...] = ()  # those of the host that the settings grant
    own_files: tuple[str, ...] = ()  # rienda's, such as a journal, which lie where the sandbox can write
    enforced: bool = True  # false if the person supplies the boundary themselves, and only the gate reads this one
    elsewhere: str = ""  # the command that reaches the machine whose paths these are, if it is not this one
    origin: str = ""  # the workspace that this one is a copy of; what is there may be a command's work too

    def root(self, path: str) -> Root:
        """The deepest root over `path`. Of two with one path, the later wins."""
        found = _CLOSED
        for root in self.roots:
            if path.startswith(root.path) and len(root.path) >= len(found.path) and is_under(path, root.path):
                found = root
        return found

    def access(self, path: str) -> Access:
        return self.root(path).access

    def shield(self, path: str) -> Shield | None:
        """The strictest shield over `path`."""
        return min((s for s in self.shields if s.covers(path)), key=lambda s: s.access != "none", default=None)

    def hides(self, path: str) -> bool:
        """Whether the content of `path` is kept from the model."""
        shields = (s for s in self.shields if s.access == "none" and s.covers(path))
        return self.access(path) == "none" or any(not self.lifts(shield, path) for shield in shields)

    def lifts(self, shield: Shield, path: str) -> bool:
        """A grant lifts the shields over the path that it names, and none that only cover something inside it."""
        return any(is_under(path, grant.path) and shield.covers(grant.path) for grant in self.grants)

    def read_only(self, sparing: set[Root]) -> Boundary:
        """With nothing left to write but the roots in `sparing`. It is this very one if that changes no root."""
        opened = {root for root in self.roots if root.access == "write"} - sparing
        roots = tuple(replace(root, access="read") if root in opened else root for root in self.roots)
        grants = tuple(grant for grant in self.grants if grant.access != "write")
        return replace(self, roots=roots, grants=grants) if opened else self

    def widened(self, grants: Iterable[Grant]) -> Boundary:
        """This boundary with `grants`, for one call."""
        ordered = sorted(grants, key=lambda grant: grant.access == "write")
        if not ordered:
            return self
        opened = (Root(grant.opens, grant.access) for grant in ordered)
        return replace(self, roots=(*self.roots, *opened), grants=(*self.grants, *ordered))
