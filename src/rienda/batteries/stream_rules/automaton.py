"""Regular expressions that match a stream, one character at a time and without ever going back.

Python's own engine needs the whole text, and can take exponential time. So only its parser is used. The states of a
deterministic automaton are built as the text calls for them, and the work of building them is rationed.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

_LONGEST_PATTERN, _LARGEST = 1_000, 2_000
_FIRST_STEPS, _STEPS_PER_CHARACTER, _MOST_KEPT = 100_000, 10, 20_000

Test = Callable[[str], bool]
Edge = Callable[[str, str], bool]  # of the characters on either side of a place; "" beyond the text


def _is_word(character: str) -> bool:
    return character.isalnum() or character == "_"


_CATEGORIES: dict[str, Test] = {"DIGIT": str.isdecimal, "SPACE": str.isspace, "WORD": _is_word}
_EDGES: dict[str, Edge] = {
    "AT_BEGINNING": lambda before, _: before in ("", "\n"),
    "AT_END": lambda _, after: after in ("", "\n"),
    "AT_BEGINNING_STRING": lambda before, _: not before,
    "AT_END_STRING": lambda _, after: not after,
    "AT_BOUNDARY": lambda before, after: _is_word(before) != _is_word(after),
    "AT_NON_BOUNDARY": lambda before, after: _is_word(before) == _is_word(after),
}


class TooCostly(Exception):
    """The pattern has used up its share of work."""


class _Node(NamedTuple):
    """With a `test` it takes a character. Otherwise it leads on at once, if its `edge` holds."""

    onward: list[int]
    test: Test | None = None
    edge: Edge | None = None
    cost: int = 1


class State(dict[str, "State"]):
    """Where each character leads, as far as that is known. `before` stands for the kind of the last character."""

    def __init__(self, nodes: frozenset[int] = frozenset(), before: str = "") -> None:
        self.nodes, self.before = nodes, before


MATCHED = State()
_ACCEPT = 0


class Pattern:
    """`^` and `$` match at every line. Raises ValueError for what cannot be matched in one pass."""

    def __init__(self, source: str) -> None:
        if len(source) > _LONGEST_PATTERN:
            raise ValueError(f"its pattern is longer than {_LONGEST_PATTERN:,} characters")
        self._nodes, self._size = [_Node([])], 0
        self.share = 1.0  # of the usual ration
        self._steps: float = _FIRST_STEPS
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = _parser.parse(source)
            self._entry = self._sequence(tree, tree.state.flags, _ACCEPT)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"its pattern is not a regular expression: {error}") from None
        self._states: dict[tuple[frozenset[int], str], State] = {}
        self._kept = 0
        self.start = State()
        if self.advance(self.start, "", last=True) is MATCHED:
            raise ValueError("its pattern matches an empty text")

    def advance(self, state: State, text: str, *, last: bool = False) -> State:
        """The state after `text`, or MATCHED. A match shows with the character that follows it, or at the `last`."""
        self._steps = min(self._steps + self.share * _STEPS_PER_CHARACTER * len(text), self.share * _FIRST_STEPS)
        for character in text:
            following = state.get(character)
            state = self._learn(state, character) if following is None else following
            if state is MATCHED:
                return state
        return MATCHED if last and self._learn(state, "") is MATCHED else state

    def _learn(self, state: State, character: str) -> State:
        if (known := state.get(character)) is not None:
            return known
        pending, seen, taken = [self._entry, *state.nodes], set[int](), set[int]()
        while pending:
            if (at := pending.pop()) in seen:
                continue
            seen.add(at)
            node = self._nodes[at]
            self._steps -= node.cost
            if node.test:
                taken.update(node.onward if character and node.test(character) else ())
            elif node.edge is None or node.edge(state.before, character):
                pending += node.onward
        if self._steps < 0:
            raise TooCostly
        self._make_room(len(taken) + 1)
        key = frozenset(taken), "\n" if character == "\n" else "a" if _is_word(character) else " "
        state[character] = MATCHED if _ACCEPT in seen else self._states.setdefault(key, State(*key))
        return state[character]

    def _make_room(self, size: int) -> None:
        self._kept += size
        if self._kept > _MOST_KEPT:
            for state in (self.start, *self._states.values()):
                state.clear()
            self._states, self._kept = {}, 0

    def _add(self, node: _Node) -> int:
        self._size += node.cost
        if self._size > _LARGEST:
            raise ValueError("its pattern is too large once its repeats are written out")
        self._nodes.append(node)
        return len(self._nodes) - 1

    def _sequence(self, items: Iterable[tuple[Any, Any]], flags: int, then: int) -> int:
        """Builds backwards: returns the node at which `items` begin, given the one that follows them."""
        for kind, value in reversed(list(items)):
            then = self._item(str(kind), value, flags, then)
        return then

    def _item(self, kind: str, value: Any, flags: int, then: int) -> int:
        match kind:
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN":
                return self._add(_Node([then], _test(kind, value, flags), cost=len(value) if kind == "IN" else 1))
            case "AT":
                return self._add(_Node([then], edge=_EDGES[str(value)]))
            case "BRANCH":
                return self._add(_Node([self._sequence(branch, flags, then) for branch in value[1]]))
            case "SUBPATTERN":
                return self._add(_Node([self._sequence(value[3], (flags | value[1]) & ~value[2], then)]))
            case "MAX_REPEAT" | "MIN_REPEAT":
                return self._repeat(*value, flags=flags, then=then)
        raise ValueError("its pattern has a look-around, a back-reference or an atomic group, which need to go back")

    def _repeat(self, least: int, most: int, body: Any, *, flags: int, then: int) -> int:
        entry = self._add(_Node([then]))
        if most == _parser.MAXREPEAT:
            self._nodes[entry].onward.append(self._sequence(body, flags, entry))
        else:
            for _ in range(most - least):
                entry = self._add(_Node([then, self._sequence(body, flags, entry)]))
        for _ in range(least):
            entry = self._add(_Node([self._sequence(body, flags, entry)]))
        return entry


def _test(kind: str, value: Any, flags: int) -> Test:
    if flags & re.ASCII:
        raise ValueError("its pattern has the flag (?a); name the characters instead")
    if kind == "ANY":
        return lambda character: character != "\n" or bool(flags & re.DOTALL)
    members = [(str(name), what) for name, what in value] if kind == "IN" else [("LITERAL", value)]
    negated = kind == "NOT_LITERAL" or members[0][0] == "NEGATE"
    ranges = [(what, what) if name == "LITERAL" else what for name, what in members if name in ("LITERAL", "RANGE")]
    named = [str(what).split("_") for name, what in members if name == "CATEGORY"]
    categories = [(_CATEGORIES[words[-1]], "NOT" in words) for words in named]

    def test(character: str) -> bool:
        spellings = {character, character.lower()[0], character.upper()[0]} if flags & re.IGNORECASE else character
        listed = any(low <= ord(spelling) <= high for spelling in spellings for low, high in ranges)
        return (listed or any(holds(character) != inverse for holds, inverse in categories)) != negated

    return test
