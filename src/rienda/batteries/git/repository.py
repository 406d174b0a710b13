"""Git, run in the sandbox as the model's would be. The person has chosen each command, so none asks again."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rienda import ToolError
from rienda.batteries.git.status import Change, Status, unquoted

if TYPE_CHECKING:
    from rienda import ExtensionAPI

# Whatever the repository's settings say, a diff is plain, whole, and made by git itself.
_DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv", "--no-relative", "--ignore-submodules=dirty")
_MOST_NEW_FILES = 50  # whose content one diff shows
_RECENT = 12
_BETWEEN_MESSAGES = "-- end of message --"


class Repository:
    def __init__(self, api: ExtensionAPI, top: str, prefix: str) -> None:
        self._api, self._top = api, top
        self._prefix = prefix  # the working folder, from the top

    @classmethod
    async def find(cls, api: ExtensionAPI) -> Repository:
        *_, top, prefix = f"\n{await _run(api, 'git rev-parse --show-toplevel --show-prefix')}".split("\n")[:-1]
        return cls(api, top, prefix)

    async def status(self) -> Status:
        flags = ("--porcelain=v2", "--branch", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty")
        return Status.parse(await self._git("status", *flags))

    def from_the_top(self, path: str) -> str:
        """Of a path that is absolute, or starts from the working folder."""
        return os.path.relpath(os.path.join(self._top, self._prefix, path), self._top)

    def hides(self, change: Change) -> bool:
        """Whether its content is hidden from the model. Git would show the staged version all the same."""
        here = self._api.project
        top = here.workspace if here and here.workspace and here.settings.sandbox.command else self._top
        return not self._api.may_read(os.path.join(top, change.path))

    async def staged_diff(self, changes: Sequence[Change]) -> str:
        return await self._diff(changes, "--cached", "--find-renames")

    async def unstaged_diff(self, changes: Sequence[Change]) -> str:
        tracked = await self._diff([change for change in changes if change.letter != "?"])
        new = [c.path for c in changes if c.letter == "?" and not c.path.endswith("/") and not self.hides(c)]
        if not new:
            return tracked
        paths = ("./-" if path == "-" else path for path in new[:_MOST_NEW_FILES])  # or it would be standard input
        lines = [self._line(*_DIFF, "--no-index", "--", "/dev/null", path) for path in paths]
        more = f"[{len(new) - _MOST_NEW_FILES} more new files are not shown.]" * (len(new) > _MOST_NEW_FILES)
        return tracked + await _run(self._api, "; ".join([*lines, "true"])) + more  # git exits with 1 for a difference

    async def stage(self, changes: Iterable[Change]) -> None:
        await self._git("add", "--", *_exactly(changes))

    async def unstage(self, changes: Iterable[Change]) -> None:
        await self._git("reset", "--quiet", "--", *_exactly(changes))

    async def recent_messages(self) -> list[str]:
        flags = (f"-{_RECENT}", "--no-merges", "--no-show-signature", f"--format=%B{_BETWEEN_MESSAGES}")
        return [text.strip() for text in (await self._git("log", *flags)).split(_BETWEEN_MESSAGES) if text.strip()]

    async def is_merging(self) -> bool:
        asked = self._line("rev-parse", "--quiet", "--verify", "MERGE_HEAD")
        return bool(await _run(self._api, f"{asked} || true"))

    async def commit(self, message: str) -> str:
        """What git and the hooks printed. A line that starts with # stays in the message."""
        return await self._git("commit", "--quiet", "--cleanup=whitespace", f"--message={message}")

    async def last_commit(self) -> tuple[str, str, list[Change]]:
        """Its short name, its message, and what it changed."""
        flags = ("--raw", "--root", "--no-abbrev", "--no-renames", "--no-show-signature", "--ignore-submodules=dirty")
        printed = await self._git("log", "-1", *flags, f"--format=%H%n%B{_BETWEEN_MESSAGES}")
        head, _, files = printed.rpartition(_BETWEEN_MESSAGES)
        _, name, message = re.split(r"(?m)^([0-9a-f]{40,})\n", head, maxsplit=1)  # a warning may come first
        rows = re.findall(r"(?m)^:\d+ (\d+) \w+ (\w+) (\w)\t(.+)", files)
        changes = [Change(unquoted(path), letter, f"{mode} {blob}") for mode, blob, letter, path in rows]
        return name[:10], message.strip(), changes

    async def take_back(self, head: str | None) -> None:
        """Returns the branch to `head`. What the last commit held stays staged."""
        await (self._git("reset", "--soft", head) if head else self._git("update-ref", "-d", "HEAD"))

    async def _diff(self, changes: Sequence[Change], *flags: str) -> str:
        shown = [change for change in changes if not self.hides(change)]
        hidden = [change for change in changes if self.hides(change)]
        notes = "".join(f"[{change.name} is hidden from the model, so its diff is not shown.]\n" for change in hidden)
        # A path also stands for what is under it, if a file has become a folder.
        paths = (*_exactly(shown), *_exactly(hidden, "exclude,"))
        return notes + (await self._git(*_DIFF, *flags, "--", *paths) if shown else "")

    async def _git(self, *words: str) -> str:
        return await _run(self._api, self._line(*words))

    def _line(self, *words: str) -> str:
        return " ".join(map(_quoted, ("git", *(("-C", self._top) if self._prefix else ()), *words)))


async def _run(api: ExtensionAPI, line: str) -> str:
    if (output := await api.run(line, by_person=True)).error:
        raise ToolError(re.sub(r"\n\[Exit code \d+\]$", "", output.text.strip()))
    return output.text


def _exactly(changes: Iterable[Change], magic: str = "") -> list[str]:
    """As pathspecs in which no character is special."""
    return [f":({magic}literal){change.path}" for change in changes]


def _quoted(word: str) -> str:
    """A command is text, so a name's bytes that are not UTF-8 are written as the shell's escapes."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"'$'\\{ord(byte[0]) - 0xDC00:o}''", shlex.quote(word))
