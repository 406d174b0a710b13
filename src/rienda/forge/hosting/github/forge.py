"""The forge's contract, kept with GitHub's means.

GitHub binds neither key to a commit: a label has none, and a review's may be moved along to a new head. So a label
counts for the head only if the server's log of pushes has none since, and our reviews state their commit themselves.
"""

import contextlib
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from urllib.parse import quote

from rienda.core.errors import RiendaError, UsageError
from rienda.forge.hosting.clone import Clone
from rienda.forge.hosting.contract import Account, Actor, Ci, Comment, Issue, Label, Moved, Pull, Refused, Review
from rienda.forge.hosting.github import merging, shapes
from rienda.forge.hosting.github.accounts import TOKEN_VARIABLES, Accounts
from rienda.forge.hosting.github.api import Failed, Server
from rienda.forge.hosting.github.checks import read_ci
from rienda.forge.hosting.github.transfer import Transfer

_REPOSITORY = re.compile(r"[\w-]+/(?!\.+$)[\w.-]+", re.ASCII)
_REVIEWED = re.compile(r"<!-- rienda reviewed (\w+) -->\s*")
_LONGEST_TEXT = 65_000


class GitHubForge:
    """GitHub ignores the case of a label's name, so names come back in lower case."""

    token_variables = TOKEN_VARIABLES

    def __init__(
        self,
        clone: Clone,
        accounts: Accounts,
        repository: shapes.Repository,
        base: str,
        held: contextlib.AsyncExitStack,
    ) -> None:
        self.base, self._accounts, self._repository, self._held = base, accounts, repository, held
        self._api, self._path = accounts.reader, f"/repos/{repository.full_name}"
        self._transfer = Transfer(clone, repository.clone_url)

    @classmethod
    async def open(cls, clone: Clone, name: str, base: str | None, notify: Callable[[str], None]) -> "GitHubForge":
        if not _REPOSITORY.fullmatch(name):
            raise UsageError("name a GitHub repository as OWNER/NAME, and not by its address")
        accounts = Accounts(server := Server(), name, notify)
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(server.kit)
            await accounts.sign_in()
            if (found := await accounts.reader.find(f"/repos/{name}", shapes.Repository)) is None:
                raise UsageError(f"{server.url} has no {name} that {accounts.reader.name} can see; was it renamed?")
            if not server.owns(found.clone_url):
                raise UsageError(f"{server.url} says that {name} is on another host, to which no token is sent")
            return cls(clone, accounts, found, base or found.default_branch, stack.pop_all())

    async def identity(self, account: Account) -> Actor | None:
        return await self._accounts.identity(account)

    async def tip(self, branch: str) -> str | None:
        if commit := await self._tip(branch):
            await self._transfer.fetch(commit, f"heads/{branch}", self._api)
        return commit

    async def push(self, commit: str, branch: str, *, replacing: str | None, by: Account) -> None:
        api = self._accounts.api(by)
        try:
            await self._transfer.push(commit, branch, replacing, api)
        except RiendaError:
            if (now := await self._tip(branch)) == replacing:
                raise
            if now != commit:
                raise Moved(f"the branch {branch} holds someone else's commit") from None

    async def issue(self, reference: str) -> Issue:
        name, page = re.escape(self._repository.full_name), re.escape(self._repository.html_url)
        forms = rf"(?:(?:{name})?#)?([0-9]{{1,12}})|{page}/issues/([0-9]{{1,12}})(?:[/?#].*)?"
        if not (named := re.fullmatch(forms, reference.strip(), re.IGNORECASE)):
            raise UsageError(
                f"{reference} is no issue of {self._repository.html_url}; give its number or its address "
                "(GITHUB_API_URL chooses the server)"
            )
        number = int(named[1] or named[2])
        if (found := await self._api.find(f"{self._path}/issues/{number}", shapes.Issue)) is None:
            raise UsageError(f"{self._repository.full_name} has no issue {number}")
        if found.pull_request is not None:
            raise UsageError(f"#{number} is a pull request; name its issue")
        return await self._issue(found)

    async def issues(self, label: str) -> list[Issue]:
        query = {"state": "open", "labels": label, "sort": "created", "direction": "asc"}
        listed = {each.number: each for each in await self._api.all(f"{self._path}/issues", shapes.Issue, **query)}
        issues = [await self._issue(each) for each in listed.values() if each.pull_request is None]
        return [issue for issue in issues if any(x.name == label.lower() and x.by.has_right for x in issue.labels)]

    async def comments(self, issue: str) -> list[Comment]:
        found = await self._api.all(f"{self._path}/issues/{int(issue)}/comments", shapes.Comment)
        actors = await self._accounts.actors(each.user for each in found)
        return [Comment(actors[each.user], each.body, each.updated_at != each.created_at) for each in found]

    async def comment(self, issue: str, text: str, *, by: Account) -> None:
        await self._write(by, "POST", f"issues/{int(issue)}/comments", body=_fitted(text))

    async def find_pull(self, branch: str) -> Pull | None:
        own = await self._pulls_from(branch)
        return self._as_pull(own[0], own[0].head.sha) if own else None

    async def pull(self, number: int) -> Pull:
        found = await self._pull(number)
        head = await self._head(found)
        if found.state == "open":
            await self._transfer.fetch(head, f"pull/{number}", self._api)
        return self._as_pull(found, head)

    async def open_pull(self, branch: str, title: str, body: str, *, draft: bool = False, by: Account) -> Pull:
        api = self._accounts.api(by)
        if (found := await self._open_from(branch)) is None:
            fields = {"head": branch, "base": self.base, "title": title, "body": _fitted(body), "draft": draft}
            try:
                found = await api.write("POST", f"{self._path}/pulls", shapes.Pull, **fields)
            except RiendaError:  # another process was first, or only the answer was lost
                if (found := await self._open_from(branch)) is None:
                    raise
        return self._as_pull(found, await self._head(found))

    async def describe(self, pull: int, title: str, body: str, *, by: Account) -> None:
        await self._write(by, "PATCH", f"pulls/{pull}", title=title, body=_fitted(body))

    async def labels(self, pull: int) -> list[Label]:
        found = await self._pull(pull)
        return await self._labels(pull, found.labels, await self._last_push(found) if found.labels else None)

    async def label(self, pull: int, name: str, *, head: str, by: Account) -> None:
        async def put() -> bool:
            await self._require_at(await self._pull(pull), head)
            await self._unlabel(pull, name, by)  # adding one that is there leaves no event
            await self._write(by, "POST", f"issues/{pull}/labels", labels=[name])
            try:
                await self._require_at(await self._pull(pull), head)
            except Moved:  # it would count for a commit that nobody has seen
                await self._unlabel(pull, name, by)
                raise
            return any(label.name == name.lower() and label.commit == head for label in await self.labels(pull))

        # Times are in seconds, so one that is put in the second of the push has to be put again.
        if not await merging.settled(put, bool):
            raise RiendaError(f"GitHub's log does not show that {name} came after the push of {head[:12]}; try again")

    async def reviews(self, pull: int) -> list[Review]:
        standing: list[shapes.Review] = []
        for each in await self._api.all(f"{self._path}/pulls/{pull}/reviews", shapes.Review):
            if each.state == "DISMISSED":  # which does not bring their earlier ones back
                standing = [earlier for earlier in standing if earlier.user != each.user]
            elif each.state in ("APPROVED", "CHANGES_REQUESTED"):
                standing.append(each)
        actors = await self._accounts.actors(each.user for each in standing)
        are_ours = all(_REVIEWED.match(each.body) for each in standing)
        push = None if are_ours else await self._last_push(await self._pull(pull))
        return [_as_review(each, actors[each.user], push) for each in standing]

    async def review(self, pull: int, text: str, *, commit: str, approves: bool, by: Account) -> None:
        event, body = "APPROVE" if approves else "REQUEST_CHANGES", f"<!-- rienda reviewed {commit} -->\n{text}"
        await self._write(by, "POST", f"pulls/{pull}/reviews", commit_id=commit, event=event, body=_fitted(body))

    async def ci(self, commit: str) -> Ci:
        return await read_ci(self._api, f"{self._path}/commits/{commit}")

    async def merge(self, pull: int, *, head: str, onto: str, by: Account) -> None:
        api = self._accounts.api(by)
        found = await merging.settled(lambda: self._pull(pull), lambda p: p.mergeable is not None or p.state != "open")
        if found.merged_at:
            raise Moved(f"pull request {pull} has been merged meanwhile")
        await self._require_at(found, head)
        if found.base.ref != self.base:  # in a stack, the ones below it would be merged too
            raise Refused(f"pull request {pull} now goes into {found.base.ref}, and not into {self.base}")
        if await self._tip(self.base) != onto:
            raise Moved(f"{self.base} is no longer at {onto[:12]}")
        await merging.merge(api, self._repository, found, head)

    async def close(self) -> None:
        await self._held.aclose()

    async def _write(self, by: Account, method: str, path: str, **body: object) -> None:
        await self._accounts.api(by).write(method, f"{self._path}/{path}", object, **body)

    async def _tip(self, branch: str) -> str | None:
        found = await self._api.find(f"{self._path}/git/ref/heads/{quote(branch)}", shapes.Reference)
        return found.object.sha if found else None

    async def _issue(self, found: shapes.Issue) -> Issue:
        key, labels = str(found.number), tuple(await self._labels(found.number, found.labels))
        return Issue(key, f"#{key}", found.title, found.body or "", found.state == "open", labels)

    async def _labels(
        self, number: int, labels: Sequence[shapes.Label], push: shapes.Push | None = None
    ) -> list[Label]:
        events = await self._api.all(f"{self._path}/issues/{number}/events", shapes.Event) if labels else []
        last = {e.label.name.lower(): e for e in sorted(events, key=lambda e: e.created_at) if e.label}
        names = [label.name.lower() for label in labels]
        put = {name: last[name] for name in names if name in last and last[name].event == "labeled"}
        actors = await self._accounts.actors(event.actor for event in put.values())
        known = {name: Label(name, actors[e.actor], _head_at(e.created_at, push)) for name, e in put.items()}
        return [known.get(name) or Label(name, Actor("somebody")) for name in names]

    async def _unlabel(self, pull: int, name: str, by: Account) -> None:
        try:
            await self._write(by, "DELETE", f"issues/{pull}/labels/{quote(name, safe='')}")
        except Failed as failure:
            if failure.status != 404:
                raise

    async def _pull(self, number: int) -> shapes.Pull:
        if found := await self._api.find(f"{self._path}/pulls/{number}", shapes.Pull):
            return found
        raise UsageError(f"{self._repository.full_name} has no pull request {number}")

    async def _pulls_from(self, branch: str) -> list[shapes.Pull]:
        """The newest first."""
        head = f"{self._repository.full_name.partition('/')[0]}:{branch}"
        listed = await self._api.all(f"{self._path}/pulls", shapes.Pull, head=head, state="all")
        return sorted((p for p in listed if self._is_own(p) and p.head.ref == branch), key=lambda p: -p.number)

    async def _open_from(self, branch: str) -> shapes.Pull | None:
        return next((pull for pull in await self._pulls_from(branch) if pull.state == "open"), None)

    def _is_own(self, pull: shapes.Pull) -> bool:
        return pull.head.repo is not None and pull.head.repo.id == self._repository.id

    async def _head(self, pull: shapes.Pull) -> str:
        """A pull request learns of a push a while after its branch does."""
        return (pull.state == "open" and self._is_own(pull) and await self._tip(pull.head.ref)) or pull.head.sha

    async def _require_at(self, pull: shapes.Pull, head: str) -> None:
        if await self._head(pull) != head:
            raise Moved(f"pull request {pull.number} is no longer at {head[:12]}")

    async def _last_push(self, pull: shapes.Pull) -> shapes.Push | None:
        """The one that made the head, if the log has it yet. A commit's own date is whatever its author likes."""
        if not self._is_own(pull):
            return None
        query = f"ref={quote(f'refs/heads/{pull.head.ref}', safe='')}&direction=desc&per_page=1"
        pushes = await self._api.get(f"{self._path}/activity?{query}", list[shapes.Push])
        return pushes[0] if pushes and pushes[0].after == await self._head(pull) else None

    def _as_pull(self, pull: shapes.Pull, head: str) -> Pull:
        """A fork's branch is given as OWNER:BRANCH, so that it cannot pass for one of ours."""
        return Pull(
            number=pull.number,
            link=pull.html_url,
            branch=pull.head.ref if self._is_own(pull) else pull.head.label or f":{pull.head.ref}",
            base=pull.base.ref,
            head=head,
            author=(pull.user or shapes.GHOST).login,
            title=pull.title,
            body=pull.body or "",
            draft=pull.draft,
            state="merged" if pull.merged_at else "open" if pull.state == "open" else "closed",
        )


def _head_at(moment: datetime | None, push: shapes.Push | None) -> str | None:
    return push.after if moment and push and push.timestamp < moment else None


def _as_review(review: shapes.Review, by: Actor, push: shapes.Push | None) -> Review:
    """Its commit is empty unless a second source agrees with GitHub's."""
    stated = _REVIEWED.match(review.body)
    commit = stated[1] if stated else _head_at(review.submitted_at, push)
    text = review.body[stated.end() if stated else 0 :]
    return Review(by, commit if commit and commit == review.commit_id else "", review.state == "APPROVED", text)


def _fitted(text: str) -> str:
    """The end is what goes, since a cut elsewhere could take the start of a code fence and set its text free."""
    if len(text) <= _LONGEST_TEXT:
        return text
    first, _, rest = text.partition("\n")
    return f"{first}\n\n**This is too long for GitHub, so its end is missing.**\n\n{rest}"[:_LONGEST_TEXT]
