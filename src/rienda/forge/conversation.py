"""One git command's business with a remote: the question to the person, and then the transfer."""

import re

from rienda.core.effects import RefChange, Transfer
from rienda.core.errors import RiendaError
from rienda.core.text import without_credentials
from rienda.environment.services import Gate
from rienda.forge.remotes import Remote
from rienda.forge.requests import Fetch, List, Push, Reply, Update
from rienda.forge.stage import REMOTE, Stage

_MOST_COMMITS_SHOWN, _MOST_REFS_WITH_COMMITS = 10, 5
_PARENTS = re.compile(rb"tree \w+\n((?:parent \w+\n)*)")
_PUSH_STATUS = re.compile(r"^([ +\-*!=])\t[^\t:]*:(\S+)\t[^(\n]*(?:\((.*)\))?$", re.MULTILINE)


class Conversation:
    def __init__(self, remote: Remote, stage: Stage, gate: Gate) -> None:
        self._remote, self._stage, self._gate = remote, stage, gate
        self._may_fetch = False
        self._push_url = ""
        self._standing: dict[str, str] | None = None  # its refs, before a push
        self._delivered: set[str] = set()

    async def answer(self, request: List | Fetch | Push) -> Reply:
        """Raises RiendaError with what git is to print."""
        if isinstance(request, List):
            return await (self._list_for_push(request.url) if request.for_push else self._list())
        await self._stage.borrow_objects()
        if request.shallow:
            self._stage.put("shallow", request.shallow)
        return await (self._fetch(request) if isinstance(request, Fetch) else self._push(request))

    async def _require(self, transfer: Transfer) -> None:
        if refusal := await self._gate(transfer):
            raise RiendaError(refusal)

    async def _require_fetch(self) -> None:
        if not self._may_fetch:
            await self._require(Transfer("fetch", self._remote.name, without_credentials(self._remote.fetch_url)))
            self._may_fetch = True

    def _pushing(self, changes: tuple[RefChange, ...] = (), preview: str = "") -> Transfer:
        return Transfer("push", self._remote.name, without_credentials(self._push_url), changes, preview)

    async def _refs(self, url: str, option: str) -> list[tuple[str, str]]:
        listed = (await self._stage.reach(self._remote, url, "ls-remote", option, REMOTE)).checked()
        return re.findall(r"^(.+)\t(.+)$", listed, re.MULTILINE)

    async def _list(self) -> Reply:
        await self._require_fetch()
        values: dict[str, str] = {}
        for value, ref in await self._refs(self._remote.fetch_url, "--symref"):
            values.setdefault(ref, value.replace("ref: ", "@"))  # a symbolic ref comes twice, its target first
        return Reply([f"{value} {ref}" for ref, value in values.items()])

    async def _list_for_push(self, named: str) -> Reply:
        self._push_url = self._remote.push_url(named)
        await self._require(self._pushing())
        self._standing = {ref: value for value, ref in await self._refs(self._push_url, "--refs")}
        return Reply([f"{value} {ref}" for ref, value in self._standing.items()])

    async def _fetch(self, request: Fetch) -> Reply:
        await self._require_fetch()
        self._stage.put("packed-refs", (f"{name} refs/have/{name}" for name in sorted(set(request.haves))))
        options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--stdin"]
        if request.depth:
            options.append(f"--{'deepen' if request.deepen else 'depth'}={request.depth}")
        url = self._remote.fetch_url
        ran = await self._stage.reach(self._remote, url, "fetch", *options, REMOTE, input=request.wants)
        ran.checked()
        packs = {str(path) for path in self._stage.folder.glob("objects/pack/*.pack")} - self._delivered
        self._delivered |= packs
        shallow = self._stage.folder / "shallow"
        return Reply(
            [], ran.messages, packs=sorted(packs), shallow=shallow.read_text().split() if shallow.exists() else []
        )

    async def _push(self, request: Push) -> Reply:
        if (standing := self._standing) is None:
            raise RiendaError("a push must begin by listing the remote's refs")
        changes = {ref: await self._change(ref, standing.get(ref), update) for ref, update in request.updates.items()}
        behind = [ref for ref, change in changes.items() if change.kind == "forced" and not request.updates[ref].force]
        statuses = {ref: f"error {ref} fetch first" for ref in behind}
        going = {ref: change for ref, change in changes.items() if ref not in statuses}
        if not going or (behind and request.atomic):
            return Reply([*statuses.values(), *(f"error {ref} atomic push failed" for ref in going)])
        if not request.dry_run:
            await self._require(self._pushing(tuple(going.values()), await self._preview(request, going, standing)))
        options = [f"--push-option={option}" for option in request.options]
        options += ["--atomic"] * request.atomic + ["--dry-run"] * request.dry_run
        # A lease, so that nothing is lost but what the person was shown.
        options += [f"--force-with-lease={ref}:{standing.get(ref, '')}" for ref in going]
        refspecs = [f"{request.updates[ref].new or ''}:{ref}" for ref in going]
        ran = await self._stage.reach(self._remote, self._push_url, "push", "--porcelain", *options, REMOTE, *refspecs)
        for flag, ref, why in _PUSH_STATUS.findall(ran.output):
            if flag == "!":
                statuses[ref] = f"error {ref} {why or 'rejected'}"
            statuses.setdefault(ref, f"ok {ref} forced update" if flag == "+" else f"ok {ref}")
        if not any(statuses.get(ref, "").startswith("error") for ref in going):
            ran.checked()
        return Reply(list(statuses.values()), "".join(re.findall(r"(?m)^(?:remote|fatal):.*\n", ran.messages)))

    async def _change(self, ref: str, old: str | None, update: Update) -> RefChange:
        name = ref.removeprefix("refs/heads/")
        if update.new is None or old is None:
            return RefChange(name, "new" if update.new else "deleted")
        ahead = not ref.startswith("refs/tags/") and await self._descends(update.new, old)
        return RefChange(name, "ahead" if ahead else "forced")

    async def _descends(self, new: str, old: str) -> bool:
        """Git only proposes the way from one to the other, since commands can write what it reads."""
        way = await self._stage.look("rev-list", "--topo-order", "--ancestry-path", f"{old}..{new}")
        reached = {new}
        for name, content in await self._stage.commits(way.output.split()):
            if name in reached and (parents := _PARENTS.match(content)):
                reached.update(parents[1].decode().split()[1::2])
        return old in reached

    async def _preview(self, request: Push, changes: dict[str, RefChange], standing: dict[str, str]) -> str:
        """Each ref, with the commits that the remote would gain (+) and that the ref would lose (-)."""
        lines = [f"push option: {option}" for option in request.options]
        for number, (ref, change) in enumerate(changes.items()):
            old, new = standing.get(ref), request.updates[ref].new
            lines.append(f"{change.name}: {change.kind}, {(old or 'nothing')[:10]} -> {(new or 'nothing')[:10]}")
            if new and number < _MOST_REFS_WITH_COMMITS:
                lines += await self._commits("+", new, [old] if old else list(standing.values()))
                if old and change.destructive:
                    lines += await self._commits("-", old, [new]) or ["- commits that were never fetched"]
        return "\n".join(lines)

    async def _commits(self, sign: str, tip: str, beyond: list[str]) -> list[str]:
        revisions = [tip, *(f"^{name}" for name in beyond)]
        log = await self._stage.look(
            "log", "--ignore-missing", "--format=%h %<(100,trunc)%s", "--stdin", input=revisions
        )
        commits = log.output.split("\n")[:-1]
        shown = [f"{sign} {commit.rstrip()}" for commit in commits[:_MOST_COMMITS_SHOWN]]
        return shown + [f"{sign} and {len(commits) - len(shown):,} more"] * (len(commits) > len(shown))
