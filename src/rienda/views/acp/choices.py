"""What the editor's menus offer: the mode, the model and the thinking level."""

from collections.abc import Iterator, Mapping

from rienda.core.choices import LEVELS
from rienda.core.entries import Custom
from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Event
from rienda.harness.agent import Agent
from rienda.harness.settings import Settings
from rienda.views.acp.plans import is_planning
from rienda.views.acp.wire import Json

_MODES = {
    "auto": "Whatever stays inside the sandbox runs",
    "ask": "Writes and commands ask first",
    "listed": "Only what the settings list runs",
    "read-only": "Nothing can be written",
    "plan": "Read-only until you approve a plan",
}


class Choices:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._models: list[str] = []
        self._planning = False
        for entry in agent.history.entries():
            self.hear(entry)
        self._told = self.options()

    def hear(self, event: Event) -> None:
        if isinstance(event, Custom) and event.name == "plan":
            self._planning = is_planning(event)

    async def find_models(self, settings: Settings) -> None:
        from rienda.harness.model_choices import available_models

        self._models = [model.name for model in await available_models(settings)]

    def described(self) -> Json:
        """Editors that know configuration options use those, and the others `modes`."""
        modes = [{"id": mode, "name": mode, "description": _MODES[mode]} for mode in self._modes()]
        return {"modes": {"currentModeId": self._mode(), "availableModes": modes}, "configOptions": self.options()}

    def options(self) -> list[Json]:
        state = self._agent.state
        return [
            _menu("mode", "mode", self._mode(), {mode: _MODES[mode] for mode in self._modes()}),
            _menu("model", "model", state.chosen_model, dict.fromkeys((state.chosen_model, *self._models))),
            _menu("thinking", "thought_level", state.thinking or "default", dict.fromkeys(LEVELS)),
        ]

    def changes(self) -> list[Json]:
        """The updates that tell the editor what it does not know yet."""
        told, self._told = self._told, self.options()
        return list(_changes(told, self._told))

    async def choose(self, option: str, value: str) -> None:
        agent, state = self._agent, self._agent.state
        if option == "mode":
            await self._set_mode(value)
        elif option == "model":
            await agent.set_model(value, "same")
        elif option != "thinking":
            raise UsageError(f"there is no option {option!r}; {did_you_mean(option, ('mode', 'model', 'thinking'))}")
        elif value not in LEVELS:
            raise UsageError(f"there is no thinking level {value!r}; {did_you_mean(value, LEVELS)}")
        else:
            await agent.set_model(state.chosen_model, LEVELS[value])

    async def _set_mode(self, wanted: str) -> None:
        agent = self._agent
        if wanted not in self._modes():
            raise UsageError(f"the mode cannot be {wanted!r}; the settings and flags allow: {', '.join(self._modes())}")
        if mode := next((mode for mode in agent.permissions.modes if mode == wanted), None):
            agent.set_mode(mode)
        if self._planning != (wanted == "plan"):
            await agent.extensions.run("plan", "off" if self._planning else "on")

    def _mode(self) -> str:
        return "plan" if self._planning else self._agent.state.mode

    def _modes(self) -> list[str]:
        return [*self._agent.permissions.modes, *["plan"] * bool(self._agent.extensions.named("plan"))]


def _menu(name: str, category: str, current: str, values: Mapping[str, str | None]) -> Json:
    options = [{"value": value, "name": value, "description": description} for value, description in values.items()]
    return {
        "id": name,
        "name": name.capitalize(),
        "category": category,
        "type": "select",
        "currentValue": current,
        "options": options,
    }


def _changes(before: list[Json], after: list[Json]) -> Iterator[Json]:
    if before[0]["currentValue"] != (mode := after[0]["currentValue"]):
        yield {"sessionUpdate": "current_mode_update", "currentModeId": mode}
    if before != after:
        yield {"sessionUpdate": "config_option_update", "configOptions": after}
