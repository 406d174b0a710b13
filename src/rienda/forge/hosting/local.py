"""Plain git as a forge: an issue is a Markdown file, a pull request is a branch, and the talk is kept in a log.

The log lies outside the repository, where no sandbox reaches. Whoever can write to it is the person.
"""

import asyncio
import contextlib
import glob
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from rienda.core.errors import RiendaError, UsageError
from rienda.core.events import Value
from rienda.core.globs import display
from rienda.core.text import numbered, scrub
from rienda.environment.host import read_regular
from rienda.forge.hosting import markdown
from rienda.forge.hosting.clone import IDENTITY, Clone, Entry
from rienda.forge.hosting.contract import Account, Actor, Ci, Comment, Issue, Label, Moved, Pull, Refused, Review
from rienda.forge.hosting.log import Log

T = TypeVar("T")

ISSUES = "issues"
_MACHINES: dict[Account, Actor] = {"agent": Actor("rienda", may_write=True), "reviewer": Actor("rienda-reviewer")}
_THE_FILE = Actor("the issue's own text")


class _Filed(Value, tag="filed"):
    """One that is `committed` was read from the base branch, and any other from the disk."""

    key: str
    path: str
    written: markdown.Written
    committed: bool = False


class _Commented(Value, tag="commented"):
    issue: str
    comment: Comment


class _Described(Value, tag="described"):
    """The first one of a branch opens its pull request, whose number follows from the order in the log."""

    branch: str
    base: str
    head: str
    author: str
    title: str
    body: str
    draft: bool


class _Labelled(Value, tag="labelled"):
    pull: int
    label: Label


class _Reviewed(Value, tag="reviewed"):
    pull: int
    review: Review


_Entry = _Filed | _Commented | _Described | _Labelled | _Reviewed


