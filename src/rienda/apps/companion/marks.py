"""Takes the hidden marks out of a reply as it streams, and keeps a visitor from writing one."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from rienda.core.text import from_json, scrub, to_json

_NAMES = ("declare", "verdict")
_STEMS = ("declar", "verdict")  # a model may inflect a name
_BRACKETS = (("<",), tuple("&lt;"))
# Controls, and what could hide inside a mark or reorder the text. The joiners stay: scripts and emoji need them.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]")
_FIRSTS = "<&{"  # of an opening
_MAY_OPEN = re.compile(f"[{_FIRSTS}]")
_CLOSING = re.compile(r"(?:<|&lt;)\s*+/\s*+(?:declar|verdict)\w*+ *+(?:>|&gt;|(?=[^>&]))", re.IGNORECASE)
_LONE_TAG = re.compile(rf"(?:<|&lt;)(?!\s*+/)(?:(?!{_CLOSING.pattern})[^>{{\n])*/>", re.IGNORECASE)
_TAG = re.compile(r"[^>{]*+>?\s*")
_DECLARATION = re.compile(r"<\s*declare\s*>(.*)<\s*/\s*declare\s*>", re.IGNORECASE | re.DOTALL)
_STRING = r'"(?:[^"\\]|\\.)*+"'
_OBJECT = re.compile(rf'\{{(?:{_STRING}|[^"{{}}])*+\}}', re.DOTALL)
_CLOSED = re.compile(rf'(?:{_STRING}|(?!{_CLOSING.pattern})[^"])*+{_CLOSING.pattern}', re.IGNORECASE | re.DOTALL)
_CUT_TAG = re.compile(r"(?:(?:<|&lt;)(?:/[a-z]*|[a-z]+))+\Z", re.IGNORECASE)


def mark(facts: dict[str, Any]) -> str:
    return f"<declare>{to_json(facts).decode()}</declare>"


def defused(message: str) -> str:
    """A visitor's text, with nothing in it that the model could take for a mark, or echo as one."""
    text = _UNSEEN.sub("", scrub(message))
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\uff1c", "<").replace("\ufe64", "<")
    return re.sub(r"(?i)(?:<|&lt;)(?=[\s/]*+(?:declar|verdict))", "\u2039", text).strip()


class Openings:
    """Every way in which a mark may begin: its tag, however mangled, or bare JSON that starts with a fact."""

    def __init__(self, facts: Iterable[str]) -> None:
        space = r"\s*+"
        ways = [[*bracket, "/?+", *stem] for bracket in _BRACKETS for stem in _STEMS]
        ways += [[*bracket, space, "/?+", space, *name, space, ">"] for bracket in _BRACKETS for name in _NAMES]
        ways += [[r"\{", space, '"', *fact, '"'] for fact in facts]
        self.whole = re.compile("|".join(map("".join, ways)), re.IGNORECASE)
        self.begun = re.compile(rf"(?:{'|'.join(map(_any_start, ways))})\Z", re.IGNORECASE)

    def undecided_from(self, text: str, end: int, known: int) -> int:
        """Where the unfinished openings before `end` begin. All count: taking a mark out joins its two sides.

        The first `known` characters have been found to be such openings.
        """
        while end > known:
            start = _last_first(text, end)
            if start < 0 or not self.begun.match(text, start, end):
                return end
            end = start
        return 0


def _last_first(text: str, end: int) -> int:
    return max(text.rfind(first, 0, end) for first in _FIRSTS)


def _any_start(atoms: Sequence[str]) -> str:
    return "(?:".join(atoms) + ")?" * (len(atoms) - 1)


class Stripper:
    """For one reply. What it shows and what it finds `declared` do not depend on how the reply was split.

    A broken mark is hidden like any other, and declares nothing.
    """

    def __init__(self, openings: Openings) -> None:
        self.declared: list[dict[str, Any]] = []
        self._openings, self._held = openings, ""
        self._known = 0  # so much of it is unfinished openings, which stay so while the one after them does
        self._space: str | None = None  # what was held back after the last word shown, once there is one

    def feed(self, text: str) -> str:
        """Returns what is now certain to be no part of a mark."""
        self._held += _UNSEEN.sub("", text)
        if not _MAY_OPEN.search(self._held):
            shown, self._held = self._held, ""
            return self._trimmed(shown)
        arriving = self._remove_marks(ended=False)
        certain = self._openings.undecided_from(self._held, arriving, self._known)
        shown, self._held = self._held[:certain], self._held[certain:]
        self._known = max(0, _last_first(self._held, arriving - certain))
        return self._trimmed(shown)

    def end(self) -> str:
        self._remove_marks(ended=True)
        last = self._openings.undecided_from(self._held, len(self._held), self._known)
        return self._trimmed(self._held[:last] + _CUT_TAG.sub("", self._held[last:]))

    def _remove_marks(self, ended: bool) -> int:
        """Returns where a mark that is still arriving begins, or else the length of what is held."""
        while opening := self._openings.whole.search(self._held, self._known):
            before, rest = self._held[: opening.start()], self._held[opening.start() :]
            if (length := _length(rest)) is None:
                if not ended:
                    return len(before)
                length = _length_of_unclosed(rest)
            self._read(rest[:length])
            self._held = before + rest[length:]
            self._known = min(self._known, max(0, _last_first(before, len(before))))
        return len(self._held)

    def _read(self, text: str) -> None:
        if declaration := _DECLARATION.fullmatch(text):
            try:
                facts = from_json(declaration[1])
            except ValueError:
                return
            if isinstance(facts, dict):
                self.declared.append(facts)

    def _trimmed(self, text: str) -> str:
        text = text.lstrip() if self._space is None else self._space + text
        if text:
            shown = text.rstrip()
            text, self._space = shown, text[len(shown) :]
        return text


def _length(text: str) -> int | None:
    """Of the mark that `text` starts with, if it is all there."""
    if text.startswith("{"):
        return found.end() if (found := _OBJECT.match(text)) else None
    return found.end() if (found := _LONE_TAG.match(text) or _CLOSED.match(text)) else None


def _length_of_unclosed(text: str) -> int:
    """At the end of the reply: up to its last closing tag, or the end of its JSON, or else all that is left."""
    if closings := list(_CLOSING.finditer(text)):
        return closings[-1].end()
    tag = _TAG.match(text)
    found = _OBJECT.match(text, tag.end() if tag else 0)
    return found.end() if found and text[found.end() :].strip() != "<" else len(text)
