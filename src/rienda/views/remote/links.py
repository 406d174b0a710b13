"""The two links of a shared session."""

from dataclasses import dataclass, field
from typing import get_args

from rienda.views.remote.board import Role
from rienda.web.tokens import new_token, same_token

ROLES: tuple[Role, ...] = get_args(Role)


@dataclass
class Link:
    """Whoever serves a link looks at `ended` again after every wait."""

    role: Role
    token: str = field(default_factory=new_token, repr=False)
    ended: str = ""  # why it no longer works
    streams: int = 0


class Links:
    def __init__(self) -> None:
        self.current = {role: Link(role) for role in ROLES}

    @property
    def secrets(self) -> dict[str, str]:
        return {link.token: f"{link.role} link" for link in self.current.values()}

    @property
    def streams(self) -> int:
        return sum(link.streams for link in self.current.values())

    def find(self, token: str) -> Link | None:
        return next((link for link in self.current.values() if same_token(token, link.token) and not link.ended), None)

    def replace(self, role: Role) -> None:
        self.current[role].ended = "This link has been revoked."
        self.current[role] = Link(role)

    def end(self) -> None:
        for link in self.current.values():
            link.ended = "This session is no longer shared."
