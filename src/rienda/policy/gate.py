"""The one decision that every call passes: a pure function that names the rule it applied."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from rienda.core.boundary import Access, Boundary, Gap, Grant
from rienda.core.effects import Effect, Execute, Opaque, Read, Write
from rienda.core.events import Value
from rienda.core.globs import display
from rienda.core.text import one_line
from rienda.policy.rules import Policy, Rule

Verdict = Literal["allow", "ask", "deny"]
_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}


class Decision(Value):
    """`reason` is for the model and the person; `remedy` tells the person how to allow such calls."""

    verdict: Verdict
    rule: str
    reason: str = ""
    remedy: str = ""
    grants: tuple[Grant, ...] = ()


_INSIDE = Decision("allow", "inside the boundary")


def decide(
    policy: Policy, boundary: Boundary | None, tool: str, effects: Sequence[Effect], gap: Gap | None
) -> Decision:
    """The strictest decision on any of the effects, with the grants that all of them need."""
    judge = _Judge(policy, boundary, tool, gap)
    decisions = [judge.effect(effect) for effect in effects]
    if any(decision.grants and decision.verdict == "allow" for decision in decisions):
        decisions += [judge.passenger(effect) for effect in effects if isinstance(effect, Execute)]
    strictest = max(decisions, key=lambda d: (_STRICTNESS[d.verdict], d is not _INSIDE), default=_INSIDE)
    if strictest.verdict == "ask" and policy.mode == "listed":
        return replace(strictest, verdict="deny", grants=())
    grants = tuple(dict.fromkeys(grant for decision in decisions for grant in decision.grants))
    return replace(strictest, grants=grants) if grants and strictest.verdict != "deny" else strictest


class _Judge(Value):
    policy: Policy
    boundary: Boundary | None
    tool: str
    gap: Gap | None

    def effect(self, effect: Effect) -> Decision:
        if rule := next((r for r in self.policy.deny if r.catches(self.tool, effect)), None):
            return Decision("deny", f"deny: {rule.text}", f"{self._name(effect)} is denied by the rule {rule.text}")
        if self.policy.mode == "read-only" and self._changes_something(effect):
            return Decision("deny", "mode: read-only", f"{self._name(effect)} may write, and this run is read-only")
        allowed = self._allowing(effect)
        crossing = self._crossing(effect, allowed)
        if asking := self._asking(effect):
            return replace(asking, grants=crossing.grants if crossing else ())
        return crossing or (Decision("allow", f"allow: {allowed.text}") if allowed else self._by_mode(effect))

    def passenger(self, command: Execute) -> Decision:
        """What a rule opens for one command is open to the whole line, so the others must be harmless or listed."""
        if command.read_only or self._allowing(command):
            return _INSIDE
        reason = f"{self._name(command)} would share what a rule opens for another command; run them separately"
        return Decision("ask", "shared grant", reason)

    def _allowing(self, effect: Effect) -> Rule | None:
        """The narrowest `allow` rule that matches."""
        matching = [rule for rule in self.policy.allow if rule.permits(self.tool, effect)]
        return max(matching, key=lambda rule: len(rule.text) - len(rule.name), default=None)

    def _asking(self, effect: Effect) -> Decision | None:
        for rule in self.policy.ask:
            if rule.catches(self.tool, effect):
                reason = f"{self._name(effect)} needs approval by the rule {rule.text}"
                return Decision("ask", f"ask: {rule.text}", reason, "remove the rule from policy.ask")
        for rule in (*self.policy.deny, *self.policy.ask):
            if rule.might_catch(effect):
                reason = f"{self._name(effect)} may expand to something that {rule.text} covers; spell it out"
                return Decision("ask", f"unclassified: {rule.text}", reason)
        return None

    def _changes_something(self, effect: Effect) -> bool:
        """In read-only mode the sandbox itself stops a command from writing, so any command may try."""
        if isinstance(effect, Write):
            return self.boundary is None or self.boundary.access(effect.target.path) != "write"
        if isinstance(effect, Execute):
            confined = self.gap is None and self.boundary is not None and self.boundary.enforced
            return bool(effect.repository) or not (effect.read_only or confined)
        return isinstance(effect, Opaque) and not effect.read_only

    def _by_mode(self, effect: Effect) -> Decision:
        mode, name = self.policy.mode, self._name(effect)
        remedy = f'add "{self._narrow_rule(effect)}" to policy.allow'
        if isinstance(effect, Opaque):
            if effect.granted:
                return Decision("allow", "passed in code")
            return Decision("ask", "unclassified", f"{name} runs outside the sandbox", remedy)
        if isinstance(effect, Read | Write) and effect.implied:
            return _INSIDE
        if mode == "listed":
            return Decision("deny", "mode: listed", f"{name} is not listed in policy.allow", remedy)
        if mode == "ask" and not isinstance(effect, Read):
            return Decision("ask", "mode: ask", f"{name} needs approval in this mode", remedy)
        return _INSIDE

    def _crossing(self, effect: Effect, allowed: Rule | None) -> Decision | None:
        """The decision on an effect that the boundary does not already hold."""
        if isinstance(effect, Opaque):
            return None
        if self.boundary is None:
            return Decision("deny", "no workspace", f"{self._name(effect)} needs a workspace")
        if isinstance(effect, Execute):
            return self._command_crossing(effect, allowed, self.boundary)
        return self._path_crossing(effect, allowed, self.boundary)

    def _command_crossing(self, command: Execute, allowed: Rule | None, boundary: Boundary) -> Decision | None:
        folders = command.repository if boundary.enforced else ()
        grants = tuple(Grant(folder, folder, "write") for folder in folders)
        if self.gap:
            return Decision("ask", "sandbox", self.gap.reason, self.gap.remedy, grants)
        if not grants:
            return None
        if allowed and (allowed.command or "").startswith("git "):
            return Decision("allow", f"allow: {allowed.text}", grants=grants)
        remedy = f'add "{self._narrow_rule(command)}" to policy.allow'
        return Decision("ask", "protected: .git", f"{self._name(command)} writes to .git", remedy, grants)

    def _path_crossing(self, effect: Read | Write, allowed: Rule | None, boundary: Boundary) -> Decision | None:
        target, reading = effect.target, isinstance(effect, Read)
        if reading and target.missing:
            return None  # there is nothing to see, and "no such file" serves the model better than a question
        need: Access = "read" if reading else "write"
        grants = (Grant(target.path, target.existing, need),)
        shown = display(target.path, boundary.workspace)
        for shield in filter(None, map(boundary.shield, {target.named, target.path})):
            if shield.access == "none" and not target.missing:
                return Decision("ask", shield.rule, f"{shown} is hidden from the model", shield.remedy, grants)
            if shield.access == "read" and not reading:
                return Decision("ask", shield.rule, f"{shown} is protected", shield.remedy, grants)
        if boundary.access(target.path) in (need, "write"):
            return None
        if allowed and allowed.glob and self.tool != "bash":
            return Decision("allow", f"allow: {allowed.text}", grants=grants)
        setting = "sandbox.readable" if reading else "sandbox.writable"
        reason = f"{shown} is outside what may be {'read' if reading else 'written (use the workspace or $TMPDIR)'}"
        return Decision("ask", "outside the boundary", reason, f'add "{target.existing}" to {setting}', grants)

    def _name(self, effect: Effect) -> str:
        if isinstance(effect, Execute):
            return f"`{one_line(effect.text)}`"
        if isinstance(effect, Opaque):
            return self.tool
        return f"{'reading' if isinstance(effect, Read) else 'writing'} {self._shown(effect)}"

    def _shown(self, effect: Read | Write) -> str:
        return display(effect.target.path, self.boundary.workspace) if self.boundary else effect.target.path

    def _narrow_rule(self, effect: Effect) -> str:
        """A rule that allows this effect and its like: the same command on other files, or the same path."""
        if isinstance(effect, Opaque):
            return self.tool
        if isinstance(effect, Execute):
            return f"bash({command_stem(effect.words)})"
        shown = self._shown(effect)
        return f"{'read' if isinstance(effect, Read) else 'write'}({shown if '/' in shown else './' + shown})"


_INTERPRETERS = ("python", "node", "bash", "sh", "ruby", "perl", "deno", "bun")
_RUNNERS = frozenset({"run", "exec", "x", "-m"})


def command_stem(words: Sequence[str | None]) -> str:
    """The words that say what a command does, then `*`: `pytest *` for `pytest a.py`, but `npm run lint *`."""
    stem: list[str] = []
    for word in words:
        if word is None:
            break
        named_next = not stem or stem[-1] in _RUNNERS or (len(stem) == 1 and stem[0].startswith(_INTERPRETERS))
        subcommand = word.replace("-", "").isalpha() and not word.startswith("-") and len(stem) == 1
        if not (named_next or subcommand):
            break
        stem.append(word)
    return " ".join([*stem, "*"])
