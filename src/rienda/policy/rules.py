"""Rules such as `bash(git push *)`, `read(secrets/**)` or a bare tool name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Literal

from rienda.core.effects import Effect, Execute, Read, Write
from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Value
from rienda.core.globs import Glob

Mode = Literal["auto", "ask", "read-only", "listed"]
Words = Sequence[str | None]

_PATH_KINDS: dict[str, type[Read | Write]] = {"read": Read, "write": Write, "edit": Write}


class Rule(Value):
    """With a pattern, a rule judges effects, whichever tool has them. Without one it matches a tool by name."""

    text: str
    name: str
    command: str | None = None
    glob: Glob | None = None

    @classmethod
    def parse(cls, text: str, workspace: str, home: str) -> Rule:
        found = re.fullmatch(r"\s*([\w*.-]+)(?:\((.*\S.*)\))?\s*", text, re.DOTALL)
        if not found:
            raise UsageError(f"the rule {text!r} cannot be read: write a tool's name, or bash(…), read(…) or write(…)")
        name, pattern = found[1], (found[2] or "").strip()
        if not pattern:
            return cls(text, name)
        if name in _PATH_KINDS:
            return cls(text, name, glob=Glob.parse(pattern, workspace, home))
        if name != "bash":
            choice = did_you_mean(name, ["bash", *_PATH_KINDS])
            raise UsageError(f"the rule {text!r} has a pattern, which {name!r} does not take; {choice}")
        if pattern.endswith(":*"):
            raise UsageError(f"the rule {text!r} is ambiguous: write bash({pattern[:-2]} *) to match any arguments")
        if re.search(r"\s(&&|\|\|?)\s|;\s", pattern):
            raise UsageError(f"the rule {text!r} would never match: rules judge each command of a chain on its own")
        return cls(text, name, command=" ".join(pattern.split()))

    @property
    def on_reads(self) -> bool:
        return self.glob is not None and self.name == "read"

    def permits(self, tool: str, effect: Effect) -> bool:
        """Whether the rule matches beyond doubt, as an `allow` rule must."""
        if self.command is not None:
            return isinstance(effect, Execute) and _matches(self.command, effect.words)
        if self.glob is not None:
            return isinstance(effect, _PATH_KINDS[self.name]) and self.glob.matches(effect.target.path)
        return fnmatchcase(tool, self.name)

    def catches(self, tool: str, effect: Effect) -> bool:
        """Whether the rule matches under any spelling, as is enough for `deny` and `ask`."""
        if self.command is not None and isinstance(effect, Execute):
            return any(_matches(self.command, words) for words in _spellings(effect))
        if self.glob is not None and isinstance(effect, _PATH_KINDS[self.name]):
            return self.glob.matches(effect.target.named) or self.glob.matches(effect.target.path)
        return self.permits(tool, effect)

    def might_catch(self, effect: Effect) -> bool:
        """Whether the words that only the running shell knows could make the rule match."""
        if self.command is None or not isinstance(effect, Execute):
            return False
        fixed, wild, _ = self.command.partition("*")
        for words in _spellings(effect):
            if None in words:
                known = "".join(f"{word} " for word in words[: words.index(None)])
                if f"{fixed} ".startswith(known) or (wild and known.startswith(fixed)):
                    return True
        return False


def _spellings(command: Execute) -> Iterable[Words]:
    for words in (command.words, *command.wrapped):
        yield words
        if words and words[0] and "/" in words[0]:
            yield (os.path.basename(words[0]), *words[1:])


@cache
def _command_regex(pattern: str) -> re.Pattern[str]:
    body = ".*".join(map(re.escape, pattern.removesuffix(" *").split("*")))
    return re.compile(body + ("(?: .*)?" if pattern.endswith(" *") else ""), re.DOTALL)


def _matches(pattern: str, words: Words) -> bool:
    """Only a `*` can match an unknown word."""
    return bool(_command_regex(pattern).fullmatch(" ".join("\0" if word is None else word for word in words)))


class Policy(Value):
    mode: Mode = "auto"
    allow: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()
