"""Rules such as `bash(git push *)`, `read(secrets/**)` or a bare tool name."""

from __future__ import annotations

import re
import shlex
from fnmatch import fnmatchcase

from rienda.core.choices import Mode
from rienda.core.effects import ANY_TEXT, ANY_WORDS, Connect, Effect, Execute, Read, Transfer, Words, Write, is_known
from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Value
from rienda.core.globs import Glob, require_usable
from rienda.policy.endpoints import Endpoint
from rienda.policy.git import GitScope, commands_for

_PATH_KINDS: dict[str, type[Read | Write]] = {"read": Read, "write": Write, "edit": Write}


class Rule(Value):
    """With a pattern, a rule judges effects, whichever tool has them. Without one it matches a tool by name."""

    text: str
    name: str
    command: Words | None = None
    glob: Glob | None = None
    endpoints: tuple[Endpoint, ...] = ()
    git: GitScope | None = None

    @classmethod
    def parse(cls, text: str, workspace: str, home: str) -> Rule:
        found = re.fullmatch(r"([\w*.-]+)(?:\((.*)\))?", text.strip(), re.DOTALL)
        if not found or (found[2] is not None and not found[2].strip()):
            raise UsageError(f"the rule {text!r} cannot be read: write a tool's name, or bash(…), read(…) or write(…)")
        name, pattern = found[1], (found[2] or "").strip()
        if not pattern:
            return cls(text, name)
        if re.search(r"\)[,\s]+(bash|read|write|edit|network|git)\(", pattern):
            raise UsageError(f"{text!r} holds several rules; give each its own string")
        if name in _PATH_KINDS:
            require_usable(pattern)
            return cls(text, name, glob=Glob.parse(pattern, workspace, home))
        try:
            if name == "network":
                return cls(text, name, endpoints=tuple(Endpoint.parse(part.strip()) for part in pattern.split(",")))
            if name == "git":
                return cls(text, name, git=GitScope.parse(pattern))
        except ValueError as error:
            raise UsageError(f"the rule {text!r} cannot be read: {error}") from None
        if name != "bash":
            choice = did_you_mean(name, ["bash", "git", "network", *_PATH_KINDS])
            raise UsageError(f"the rule {text!r} has a pattern, which {name!r} does not take; {choice}")
        if pattern.endswith(":*"):
            raise UsageError(f"the rule {text!r} is ambiguous: write bash({pattern[:-2]} *) to match any arguments")
        if re.search(r"[;|&<>]", re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", pattern)):
            raise UsageError(f"the rule {text!r} would never match: each command and redirection is judged on its own")
        try:
            return cls(text, name, command=tuple(shlex.split(pattern)))
        except ValueError as error:
            raise UsageError(f"the rule {text!r} cannot be read: {str(error).lower()}") from None

    @property
    def on_reads(self) -> bool:
        return self.glob is not None and self.name == "read"

    def permits(self, tool: str, effect: Effect) -> bool:
        """Whether the rule matches beyond doubt, as an `allow` rule must."""
        if isinstance(effect, Connect):  # leave to use a tool is no leave for it to cross the boundary
            return any(endpoint.covers(effect) for endpoint in self.endpoints)
        if self.git:
            return self.git.covers(effect)
        if isinstance(effect, Transfer):  # `bash(git *)` is too loose to hand out credentials
            if self.command is None or self.command[:2] != ("git", effect.direction) or effect.destructive:
                return False
            return all(_matches(self.command, words) for words in commands_for(effect))
        if self.command is not None:
            if not isinstance(effect, Execute):
                return False
            # Variables can change what any program does, so a rule covers them only by naming them.
            names_variables = "=" in self.command[0] or self.command == ("*",)
            words = (*effect.assignments, *effect.words)
            return (names_variables or not effect.assignments) and _matches(self.command, words)
        if self.glob is not None:
            return isinstance(effect, _PATH_KINDS[self.name]) and self.glob.matches(effect.target.path)
        return not self.endpoints and fnmatchcase(tool, self.name)

    def catches(self, tool: str, effect: Effect) -> bool:
        """Whether the rule matches under any spelling, as is enough for `deny` and `ask`."""
        if isinstance(effect, Connect):
            return self.text == "network" or any(endpoint.catches(effect) for endpoint in self.endpoints)
        if self.git:
            return self.git.catches(effect)
        if isinstance(effect, Transfer):
            typed = commands_for(effect) if effect.remote else ()  # without one, the command itself is at hand
            return self.text == "git" or any(self.command and _matches(self.command, words) for words in typed)
        if self.command is not None and isinstance(effect, Execute):
            return any(_matches(self.command, words) for words in _spellings(effect))
        if self.text == "bash" and isinstance(effect, Execute):  # a command is one, whichever tool runs it
            return True
        if self.glob is not None and isinstance(effect, _PATH_KINDS[self.name]):
            return self.glob.matches(effect.target.named) or self.glob.matches(effect.target.path)
        return self.permits(tool, effect)

    def might_catch(self, effect: Effect) -> bool:
        """Whether the words that only the running shell knows could make the rule match."""
        if self.command is None or not isinstance(effect, Execute):
            return False
        return any(_might_match(self.command, words) for words in _spellings(effect) if not is_known("".join(words)))


def _spellings(command: Execute) -> set[Words]:
    return {command.words, (*command.assignments, *command.words), *command.spellings}


def _matches(pattern: Words, words: Words) -> bool:
    """A `*` matches any text, also across words, and a last word `*` also matches no word. No word holds a NUL."""
    text = "\0".join(words) + "\0"
    first, *pieces = ("\0".join(pattern) + "\0" * (pattern[-1] != "*")).split("*")
    if not text.startswith(first):
        return False
    if not pieces:
        return text == first
    at = len(first)
    for piece in pieces[:-1]:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text.endswith(pieces[-1], at)


def _might_match(pattern: Words, words: Words) -> bool:
    """`git $verb` and `$tool push` might be `git push`, and so might `$command`. `$python -m pytest` is not."""
    written = tuple(word for word in words if word != ANY_WORDS)  # a variable may be empty: `$sudo git push`
    if not written or _matches(pattern, written):
        return True
    start = "\0".join(pattern).partition("*")[0].rstrip("\0").split("\0")
    pairs = list(zip(start, words, strict=False))
    unknown = [(wanted, word) for wanted, word in pairs if wanted != word]
    enough_words = len(words) >= len(start) or any(ANY_WORDS in word for word in words)
    return enough_words and 0 < len(unknown) < len(pairs) and all(_might_be(*pair) for pair in unknown)


def _might_be(wanted: str, word: str) -> bool:
    """A quoted variable or a file pattern is data: it is taken for a name, but not for an option or for `/`."""
    if word == ANY_TEXT and not wanted[:1].isalnum():
        return False
    return not is_known(word) and _matches((re.sub(f"[{ANY_TEXT}{ANY_WORDS}]+", "*", word),), (wanted,))


class Policy(Value):
    """A session that has switched to `mode` keeps the configured one `beneath` it, and a call must satisfy both."""

    mode: Mode = "auto"
    allow: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()
    beneath: Mode = "auto"

    def is_in(self, mode: Mode) -> bool:
        return mode in (self.mode, self.beneath)
