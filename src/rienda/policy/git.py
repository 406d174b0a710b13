"""Which git commands are everyday ones, and what a `git(…)` rule covers."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rienda.core.effects import Effect, Execute, GitAction, RefChange, Transfer, Words
from rienda.core.events import Value
from rienda.core.text import first_few
from rienda.policy.programs import git_action, program

_ACTIONS = ("write", "fetch", "push", "force-push")

_EVERYDAY = frozenset(
    """
    add am apply bisect branch checkout cherry-pick clean commit describe diff fetch log ls-files ls-remote merge mv
    notes pull push rebase reflog remote reset restore rev-parse revert rm show stage stash status submodule switch tag
    update-index
""".split()
)
# Global options and variables that name no program. Words are joined by NUL, which none of them holds.
_IDLE_EDITOR = r"editor=(true|:|cat)"
_PLAIN_OPTIONS = re.compile(
    rf"(\0(--no-pager|-P|-C\0[^\0]*|-c\0((user|color|advice|commit|pull)\.[^\0]*|(core|sequence)\.{_IDLE_EDITOR})))*"
)
_PLAIN_VARIABLE = re.compile(rf"(?is)(GIT_(AUTHOR|COMMITTER)_\w+|TZ|LANG|LC_\w+)=.*|(GIT_(SEQUENCE_)?)?{_IDLE_EDITOR}")
# With these it runs a program, or wipes out the way back to discarded commits.
_NOT_EVERYDAY = {
    "bisect": "run",
    "rebase": r"-[a-z]*x.*|--ex.*",
    "reflog": "delete|expire",
    "submodule": "foreach",
    **dict.fromkeys(("fetch", "ls-remote", "pull", "push"), r"--(upl|rece|ex(?!it)).*"),
}
_SETS_UPSTREAM = r"-[a-z]*u[a-z]*|--set-u.*"
_DELETES = r":.*|-[a-z]*d[a-z]*|--(delete|mirror|prune).*"
_DESTRUCTIVE = rf"{_DELETES}|\+.*|-[a-z]*f[a-z]*|--force.*"
# Their operands are judged as paths, so they cannot touch a git folder unnoticed.
_FILE_COMMANDS = frozenset("cp mkdir mv rm rmdir sed tee touch".split())


def everyday_action(words: Words, assignments: Words) -> GitAction | None:
    """None for anything but git itself, and for a command that would run a program of the caller's choosing."""
    action = git_action(words) if words[:1] == ("git",) else ()
    if not action or action[0] not in _EVERYDAY or not all(map(_PLAIN_VARIABLE.fullmatch, assignments)):
        return None
    options = "".join(f"\0{word}" for word in words[1 : -len(action)])
    if not _PLAIN_OPTIONS.fullmatch(options) or _has(action, _NOT_EVERYDAY.get(action[0], "(?!)")):
        return None
    return "push" if action[0] == "push" else "fetch" if action[0] in ("fetch", "ls-remote") else "write"


def may_set_upstream(words: Words) -> bool:
    """Whether the command may record in git's configuration which remote branch a local one follows."""
    action = git_action(words)
    if action[0] in ("fetch", "pull", "push"):
        return _has(action, _SETS_UPSTREAM)
    return action[0] in ("branch", "checkout", "switch")


def is_plain_push(words: Words) -> bool:
    """All that it changes in the repository is the record of where the remote's branches stand.

    To forget one, git also rewrites `packed-refs`.
    """
    return (action := git_action(words))[0] == "push" and not may_set_upstream(words) and not _has(action, _DELETES)


def visible_transfer(words: Words) -> Transfer | None:
    """What the words alone tell of a fetch or a push, for where nothing stands between git and its remote."""
    action = git_action(words) if program(words) == "git" else ()
    if action[:1] == ("push",):
        return Transfer("push", changes=(RefChange("refs", "forced"),) if _has(action, _DESTRUCTIVE) else ())
    return Transfer("fetch") if action and action[0] in ("fetch", "ls-remote", "pull") else None


def may_share_repository(command: Execute) -> bool:
    """Whether it may run on a line for which git's folder is open."""
    return command.git is not None or (not command.assignments and "".join(command.words[:1]) in _FILE_COMMANDS)


def _has(action: Words, word: str) -> bool:
    return any(map(re.compile(word, re.DOTALL).fullmatch, action[1:]))


class GitScope(Value):
    """What `git(push origin)` names. No `remote` means any."""

    action: str
    remote: str = ""

    @classmethod
    def parse(cls, text: str) -> GitScope:
        action, *remote = text.split()
        if action not in _ACTIONS or len(remote) > (action != "write") or "*" in text:
            raise ValueError("write git(write), or git(fetch), git(push) or git(force-push) with an optional remote")
        return cls(action, *remote)

    def covers(self, effect: Effect) -> bool:
        """Leave to fetch or push includes the command that does it, whose transfer is judged when it happens."""
        if isinstance(effect, Execute):
            if self.action == "write":
                return effect.git is not None and bool(effect.repository or effect.tracking)
            return effect.git == self._direction
        if not isinstance(effect, Transfer) or effect.direction != self._direction:
            return False
        return self.remote in ("", effect.remote) and (self.action == "force-push" or not effect.destructive)

    def catches(self, effect: Effect) -> bool:
        if isinstance(effect, Execute):
            return self.action == "write" and bool(effect.repository)
        if not isinstance(effect, Transfer) or effect.direction != self._direction:
            return False
        same_remote = not effect.remote or self.remote in ("", effect.remote)  # one that is not known could be any
        return same_remote and (self.action != "force-push" or effect.destructive)

    @property
    def _direction(self) -> str:
        return self.action.removeprefix("force-")


def commands_for(transfer: Transfer) -> Iterator[Words]:
    """The usual ways to type it, so that a `bash(…)` rule holds for a transfer that a script makes."""
    verb, remote = ("git", transfer.direction), transfer.remote
    if not transfer.changes:
        yield (*verb, remote)
    for change in transfer.changes:
        yield (*verb, remote, change.name)
        for flag in {"forced": ("--force", "-f"), "deleted": ("--delete", "-d")}.get(change.kind, ()):
            yield (*verb, flag, remote, change.name)
            yield (*verb, remote, flag, change.name)
            yield (*verb, remote, change.name, flag)


def rule_for_transfer(transfer: Transfer) -> str:
    """Empty for a push that loses commits: that should be no habit."""
    sayable = re.fullmatch(r"[\w./-]+", transfer.remote) and not transfer.destructive
    return f"git({transfer.direction} {transfer.remote})" if sayable else ""


def described(transfer: Transfer) -> str:
    remote = f"{transfer.remote} ({transfer.url})" if transfer.url else transfer.remote or "a remote"
    if transfer.direction == "fetch":
        return f"fetching from {remote}"
    worst_first = sorted(transfer.changes, key=lambda change: not change.destructive)
    names = [change.name + ("" if change.kind == "ahead" else f" ({change.kind})") for change in worst_first]
    listed = first_few(names, 5)
    return f"pushing {listed} to {remote}" if listed else f"pushing to {remote}"
