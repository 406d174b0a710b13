"""Puts what follows a slash command into its text, in the forms that Pi, Codex and Claude Code have taught people."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Literal

# "pi" has every form. The others leave the shell's own forms alone, and "skill" also $1, which examples are full of.
Dialect = Literal["pi", "claude", "skill"]

_PLACEHOLDER = re.compile(
    r"""\$(?: ARGUMENTS\[(?P<index>\d{1,3})\]
            | (?P<digit>\d)(?![\dA-Za-z]|[.,]\d)  # not a price
            | (?P<name>@|[A-Za-z_]\w*)
            | \{(?P<braced>@|\w{1,64})(?: :-(?P<default>[^}]*) | :(?P<start>\d{1,3})(?::(?P<count>\d{1,3}))? )?\} )""",
    re.VERBOSE | re.ASCII,
)
# A quotation mark counts only at the start of a word or after =, so that "don't" is a word like any other.
_WORD = re.compile(r"""(\w+=)?(?:"([^"]*)"|'([^']*)'|“([^”]*)”)(?!\S)|(\S+)""")
_SHELL_QUOTING = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(['"])""", re.DOTALL)


class Arguments:
    """For one use of `template`. `names` are those that it gives to its positions. `used`: whether any had a place."""

    def __init__(
        self, typed: str, template: str, dialect: Dialect, names: Sequence[str], constants: Mapping[str, str]
    ) -> None:
        self._typed, self._dialect, self._constants = typed.strip(), dialect, constants
        self._words = ["".join(parts) for parts in _WORD.findall(typed)]
        pairs = (word.split("=", 1) for word in self._words if re.match(r"[A-Z]\w*=", word))
        self._named = {name: [value] for name, value in pairs if dialect == "pi"}
        self._named |= {name: self._words[at : at + 1] for at, name in enumerate(names)}
        # Claude Code once counted from 1, and now counts from 0. A text that means the second uses $0.
        from_zero = dialect == "claude" and any(found["digit"] == "0" for found in _PLACEHOLDER.finditer(template))
        self._first = 0 if from_zero else 1
        self.used = False

    def in_prose(self, text: str) -> str:
        def fill(found: re.Match[str]) -> str:
            if (words := self._lookup(found)) is None:
                return found[0]
            return self._typed if words is self._words and "ARGUMENTS" in found[0] else " ".join(words)

        return _PLACEHOLDER.sub(fill, text)

    def in_command(self, command: str) -> str:
        """An argument stays text, whatever it holds. Raises ValueError where that cannot be made sure of."""

        def fill(found: re.Match[str]) -> str:
            if (words := self._lookup(found)) is None:
                return found[0]
            before = command[: found.start()]
            if shlex.join(words) == " ".join(words):
                return " ".join(words)
            if any(nesting in before for nesting in ("$(", "$'", "${", "`", "<<", "#")) or before.endswith("\\"):
                raise ValueError(f"{' '.join(words)!r} cannot be quoted safely inside `{command}`")
            mark = next((piece[1] for piece in _SHELL_QUOTING.finditer(before) if piece[1]), "")
            return mark + shlex.quote(" ".join(words)) + mark if mark else shlex.join(words)

        return _PLACEHOLDER.sub(fill, command)

    def _lookup(self, found: re.Match[str]) -> list[str] | None:
        """The words that a placeholder stands for, or None if it is only text."""
        key = found["digit"] or found["name"] or found["braced"]
        if key in self._constants:
            return [self._constants[key]]
        if (words := self._given(key, found)) is None:
            return None
        self.used = True
        if found["start"]:
            words = words[max(int(found["start"]) - 1, 0) :][: int(found["count"]) if found["count"] else None]
        return [found["default"]] if found["default"] and not any(words) else words

    def _given(self, key: str, found: re.Match[str]) -> list[str] | None:
        if found["index"]:
            return self._words[int(found["index"]) :][:1]
        if key == "ARGUMENTS" or (key == "@" and self._dialect == "pi"):
            return self._words
        if not key.isdigit() or (at := int(key) - self._first) < 0:
            return self._named.get(key)
        if self._dialect == "pi":
            return self._words[at : at + 1]
        return self._words[at : at + 1] or None if self._dialect == "claude" and found["digit"] else None
