"""One typed answer from a model that has no tools, for the lab's own questions."""

from importlib.resources import files
from typing import TypeVar

from rienda.core.errors import LimitReached
from rienda.harness.agent import Agent
from rienda.harness.roles import opened_model
from rienda.harness.settings import Settings

T = TypeVar("T")


def prompt_text(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


class Consultant:
    """`spent` also counts the questions that got no valid answer."""

    def __init__(self, settings: Settings, model: str | None) -> None:
        self._settings, self._model = settings, model
        self.spent = 0.0

    async def ask(self, instructions: str, question: str, answer: type[T], usd: float | None) -> T:
        if usd is not None and usd <= 0:
            raise LimitReached("the spend cap was reached")
        async with opened_model(self._model, self._settings) as model:
            agent = Agent(model, instructions=instructions, settings={"limits": {"usd": usd}} if usd else None)
            async with agent:
                try:
                    return await agent.run(question, output=answer)
                finally:
                    self.spent += agent.state.usage.cost or 0.0
