"""The prompt's three layers, from what never changes to what changes with every turn."""

from pathlib import Path

from rienda.apps.companion.config import Config
from rienda.apps.companion.rules import Profile
from rienda.core.text import to_json

_PROTOCOL = Path(__file__).with_name("protocol.md")


class Prompt:
    """The first two layers are the system prompt. The third follows the latest message, so that a provider can cache
    all before it, and nothing that came from a visitor ever stands among the instructions.
    """

    def __init__(self, config: Config) -> None:
        self._rules = rules = config.rules
        protocol = _PROTOCOL.read_text(encoding="utf-8").format(
            permissions="; ".join(rule.to for rule in rules.permissions.values()) or "promise anything",
            facts="\n".join(
                f"{name}: {fact.shape}{f' ({fact.means})' if fact.means else ''}" for name, fact in rules.facts.items()
            ),
        )
        self.instructions = f"{config.persona.instructions('companion')}\n{protocol.strip()}"
        self._systems = {plan: f"{self.instructions}\n\n{text}".strip() for plan, text in config.knowledge.items()}

    def system(self, profile: Profile) -> str:
        return self._systems[self._rules.plan(profile)]

    def verdict(self, profile: Profile) -> str:
        rules, stage = self._rules, self._rules.stage(profile)
        permitted = [rules.permissions[name] for name in rules.permitted(profile)]
        lines = [
            f"Known: {to_json(profile.facts).decode()}",
            f"Stage: {stage.name}. {stage.aim}",
            *([f"Permitted: {rule.to}. {rule.then}".strip() for rule in permitted] or ["Permitted: nothing"]),
            *(f"Done by code: {name}" for name in profile.done),
        ]
        return "\n".join(("<verdict>", *lines, "</verdict>"))
