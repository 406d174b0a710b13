"""What extensions offer to a person, for a view to show and to trigger."""

import asyncio
import contextlib
import inspect
import re

from rienda.core.errors import LimitReached, RiendaError, UsageError, did_you_mean
from rienda.engine.registry import Command
from rienda.engine.setup import Setup
from rienda.engine.stopping import raise_if_stopped
from rienda.tools.contract import ToolError


class Controls:
    """`run`, `press` and `expand` return the text to send as the person's prompt, if there is any.

    A command is in `under_way` while it runs. If it is cancelled there, it has no text.
    """

    def __init__(self, setup: Setup, turn: asyncio.Lock, under_way: set[asyncio.Task[str | None]]) -> None:
        self._setup, self._registry, self._turn, self._under_way = setup, setup.registry, turn, under_way

    @property
    def loaded(self) -> list[str]:
        return list(self._registry.loaded)

    @property
    def commands(self) -> dict[str, str]:
        """Each one's help, by name."""
        return {name: command.help for name, command in self._registry.commands.items()}

    @property
    def keys(self) -> dict[str, str]:
        return {key: command.help for key, command in self._registry.keys.items()}

    @property
    def statuses(self) -> list[str]:
        return [text for text in self._registry.statuses.values() if text]

    def named(self, name: str) -> str | None:
        """The full name of the command that `/name` stands for, if there is one."""
        return self._registry.command_named(name)

    async def run(self, name: str, argument: str = "") -> str | None:
        if (full := self.named(name)) is None:
            raise UsageError(f"there is no command /{name}; {did_you_mean(name, self._registry.commands)}")
        return await self._invoke(f"/{name}", self._registry.commands[full], argument)

    async def press(self, key: str) -> str | None:
        return await self._invoke(key, self._registry.keys[key], "")

    async def expand(self, prompt: str) -> str | None:
        """Runs `prompt` if it is one of the commands. Any other comes back as it is."""
        found = re.fullmatch(r"/(\S+)\s*(.*)", prompt.rstrip(), re.DOTALL)
        return await self.run(found[1], found[2]) if found and self.named(found[1]) else prompt

    async def _invoke(self, shown: str, command: Command, argument: str) -> str | None:
        """Like a run, it can be aborted, and has `limits.seconds`."""
        self._under_way.add(task := asyncio.create_task(self._carry_out(shown, command, argument)))
        task.add_done_callback(self._under_way.discard)
        try:
            async with asyncio.timeout(seconds := self._setup.limits.seconds):
                return await task
        except TimeoutError:
            raise LimitReached(f"{shown} reached the limit of {seconds:g} s") from None
        except asyncio.CancelledError:
            raise_if_stopped()
            return None

    async def _carry_out(self, shown: str, command: Command, argument: str) -> str | None:
        """During a run, a command's calls are that run's."""
        from rienda.engine.errand import errand

        self._setup.session.release_notices()
        async with contextlib.AsyncExitStack() as stack:
            if self._registry.calls is None:
                await stack.enter_async_context(self._turn)
                await stack.enter_async_context(errand(self._setup))
            try:
                answer = command.handler(argument)
                answer = await answer if inspect.isawaitable(answer) else answer
            except RiendaError:
                raise
            except ToolError as error:
                raise UsageError(f"{shown}: {error}") from None
            except (Exception, SystemExit) as error:
                raise RiendaError(f"{shown} of the extension {command.extension} failed: {error!r}") from error
        raise_if_stopped()
        return answer if isinstance(answer, str) and answer.strip() else None
