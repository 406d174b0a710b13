"""Offers an attempt's branch to a person, as a draft pull request."""

from rienda.core.errors import UsageError
from rienda.forge.hosting import inert
from rienda.forge.hosting.clone import Clone
from rienda.forge.hosting.contract import Account, Forge, Pull


class Drafts:
    """They come from the agent's account, or else from the person's."""

    def __init__(self, clone: Clone, forge: Forge) -> None:
        self._clone, self._forge = clone, forge

    async def require_published(self, commit: str) -> None:
        """A branch takes all the commits below it along, and only the proposal is meant to leave this machine."""
        await self._author()
        base = self._forge.base
        if (tip := await self._forge.tip(base)) is None:
            raise UsageError(f"there is no branch {base} for the pull request to go into")
        if await self._clone.fork_point(tip, commit) != commit:
            raise UsageError(f"HEAD has commits that the forge's {base} lacks; push them first, or name another --base")

    async def open(self, branch: str, text: str) -> Pull:
        """The first line of `text` is the title. A draft that a person has closed is not opened again."""
        if found := await self._forge.find_pull(branch):
            return found
        (title, _, body), author = text.partition("\n"), await self._author()
        commit = await self._clone.resolve(f"refs/heads/{branch}")
        assert commit
        await self._forge.push(commit, branch, replacing=None, by=author)
        return await self._forge.open_pull(branch, inert.line(title), body.strip(), draft=True, by=author)

    async def _author(self) -> Account:
        if await self._forge.identity("agent"):
            return "agent"
        if await self._forge.identity("person"):
            return "person"
        raise UsageError("a pull request needs the agent's credential or yours, and only the reviewer's is set")
