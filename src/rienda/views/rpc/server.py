"""Serves one client: a session at a time, its commands in order, and its events."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from rienda.core.errors import UsageError
from rienda.harness.agent import Agent
from rienda.harness.project import Project
from rienda.harness.sessions import SessionChoice
from rienda.views.commands import Fork, Response, SetModel, SetThinking
from rienda.views.desk import Desk
from rienda.views.driver import Driver, open_agent, outcome, respond
from rienda.views.feed import Feed
from rienda.views.inlet import Inlet
from rienda.views.json_lines import json_line
from rienda.views.outlet import Outlet
from rienda.views.rpc.requests import (
    Bash,
    GetModels,
    NewSession,
    Opened,
    Ran,
    RpcCommand,
    SwitchSession,
    parse,
    refusal,
)
from rienda.views.work import Work

_MOST_UNREAD_RESPONSES = 32


class RpcServer:
    """`make_agent` takes the keywords `session`, `approver` and `questioner` of `Agent.from_project`."""

    def __init__(
        self,
        make_agent: Callable[..., Agent],
        find_project: Callable[[], Project],
        inlet: Inlet,
        outlet: Outlet,
    ) -> None:
        self._make_agent, self._find_project, self._inlet, self._outlet = make_agent, find_project, inlet, outlet
        self._agent: Agent | None = None
        self._feed, self._desk, self._work = Feed(outlet), Desk(), Work(lambda: self._agent)
        self._driver = Driver(self._work, self._desk)
        self._work.listeners.append(lambda settled: self._feed.put(partial(self._write, settled)))
        self._unread_responses = asyncio.Semaphore(_MOST_UNREAD_RESPONSES)
        self._keep, self._chose_model = True, False

    async def serve(self, session: SessionChoice, plan: bool) -> None:
        """Until the input has ended and the work is done. If it is cancelled, a run still closes its record."""
        self._keep = session.keep
        await self._open(session, plan)
        try:
            async with asyncio.TaskGroup() as lengthy:
                await self._read(lengthy)
                self._desk.close()
            await self._work.settled()
            await self._feed.caught_up()
        finally:
            await self._work.close()
            await self._work.agent.close()

    async def _read(self, lengthy: asyncio.TaskGroup) -> None:
        while True:
            await self._unread_responses.acquire()
            try:
                if (line := await self._inlet.line()) is None:
                    return
                command = parse(line)
            except UsageError as error:
                command = refusal(str(error))
            if isinstance(command, Response):
                self._reply(command)
            elif command.lengthy:
                lengthy.create_task(self._answer(command))
            else:
                await self._answer(command)
            await asyncio.sleep(0)  # what the command began takes its first step before the next is read

    async def _answer(self, command: RpcCommand) -> None:
        self._reply(await respond(command, self._apply(command)))

    def _reply(self, response: Response) -> None:
        self._feed.put(partial(self._write, response))
        self._feed.put(self._unread_responses.release)

    async def _apply(self, command: RpcCommand) -> Any:
        match command:
            case NewSession():
                self._driver.require_rest(command)
                return await self._open(SessionChoice(keep=self._keep))
            case SwitchSession():
                self._driver.require_rest(command)
                return await self._open(SessionChoice(resume=command.session_path))
            case Fork():
                forked = await self._driver.apply(command)
                await self._open(SessionChoice(resume=forked.session))
                return forked
            case Bash():
                running = self._work.agent.shell(command.command, share=not command.exclude_from_context)
                result = await outcome(self._work.start("Running", running))
                return Ran(result.output, result.code)
            case GetModels():
                from rienda.harness.model_choices import available_models

                return {"models": await available_models(self._find_project().settings)}
        data = await self._driver.apply(command)
        self._chose_model |= isinstance(command, SetModel | SetThinking)
        return data

    async def _open(self, session: SessionChoice, plan: bool = False) -> Opened:
        """A model that the client chose stays. If the session cannot be opened, so does the present one."""
        await self._feed.caught_up()
        earlier = self._agent
        chosen = earlier.state if earlier and self._chose_model else None
        model = {"model": chosen.chosen_model, "thinking": chosen.thinking} if chosen else {}
        listener = self._feed.listener(self._write, lambda entry_id: self._work.agent.history.entry(entry_id))
        agent = self._agent = await open_agent(self._make_agent, self._desk, plan, listener, session=session, **model)
        agent.subscribe(listener)
        agent.warm_up()
        if earlier:
            await earlier.close()
        return Opened(agent.state.session)

    def _write(self, message: object) -> None:
        self._outlet.write(json_line(message))
