"""factory.toml: how far the factory goes without asking, and in whose name."""

from typing import Annotated, Literal

from msgspec import Meta

from rienda import UsageError
from rienda.core.globs import require_usable
from rienda.core.tables import Table
from rienda.forge.hosting.contract import Account
from rienda.policy.limits import Amount

FILE_NAME = "factory.toml"
Level = Literal["manual", "supervised", "reviewed", "autopilot"]  # the strictest first


class Grant(Table, kw_only=True):
    level: Level
    by: str = ""

    def __post_init__(self) -> None:
        if self.level == "autopilot" and not self.by.strip():
            raise ValueError('autopilot needs the name of the person who chose it, as by = "NAME"')


class Attribution(Table, kw_only=True):
    """`approvals` are the automatic reviewer's. A person's own always come from their account."""

    pull_request: Literal["agent", "person"] = "agent"
    comments: Account = "agent"
    approvals: Account = "reviewer"
    label: Literal["agent", "person"] = "person"

    def __post_init__(self) -> None:
        if self.approvals == self.pull_request:
            raise ValueError("approvals cannot come from the account that opens the pull request")


class FactorySettings(Grant, kw_only=True):
    level: Level = "supervised"
    kinds: dict[str, Grant] = {}  # noqa: RUF012
    label_when_present: bool | None = None
    sensitive: tuple[str, ...] = ()
    rounds: Annotated[int, Meta(ge=1, le=20)] = 3
    usd: Amount | None = None
    github: str = ""
    reviewer: str = ""
    attribution: Attribution = Attribution()

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            for pattern in self.sensitive:
                require_usable(pattern)
        except UsageError as error:
            raise ValueError(f"sensitive: {error}") from None