class LocalForge:
    """`folder` is for its log. It passes what it cannot read among the committed issues to `notify`."""

    token_variables = ()

    def __init__(self, clone: Clone, base: str, folder: str, notify: Callable[[str], None] = lambda _: None) -> None:
        self.base, self._clone, self._notify = base, clone, notify
        self._log: Log[_Entry] = Log(os.path.join(folder, "forge.jsonl"), _Entry)
        self._person: Actor | None = None
        self._blobs: dict[str, markdown.Written | None] = {}

    async def identity(self, account: Account) -> Actor | None:
        if account == "person" and self._person is None:
            name = scrub(await self._clone.git("config", "user.name", may_fail=True)).strip()
            self._person = Actor(name, is_person=True, may_write=True) if name else None
        return _MACHINES.get(account, self._person)

    async def tip(self, branch: str) -> str | None:
        return await self._clone.resolve(f"refs/heads/{branch}")

    async def push(self, commit: str, branch: str, *, replacing: str | None, by: Account) -> None:
        if (now := await self.tip(branch)) == commit:
            return
        if now != replacing:
            raise Moved(f"the branch {branch} holds someone else's commit")
        await self._move(branch, now, commit)

    async def issue(self, reference: str) -> Issue:
        """A key reads its file again. While that is gone or spoilt, the text is the last one that could be read."""
        if (filed := self._filed().get(reference)) is None:
            return self._from_disk(os.path.realpath(os.path.expanduser(reference)), reference)
        if not filed.committed:
            with contextlib.suppress(UsageError):
                return self._from_disk(os.path.join(self._clone.root, filed.path), filed.path)
        elif written := await self._committed(filed.path, await self._in_base(filed.path)):
            return self._file(filed.path, written, committed=True)
        return self._issue(filed)

    async def issues(self, label: str) -> list[Issue]:
        """Those in `issues/` on the base branch: to commit one there is to vouch for it."""
        found, folder = [], await self._in_base(ISSUES)
        listing = await self._clone.listing(folder.id) if folder and folder.is_folder else {}
        paths = {f"{ISSUES}/{name}": entry for name, entry in listing.items() if name.lower().endswith(".md")}
        for path, entry in paths.items():
            written = await self._committed(path, entry)
            if written and label.lower() in written.labels:
                self._follow_rename(path, written, lambda old: old.startswith(f"{ISSUES}/") and old not in paths)
                found.append(self._file(path, written, committed=True))
        return found

    async def comments(self, issue: str) -> list[Comment]:
        return [entry.comment for entry in self._all(_Commented) if entry.issue == issue]

    async def comment(self, issue: str, text: str, *, by: Account) -> None:
        self._log.append(_Commented(issue, Comment(await self._actor(by), text)))

    async def find_pull(self, branch: str) -> Pull | None:
        branches = list(self._pulls())
        return await self.pull(branches.index(branch) + 1) if branch in branches else None

    async def pull(self, number: int) -> Pull:
        """It is merged once the base holds its head, whoever did that, and closed if its branch is deleted."""
        entry = self._described(number)
        tip, base = await self.tip(entry.branch), await self.tip(entry.base)
        head = tip or entry.head
        merged = base is not None and await self._clone.fork_point(base, head) == head
        return Pull(
            number=number,
            link=f"git diff {entry.base}...{entry.branch}",
            branch=entry.branch,
            base=entry.base,
            head=head,
            author=entry.author,
            title=entry.title,
            body=entry.body,
            draft=entry.draft,
            state="merged" if merged else "open" if tip else "closed",
        )

    async def open_pull(self, branch: str, title: str, body: str, *, draft: bool = False, by: Account) -> Pull:
        if branch not in self._pulls():
            if (head := await self.tip(branch)) is None:
                raise RiendaError(f"there is no branch {branch} to open a pull request from")
            self._log.append(_Described(branch, self.base, head, (await self._actor(by)).name, title, body, draft))
        return await self.pull(list(self._pulls()).index(branch) + 1)

    async def describe(self, pull: int, title: str, body: str, *, by: Account) -> None:
        now = await self.pull(pull)
        self._log.append(_Described(now.branch, now.base, now.head, now.author, title, body, now.draft))

    async def labels(self, pull: int) -> list[Label]:
        return list({entry.label.name: entry.label for entry in self._all(_Labelled) if entry.pull == pull}.values())

    async def label(self, pull: int, name: str, *, head: str, by: Account) -> None:
        await self._require_at(self._described(pull).branch, head)
        self._log.append(_Labelled(pull, Label(name, await self._actor(by), head)))

    async def reviews(self, pull: int) -> list[Review]:
        return [entry.review for entry in self._all(_Reviewed) if entry.pull == pull]

    async def review(self, pull: int, text: str, *, commit: str, approves: bool, by: Account) -> None:
        self._log.append(_Reviewed(pull, Review(await self._actor(by), commit, approves, text)))

    async def ci(self, commit: str) -> Ci:
        return Ci()

    async def merge(self, pull: int, *, head: str, onto: str, by: Account) -> None:
        entry = self._described(pull)
        await self._require_at(entry.branch, head)
        await self._require_at(entry.base, onto)
        if entry.draft:
            raise Refused("the pull request is a draft")
        merged, conflicts = await self._clone.merged(onto, head, f"Merge {entry.branch}\n\n{entry.title}\n")
        if conflicts:
            raise Refused(f"{entry.branch} conflicts with {entry.base} in {', '.join(conflicts)}")
        await self._move(entry.base, onto, merged)

    async def close(self) -> None:
        pass

    async def _move(self, branch: str, old: str | None, new: str) -> None:
        """Where the branch is checked out, the files follow it, unless that would touch uncommitted work."""
        ref, git = f"refs/heads/{branch}", self._clone.host_git
        if old and self._is_being_rebased(ref):
            raise Refused(f"{branch} is being rebased")
        trees = (await self._clone.git("worktree", "list", "--porcelain", "-z")).split("\0\0") if old else []
        using = (tree.split("\0") for tree in trees if f"branch {ref}" in tree.split("\0"))
        folder = next(filter(os.path.isdir, (lines[0].removeprefix("worktree ") for lines in using)), None)
        if folder is None:
            await self._clone.git("update-ref", "--no-deref", ref, new, old or "", env=IDENTITY)
            return
        careful = ("--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", "--no-squash")
        try:
            await asyncio.to_thread(lambda: git(folder, "merge", "-q", *careful, new, env=git.without_filters(folder)))
        except RiendaError as error:
            raise Refused(f"{branch} is checked out in {folder}, and is left as it is: {error}") from None

    def _is_being_rebased(self, ref: str) -> bool:
        common = self._clone.repository.common_dir
        for pattern in ("rebase-*/head-name", "worktrees/*/rebase-*/head-name"):
            for name in glob.glob(pattern, root_dir=common):
                with contextlib.suppress(OSError):
                    if os.fsdecode(Path(common, name).read_bytes()).strip() == ref:
                        return True
        return False

    async def _require_at(self, branch: str, commit: str) -> None:
        if await self.tip(branch) != commit:
            raise Moved(f"{branch} is no longer at {commit[:12]}")

    async def _actor(self, account: Account) -> Actor:
        if actor := await self.identity(account):
            return actor
        raise UsageError("git does not know your name; set it with `git config user.name`")

    def _from_disk(self, path: str, name: str) -> Issue:
        try:
            data = read_regular(path, markdown.LARGEST)
        except OSError as error:
            raise UsageError(f"the issue {name} cannot be read: {error.strerror}") from None
        path, written = display(path, root := self._clone.root), markdown.parse(data, name)
        self._follow_rename(path, written, lambda old: not os.path.lexists(os.path.join(root, old)))
        return self._file(path, written, committed=False)

    async def _in_base(self, path: str) -> Entry | None:
        return await self._clone.entry(tip, path) if (tip := await self.tip(self.base)) else None

    async def _committed(self, path: str, entry: Entry | None) -> markdown.Written | None:
        if not (entry and entry.is_file):
            return None
        if entry.id not in self._blobs:
            try:
                self._blobs[entry.id] = markdown.parse(await self._clone.blob(entry.id), path)
            except UsageError as error:
                self._blobs[entry.id] = None
                self._notify(str(error))
        return self._blobs[entry.id]

    def _follow_rename(self, path: str, written: markdown.Written, is_gone: Callable[[str], bool]) -> None:
        """A new file with the text of one that is gone takes its key, or its work would be done a second time."""
        filed, path = self._filed().values(), scrub(path)
        if all(each.path != path for each in filed):
            old = next((each for each in filed if each.written == written and is_gone(each.path)), None)
            if old:
                self._log.append(_Filed(old.key, path, written, old.committed))

    def _file(self, path: str, written: markdown.Written, *, committed: bool) -> Issue:
        """A file keeps its key, and no other file with the same name gets it."""
        filed, path, stem = self._filed(), scrub(path), markdown.slug(Path(path).stem)
        own = (key for key, each in filed.items() if each.path == path)
        key = next(own, None) or next(key for key in numbered(stem) if key not in filed)
        if filed.get(key) != (entry := _Filed(key, path, written, committed)):
            self._log.append(entry)
        return self._issue(entry)

    def _issue(self, filed: _Filed) -> Issue:
        labels = tuple(Label(name, _THE_FILE) for name in filed.written.labels)
        return Issue(filed.key, filed.key, filed.written.title, filed.written.body, labels=labels)

    def _filed(self) -> dict[str, _Filed]:
        return {entry.key: entry for entry in self._all(_Filed)}

    def _pulls(self) -> dict[str, _Described]:
        return {entry.branch: entry for entry in self._all(_Described)}

    def _described(self, number: int) -> _Described:
        if not 0 < number <= len(pulls := self._pulls()):
            raise UsageError(f"there is no pull request {number}")
        return list(pulls.values())[number - 1]

    def _all(self, kind: type[T]) -> list[T]:
        return [entry for entry in self._log.entries() if isinstance(entry, kind)]
