"""A board that is a GitHub repository's issues. A label says whose each is."""

import os
import re
from typing import Any

import msgspec
from githubkit import GitHub
from githubkit.exception import GitHubException, RequestFailed

from rienda import RiendaError, UsageError
from rienda.apps.slack.client import credential
from rienda.apps.slack.config import Board, caseless
from rienda.core.errors import did_you_mean
from rienda.core.events import Value

_FIELDS = ("title", "status", "body")
_STATUS = "status:"
_GONE = (301, 404, 410)  # moved to another repository, unknown, deleted


class _Label(Value):
    name: str


class _Issue(Value):
    title: str
    state: str
    state_reason: str | None = None
    body: str | None = None
    labels: tuple[_Label, ...] = ()
    pull_request: dict[str, Any] | None = None


class Issues:
    def __init__(self, board: Board) -> None:
        for name in set(board.show).difference(_FIELDS):
            raise UsageError(f"board.show: an issue has no {name!r}; {did_you_mean(name, _FIELDS)}")
        self._board = board
        self._github = GitHub(
            credential("GITHUB_TOKEN", f"a token that can read the issues of {board.github}"),
            base_url=os.environ.get("GITHUB_API_URL") or None,
            follow_redirects=False,
            timeout=20,
            http_cache=False,  # a status has to be that of this moment
            auto_retry=False,
        )

    async def check(self) -> None:
        if await self._get("") is None:
            raise UsageError(f"GitHub has no {self._board.github} that GITHUB_TOKEN can see")

    async def item(self, partner: str, id: str) -> dict[str, str] | None:
        if not re.fullmatch(r"[0-9]{1,12}", id) or (found := await self._get(f"/issues/{id}")) is None:
            return None
        issue = msgspec.json.decode(found, type=_Issue)
        labels = [caseless(label.name) for label in issue.labels]
        theirs = caseless(self._board.partner_label.replace("{partner}", partner)) in labels
        if not theirs or issue.pull_request is not None:
            return None
        status = [issue.state, *(label.removeprefix(_STATUS).strip() for label in labels if label.startswith(_STATUS))]
        status += ["not planned"] * (issue.state_reason == "not_planned")
        fields = {"title": issue.title, "status": ", ".join(status), "body": issue.body or ""}
        return {"id": id} | {name: fields[name] for name in self._board.show}

    async def _get(self, path: str) -> bytes | None:
        try:
            response = await self._github.arequest("GET", f"/repos/{self._board.github}{path}")
        except RequestFailed as error:
            if error.response.status_code in _GONE:
                return None
            raise RiendaError(f"GitHub does not give {self._board.github}: HTTP {error.response.status_code}") from None
        except GitHubException as error:
            raise RiendaError(f"GitHub cannot be reached: {error.__cause__ or error!r}") from None
        return None if response.status_code in _GONE else response.content
