"""Applies a typed command to an agent. Every view that takes commands from a program goes through here."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, assert_never

from msgspec.structs import asdict

from rienda import Answer
from rienda.core.errors import UsageError
from rienda.core.events import Listener
from rienda.core.messages import Message
from rienda.core.text import one_line
from rienda.harness.agent import Agent
from rienda.views import commands, outcomes
from rienda.views.commands import AgentCommand, Response
from rienda.views.desk import Desk
from rienda.views.work import Work, explain


class Driver:
    """Only a `lengthy` command waits for the model. A run goes on in `work`, and is followed by its events."""

    def __init__(self, work: Work, desk: Desk) -> None:
        self.work, self.desk = work, desk

    async def respond(self, command: AgentCommand) -> Response:
        """Like `apply`, but a failure is a response too."""
        return await respond(command, self.apply(command))

    async def apply(self, command: AgentCommand) -> Any:
        """Returns the response's data."""
        agent = self.work.agent
        match command:
            case commands.Prompt() | commands.Steer() | commands.FollowUp():
                return outcomes.Taken(self._take(command))
            case commands.Abort():
                return outcomes.Unsent(self.work.stop())
            case commands.ClearQueue():
                return outcomes.Unsent(agent.take_back())
            case commands.Approve():
                self.desk.answer(command.request, Answer(command.allowed, command.note, command.always))
            case commands.AnswerQuestion():
                self.desk.answer(command.request, command.answer)
            case commands.GetState():
                return outcomes.SessionState(
                    **asdict(agent.state), name=agent.history.name, busy=self.work.busy, waiting=self.desk.waiting
                )
            case commands.GetEntries():
                return outcomes.Entries(agent.history.since(command.since))
            case commands.GetMessages():
                return outcomes.Messages([entry for entry in agent.history.entries() if isinstance(entry, Message)])
            case commands.GetTree():
                return outcomes.Tree(agent.history.points())
            case commands.GetCommands():
                offered = agent.extensions.commands.items()
                return outcomes.SlashCommands([outcomes.SlashCommand(name, help) for name, help in offered])
            case commands.GetDiff():
                return outcomes.Diff(await agent.history.diff())
            case commands.Fork():
                self.require_rest(command)
                return outcomes.Forked(*agent.history.fork(command.entry_id))
            case commands.Rewind():
                self.require_rest(command)
                plan = await agent.history.plan(command.entry_id)
                written = await agent.history.go(plan, files=command.files)
                left = [file.path for file in plan.files if file.path not in written]
                return outcomes.Rewound(plan.prompt, written, left, plan.unrestorable)
            case commands.Compact():
                self.require_rest(command)
                return await outcome(self.work.start("Compacting", agent.window.compact(command.custom_instructions)))
            case commands.SetModel():
                await agent.set_model("/".join(filter(None, (command.provider, command.model_id))), "same")
                return outcomes.ChosenModel(agent.state.model)
            case commands.SetThinking():
                await agent.set_model(agent.state.chosen_model, command.level)
            case commands.SetMode():
                agent.set_mode(command.mode)
                return outcomes.ChosenMode(agent.state.mode)
            case commands.SetName():
                agent.history.rename(one_line(command.name))
            case _:
                assert_never(command)
        return None

    def send(
        self, said: str, *, attached: Sequence[str] = (), images: Sequence[bytes] = (), later: bool = False
    ) -> outcomes.Disposition:
        """Only what was `said` can be a slash command."""
        agent = self.work.agent

        def queue(text: str) -> None:
            (agent.follow_up if later else agent.steer)("\n\n".join(filter(None, (*attached, text))), images=images)

        async def carry_out() -> None:
            if prompt := await agent.extensions.expand(said):
                queue(prompt)

        if self._is_command(said):
            self.work.start("Running", carry_out())
            return "handled"
        if not (said.strip() or attached or images):
            raise UsageError("the message is empty")
        queue(said)
        disposition: outcomes.Disposition = "queued" if self.work.busy else "started"
        self.work.send_queued()
        return disposition

    def require_known(self, typed: str) -> None:
        """For what a person has typed. A model would take a mistyped command, or the terminal's /undo, for a task."""
        from rienda.views.terminal.commands import parse

        if (found := parse(typed)) and not self.work.agent.extensions.named(found[0]):
            raise UsageError(f"there is no command /{found[0]} here. To send it as a message, put a space first")

    def require_rest(self, command: commands.Command) -> None:
        if self.work.busy:
            raise UsageError(f"{command.type} has to wait until the work is done; abort stops it now")

    def _take(self, command: commands.Message) -> outcomes.Disposition:
        later = isinstance(command, commands.FollowUp)
        if isinstance(command, commands.Prompt):
            later = command.streaming_behavior == "followUp"
            if self.work.busy and not command.streaming_behavior and not self._is_command(command.message):
                raise UsageError('the agent is working. Send steer or follow_up, or set "streamingBehavior"')
        return self.send(command.message, images=[image.data for image in command.images], later=later)

    def _is_command(self, text: str) -> bool:
        return bool((found := re.match(r"/(\S+)", text)) and self.work.agent.extensions.named(found[1]))


async def open_agent(
    make_agent: Callable[..., Agent], desk: Desk, plan: bool, meanwhile: Listener = lambda _: None, **arguments: Any
) -> Agent:
    """`meanwhile` hears what is recorded and said until this returns.

    A question that an extension asks during its set-up is declined, since no client can answer yet.
    """
    opened = False
    agent = make_agent(
        approver=desk.approver, questioner=lambda asked: desk.questioner(asked) if opened else None, **arguments
    )
    unsubscribe = agent.subscribe(meanwhile)
    async with contextlib.AsyncExitStack() as unless_ready:
        await unless_ready.enter_async_context(agent)
        if plan:
            await agent.extensions.run("plan", "on")
        unless_ready.pop_all()
    opened = True
    unsubscribe()
    return agent


async def respond(command: commands.Command, applying: Awaitable[Any]) -> Response:
    try:
        return Response(id=command.id, command=command.type, success=True, data=await applying)
    except Exception as error:
        return Response(id=command.id, command=command.type, success=False, error=explain(error))


async def outcome(task: asyncio.Task[Any]) -> Any:
    """A caller that goes away leaves the task running."""
    await asyncio.wait([task])
    if task.cancelled():
        raise UsageError("it was aborted")
    return task.result()
