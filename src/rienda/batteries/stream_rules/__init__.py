"""Stream rules: a pattern in a reply stops it, and the model tries again with the rule in front of it."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from rienda import Retry
from rienda.batteries.stream_rules.automaton import MATCHED, State, TooCostly
from rienda.batteries.stream_rules.rules import Rule, load
from rienda.batteries.stream_rules.strings import Strings

if TYPE_CHECKING:
    from rienda import ExtensionAPI, Fragment

_STOPS_IN_A_RUN = 2  # by one rule
_REPLACED = ("old", "oldText", "old_text", "old_string")  # to remove what a rule forbids, an edit has to quote it


class Rulebook:
    """For a session."""

    def __init__(self, api: ExtensionAPI) -> None:
        self._api, self._matches = api, Counter[str]()
        self.rules = load(api)

    def begin_run(self, _prompt: str) -> None:
        self._matches.clear()

    def broken(self, rule: Rule, tool: str) -> Retry | None:
        """A rule is advice. One that the model keeps breaking must not keep the run from ending."""
        self._matches[rule.path] += 1
        if self._matches[rule.path] == _STOPS_IN_A_RUN + 1:
            self._api.notify(f"The rule {rule.name} matched again, and stops no more replies in this run.")
        if self._matches[rule.path] > _STOPS_IN_A_RUN:
            return None
        where = f"a call of {tool}" if tool else "the text"
        return Retry(
            f"The rule {rule.name} matched {where}",
            f"Your reply was discarded and none of its calls ran, because {where} broke the rule below. "
            f"Reply again, and follow it.\n\n{rule.text}",
        )

    def retire(self, rule: Rule) -> None:
        self.rules.remove(rule)
        self._api.notify(f"The rule {rule.path} is off for this session: its pattern takes too much work to match.")


class Reading:
    """For one reply. The text is one stream, and so is each string among a call's arguments."""

    def __init__(self, book: Rulebook) -> None:
        self._book = book
        self._calls: dict[int, Strings] = {}
        self._states: dict[tuple[int, str], State] = {}  # by part and rule

    def __call__(self, fragment: Fragment) -> Retry | None:
        stretches = [("", fragment.text, fragment.last)]
        if fragment.tool:
            stretches = list(self._calls.setdefault(fragment.part, Strings()).feed(fragment.text))
        for rule in [rule for rule in self._book.rules if rule.watches(fragment.tool)]:
            try:
                if self._matches(rule, fragment.part, stretches) and (retry := self._book.broken(rule, fragment.tool)):
                    return retry
            except TooCostly:
                self._book.retire(rule)
        return None

    def _matches(self, rule: Rule, part: int, stretches: list[tuple[str, str, bool]]) -> bool:
        """True once at most, for each part."""
        pattern = rule.pattern
        if (state := self._states.get((part, rule.path), pattern.start)) is MATCHED:
            return False
        for key, text, last in stretches:
            if key not in _REPLACED:
                if (state := pattern.advance(state, text, last=last)) is MATCHED:
                    break
                state = pattern.start if last else state
        self._states[part, rule.path] = state
        return state is MATCHED


def setup(api: ExtensionAPI) -> None:
    if api.project and (book := Rulebook(api)).rules:
        api.on("run_start", book.begin_run)
        api.on("stream", lambda: Reading(book))
