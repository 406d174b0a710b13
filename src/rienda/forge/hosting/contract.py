"""What a forge does. It reports facts and carries out actions; whoever calls it decides what they mean.

Each action leaves something that a query finds again, so a caller that has crashed looks before it repeats one.
Every text that comes back may have been written by anybody. A failure is a `RiendaError`.
"""

from collections.abc import Collection
from typing import Literal, Protocol

from rienda.core.errors import RiendaError
from rienda.core.events import Value

Account = Literal["agent", "person", "reviewer"]


class Moved(RiendaError):
    """A branch is no longer at the commit that the action was meant for. Nothing was done."""


class Refused(RiendaError):
    """The forge will not merge as things stand, and says why. Nothing was done."""


class Actor(Value):
    """No bot is a person, and neither is an account that only the agent or the reviewer uses."""

    name: str
    is_person: bool = False
    may_write: bool = False

    @property
    def has_right(self) -> bool:
        return self.is_person and self.may_write


class Label(Value):
    """`by` put it last. On a pull request, `commit` is the head that it was put on, if that is certain."""

    name: str
    by: Actor
    commit: str | None = None


class Issue(Value):
    """`key` holds only lower-case letters, digits and hyphens. `link` is how a pull request names the issue."""

    key: str
    link: str
    title: str
    body: str
    open: bool = True
    labels: tuple[Label, ...] = ()


class Comment(Value):
    """One that is `edited` may no longer be the words of `by`."""

    by: Actor
    text: str
    edited: bool = False


class Review(Value):
    by: Actor
    commit: str
    approves: bool
    text: str


class Pull(Value, kw_only=True):
    """`link` tells a person where to find it."""

    number: int
    link: str
    branch: str
    base: str
    head: str
    author: str
    title: str
    body: str
    draft: bool = False
    state: Literal["open", "merged", "closed"] = "open"


class Ci(Value):
    """What the forge's own automation says of a commit. It is "none" where nothing reports."""

    state: Literal["none", "pending", "passed", "failed"] = "none"
    failures: tuple[str, ...] = ()


class Forge(Protocol):
    """For one repository and its clone on this machine. Lists are whole, oldest first."""

    @property
    def base(self) -> str:
        """The branch that pull requests go into."""

    @property
    def token_variables(self) -> Collection[str]:
        """The environment variables that may hold its credentials, and that no sandbox may be given."""

    async def identity(self, account: Account) -> Actor | None:
        """Who acts under that account, or None if this machine has no credential for it."""

    async def tip(self, branch: str) -> str | None:
        """The commit that the branch is at now. Its objects are then in the clone."""

    async def push(self, commit: str, branch: str, *, replacing: str | None, by: Account) -> None:
        """Raises Moved unless the branch is at `replacing` (None: it does not exist), or at `commit` already."""

    async def issue(self, reference: str) -> Issue:
        """By its key, or as a person names it. Raises UsageError if that is no issue."""

    async def issues(self, label: str) -> list[Issue]:
        """The open ones, without pull requests, on which a person with the right has put `label`."""

    async def comments(self, issue: str) -> list[Comment]: ...

    async def comment(self, issue: str, text: str, *, by: Account) -> None: ...

    async def find_pull(self, branch: str) -> Pull | None:
        """The newest from this repository's own branch of that name, in any state."""

    async def pull(self, number: int) -> Pull:
        """The objects of an open one's head are then in the clone. Raises UsageError if there is none."""

    async def open_pull(self, branch: str, title: str, body: str, *, draft: bool = False, by: Account) -> Pull:
        """If the branch has an open one, that is returned instead."""

    async def describe(self, pull: int, title: str, body: str, *, by: Account) -> None: ...

    async def labels(self, pull: int) -> list[Label]: ...

    async def label(self, pull: int, name: str, *, head: str, by: Account) -> None:
        """Puts it afresh, so that it is bound to `head`. Raises Moved unless that is the head."""

    async def reviews(self, pull: int) -> list[Review]:
        """Approvals and requests for changes. None that is pending, dismissed or a mere comment."""

    async def review(self, pull: int, text: str, *, commit: str, approves: bool, by: Account) -> None: ...

    async def ci(self, commit: str) -> Ci: ...

    async def merge(self, pull: int, *, head: str, onto: str, by: Account) -> None:
        """Raises Moved unless the pull request is at `head` and the base at `onto`, or Refused."""

    async def close(self) -> None: ...
