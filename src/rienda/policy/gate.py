"""The one decision that every call passes: a pure function that names the rule it applied."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from rienda.core.boundary import Access, Boundary, Gap, Grant
from rienda.core.effects import Connect, Effect, Execute, Opaque, Read, Transfer, Write
from rienda.core.events import Value
from rienda.core.globs import display
from rienda.core.text import one_line
from rienda.policy import git
from rienda.policy.endpoints import rule_for_connection, spelled
from rienda.policy.rules import Policy, Rule
from rienda.policy.suggestions import rule_for_command, rule_for_path

Verdict = Literal["allow", "ask", "deny"]
_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}


class Decision(Value):
    """`reason` is for the model and the person; `remedy` tells the person how to allow such calls.

    `suggestion` is a narrow rule for `policy.allow` that settles the question, if there is one.
    """

    verdict: Verdict
    rule: str
    reason: str = ""
    remedy: str = ""
    grants: tuple[Grant, ...] = ()
    suggestion: str = ""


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
    if strictest.verdict == "ask" and policy.is_in("listed"):
        return replace(strictest, verdict="deny", grants=())
    tracking = [folder for effect in effects if isinstance(effect, Execute) for folder in effect.tracking]
    needed = [grant for decision in decisions for grant in decision.grants]
    grants = tuple(dict.fromkeys((*needed, *_opening(tracking, boundary))))
    return replace(strictest, grants=grants) if grants and strictest.verdict != "deny" else strictest


def _opening(paths: Sequence[str], boundary: Boundary | None) -> tuple[Grant, ...]:
    return tuple(Grant(path, path, "write") for path in paths) if boundary and boundary.enforced else ()


class _Judge(Value):
    policy: Policy
    boundary: Boundary | None
    tool: str
    gap: Gap | None

    def effect(self, effect: Effect) -> Decision:
        if rule := next((r for r in self.policy.deny if r.catches(self.tool, effect)), None):
            return Decision("deny", f"deny: {rule.text}", f"{self._name(effect)} is denied by the rule {rule.text}")
        if self.policy.is_in("read-only") and self._changes_something(effect):
            return Decision("deny", "mode: read-only", f"{self._name(effect)} may write, and this run is read-only")
        if isinstance(effect, Execute) and effect.resumed:
            return Decision("allow", "passed as it started")
        if isinstance(effect, Transfer) and effect.direction == "push" and effect.remote and not effect.changes:
            return Decision("allow", "nothing is sent yet")  # so that the one question can say what would be
        allowed = self._allowing(effect)
        crossing = self._crossing(effect, allowed)
        if crossing and crossing.verdict == "deny":
            return crossing
        if asking := self._asking(effect):
            return replace(asking, grants=crossing.grants if crossing else ())
        return crossing or (Decision("allow", f"allow: {allowed.text}") if allowed else self._by_mode(effect))

    def passenger(self, command: Execute) -> Decision:
        """What a rule opens for one command is open to the whole line, so the others must be harmless or listed."""
        if command.read_only or git.may_share_repository(command) or self._allowing(command):
            return _INSIDE
        reason = f"{self._name(command)} would share what a rule opens for another command; run them separately"
        return Decision("ask", "shared grant", reason)

    def _allowing(self, effect: Effect) -> Rule | None:
        """The narrowest `allow` rule that matches."""
        matching = [rule for rule in self.policy.allow if rule.permits(self.tool, effect)]
        return max(matching, key=lambda rule: (rule.git is not None, len(rule.text) - len(rule.name)), default=None)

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
            return bool(effect.repository or effect.tracking) or not (effect.read_only or confined)
        if isinstance(effect, Transfer):
            return effect.direction == "push"
        return isinstance(effect, Opaque) and not effect.read_only

    def _by_mode(self, effect: Effect) -> Decision:
        if isinstance(effect, Opaque):
            if effect.granted:
                return Decision("allow", "passed in code")
            return self._unless_listed(effect, "ask", "unclassified", "runs outside the sandbox")
        if isinstance(effect, Transfer) or (isinstance(effect, Read | Write) and effect.implied):
            return _INSIDE
        if self.policy.is_in("listed"):
            return self._unless_listed(effect, "deny", "mode: listed", "is not listed in policy.allow")
        if self.policy.is_in("ask") and not isinstance(effect, Read):
            return self._unless_listed(effect, "ask", "mode: ask", "needs approval in this mode")
        return _INSIDE

    def _unless_listed(self, effect: Effect, verdict: Verdict, rule: str, predicate: str) -> Decision:
        """A decision that an `allow` rule would change."""
        suggestion = self._narrow_rule(effect)
        remedy = f'add "{suggestion}" to policy.allow' if suggestion else "add a rule for it to policy.allow"
        return Decision(verdict, rule, f"{self._name(effect)} {predicate}", remedy, suggestion=suggestion)

    def _crossing(self, effect: Effect, allowed: Rule | None) -> Decision | None:
        """The decision on an effect that the boundary does not already hold."""
        if isinstance(effect, Opaque):
            return None
        if isinstance(effect, Connect):
            return None if allowed else self._unless_listed(effect, "ask", "network", "leaves the sandbox")
        if self.boundary is None:
            return Decision("deny", "no workspace", f"{self._name(effect)} needs a workspace")
        if isinstance(effect, Transfer):
            held = self.boundary.enforced and not allowed
            return self._unless_listed(effect, "ask", "git", "uses your credentials") if held else None
        if isinstance(effect, Execute):
            return self._command_crossing(effect, allowed, self.boundary)
        return self._path_crossing(effect, allowed, self.boundary)

    def _command_crossing(self, command: Execute, allowed: Rule | None, boundary: Boundary) -> Decision | None:
        grants = _opening(command.repository, boundary)
        if grants and command.upstreams:
            grants += (Grant(f"{grants[0].path}/config", grants[0].path, "write"),)
        if self.gap:
            return Decision("ask", "sandbox", self.gap.reason, self.gap.remedy, grants)
        if not grants:
            return None
        if allowed and (allowed.git or "git" in map(posixpath.basename, allowed.command or ())):
            return Decision("allow", f"allow: {allowed.text}", grants=grants)
        return replace(self._unless_listed(command, "ask", "protected: .git", "writes to .git"), grants=grants)

    def _path_crossing(self, effect: Read | Write, allowed: Rule | None, boundary: Boundary) -> Decision | None:
        target, reading = effect.target, isinstance(effect, Read)
        if reading and target.missing:
            return None  # there is nothing to see, and "no such file" serves the model better than a question
        need: Access = "read" if reading else "write"
        grants = (Grant(target.path, target.existing, need),)
        shown = display(target.path, boundary.workspace)
        # A hidden file may be made, since that reveals nothing, unless it is also protected.
        barring = ("none",) if reading else ("read",) if target.missing else ("none", "read")
        for shield in boundary.shields:
            if shield.access in barring and any(map(shield.covers, {target.named, target.path})):
                state = "hidden from the model" if shield.access == "none" else "protected"
                return Decision("ask", shield.rule, f"{shown} is {state}", shield.remedy, grants)
        if boundary.access(target.path) in (need, "write"):
            return None
        if allowed and allowed.glob and self.tool != "bash":
            return Decision("allow", f"allow: {allowed.text}", grants=grants)
        setting = "sandbox.readable" if reading else "sandbox.writable"
        reason = f"{shown} is outside what may be {'read' if reading else 'written (use the workspace or $TMPDIR)'}"
        remedy = f'add "{target.existing}" to {setting}'
        suggestion = "" if self.tool == "bash" else self._narrow_rule(effect)
        return Decision("ask", "outside the boundary", reason, remedy, grants, suggestion)

    def _name(self, effect: Effect) -> str:
        if isinstance(effect, Execute):
            return f"`{one_line(effect.text)}`"
        if isinstance(effect, Opaque):
            return self.tool
        if isinstance(effect, Connect):
            return f"connecting to {one_line(spelled(effect))}"
        if isinstance(effect, Transfer):
            return git.described(effect)
        return f"{'reading' if isinstance(effect, Read) else 'writing'} {self._shown(effect)}"

    def _shown(self, effect: Read | Write) -> str:
        return display(effect.target.path, self.boundary.workspace) if self.boundary else effect.target.path

    def _narrow_rule(self, effect: Effect) -> str:
        if isinstance(effect, Opaque):
            return self.tool
        if isinstance(effect, Execute) and self.tool != "bash" and effect.words == (self.tool,):  # its own program
            return self.tool
        if isinstance(effect, Execute):
            return "git(write)" if effect.git and effect.repository else rule_for_command(effect)
        if isinstance(effect, Transfer):
            return git.rule_for_transfer(effect)
        if isinstance(effect, Connect):
            return rule_for_connection(effect)
        return rule_for_path("read" if isinstance(effect, Read) else "write", self._shown(effect))
