"""One scripted model for a parent and its children, whose requests come in any order."""

from rienda import Agent
from rienda.testing import ScriptedModel, call
from support.project import run_agent

PARENT = "Do the task."


class Crew(ScriptedModel):
    """Each conversation plays the script whose key its first message holds, and then says that it is done."""

    def __init__(self, parent, children=None, **options):
        super().__init__(**options)
        self.scripts = {key: list(steps) for key, steps in {PARENT: parent, **(children or {})}.items()}
        self.max_output = None  # of the request that is being answered

    async def respond(self, request, draft):
        def answer(seen):
            self.requests.append(seen)
            self.max_output, script = request.max_output, self.scripts[self._key(seen)]
            step = script.pop(0) if script else f"Done: {self._key(seen)}"
            return step(seen) if callable(step) else step

        await ScriptedModel(answer).respond(request, draft)

    def _key(self, seen):
        first = next(message for message in seen.messages if getattr(message, "source", "") == "person")
        return next(key for key in self.scripts if key in first.text)

    def seen_by(self, key):
        """The last request of that conversation."""
        return [seen for seen in self.requests if self._key(seen) == key][-1]

    def results(self, key=PARENT):
        return [result.text for result in self.seen_by(key).results]


def task(prompt, **arguments):
    return call("task", prompt=prompt, **arguments)


async def work(workspace, crew, tools=("+task",), **options):
    return await run_agent(Agent(crew, workspace=workspace, tools=list(tools), **options), crew, PARENT)
