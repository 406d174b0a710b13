"""A board that is a GitHub repository's issues. A label says whose each is."""

import re

from rienda import UsageError
from rienda.apps.slack.client import credential
from rienda.apps.slack.config import Board, caseless
from rienda.core.errors import did_you_mean
from rienda.forge.hosting.github import shapes
from rienda.forge.hosting.github.api import Server, with_token

_FIELDS = ("title", "status", "body")
_STATUS = "status:"


class Issues:
    def __init__(self, board: Board) -> None:
        for name in set(board.show).difference(_FIELDS):
            raise UsageError(f"board.show: an issue has no {name!r}; {did_you_mean(name, _FIELDS)}")
        self._board = board
        token = credential("GITHUB_TOKEN", f"a token that can read the issues of {board.github}")
        self._api, self._path = with_token(Server(), "GITHUB_TOKEN", token), f"/repos/{board.github}"

    async def check(self) -> None:
        if await self._api.find(self._path, shapes.Repository) is None:
            raise UsageError(f"GitHub has no {self._board.github} that GITHUB_TOKEN can see")

    async def item(self, partner: str, id: str) -> dict[str, str] | None:
        if not re.fullmatch(r"[0-9]{1,12}", id):
            return None
        if (issue := await self._api.find(f"{self._path}/issues/{id}", shapes.Issue)) is None:
            return None
        labels = [caseless(label.name) for label in issue.labels]
        theirs = caseless(self._board.partner_label.replace("{partner}", partner)) in labels
        if not theirs or issue.pull_request is not None:
            return None
        status = [issue.state, *(label.removeprefix(_STATUS).strip() for label in labels if label.startswith(_STATUS))]
        status += ["not planned"] * (issue.state_reason == "not_planned")
        fields = {"title": issue.title, "status": ", ".join(status), "body": issue.body or ""}
        return {"id": id} | {name: fields[name] for name in self._board.show}
