"""The string values in a call's arguments, decoded while their JSON is still arriving."""

import re
from collections.abc import Iterator

_STRUCTURE = re.compile(r'["{}\[\],]')
_INSIDE = re.compile(r'[^"\\]+|"|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\.', re.DOTALL | re.ASCII)
_UNFINISHED = re.compile(r"\\(?:u(?:\w{0,3}|[dD][89abAB]\w\w(?:\\(?:u\w{0,3})?)?))?\Z", re.ASCII)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_LONGEST_KEY = 40


class Strings:
    """It takes broken JSON too: such a call is refused later."""

    def __init__(self) -> None:
        self._held = ""  # an escape that a piece ended in
        self._open: list[str] = []
        self._inside = self._is_key = False
        self._key = ""

    def feed(self, piece: str) -> Iterator[tuple[str, str, bool]]:
        """The next stretches of values: each with its key, and whether the value ends there."""
        text, at, self._held = self._held + piece, 0, ""
        while at < len(text):
            if not self._inside:
                if not (mark := _STRUCTURE.search(text, at)):
                    return
                self._pass(mark[0])
            elif _UNFINISHED.match(text, at) or not (mark := _INSIDE.match(text, at)):
                self._held = text[at:]
                return
            else:
                self._inside = mark[0] != '"'
                stretch = _decoded(mark[0]) if self._inside else ""
                if not self._is_key:
                    yield self._key, stretch, not self._inside
                else:
                    self._key, self._is_key = (self._key + stretch)[:_LONGEST_KEY], self._inside
            at = mark.end()

    def _pass(self, mark: str) -> None:
        if mark == '"':
            self._inside, self._key = True, "" if self._is_key else self._key
            return
        if mark in "{[":
            self._open.append(mark)
        elif mark in "}]":
            del self._open[-1:]
        self._is_key = mark in "{," and self._open[-1:] == ["{"]


def _decoded(token: str) -> str:
    if token[0] != "\\":
        return token
    if len(token) == 2:
        return _ESCAPES.get(token[1], token[1])
    try:
        return bytes.fromhex(token.replace("\\u", "")).decode("utf-16-be", "replace")
    except ValueError:
        return token
