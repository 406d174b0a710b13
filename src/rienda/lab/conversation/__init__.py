"""The task of holding a scripted conversation, in which code checks every reply."""

import contextlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from msgspec import Meta, json
from msgspec.structs import replace

from rienda.core.errors import RiendaError, UsageError
from rienda.core.events import Value
from rienda.core.text import to_json
from rienda.core.usage import Usage
from rienda.harness.folders import Folders
from rienda.lab.agents import Player
from rienda.lab.bench import Bench, open_bench
from rienda.lab.consulting import Consultant, prompt_text
from rienda.lab.conversation import functions
from rienda.lab.conversation.expectations import Expect, Message, Turn
from rienda.lab.experiment import Meter, Order, Task, folder_from
from rienda.lab.outcome import Finding


class _Tone(Value):
    reason: str
    score: Annotated[int, Meta(ge=1, le=5)]


class _Report(Value, forbid_unknown_fields=True):
    """The last line of a command's output may be this, instead of a part of its reply."""

    state: dict[str, Any] | None = None
    usage: Usage | None = None
    error: str | None = None


class ConversationTask(Task, kw_only=True):
    turns: tuple[Turn, ...]
    every_reply: Expect = Expect()
    checks: str | None = None  # a Python file, which the agent never sees
    checks_source: str = ""
    tone: str | None = None  # what a model judge is to look for
    tone_model: str | None = None

    def resolved(self, folder: str) -> Self:
        if not self.turns or not all(turn.say.strip() for turn in self.turns):
            raise UsageError("it needs turns, each with something to `say`")
        expectations = (self.every_reply, *self.turns)
        if not any(expect.can_fail for expect in expectations):
            raise UsageError("no reply is checked, so it could not fail")
        path = self.checks and os.path.realpath(os.path.join(folder, os.path.expanduser(self.checks)))
        source = functions.read(path, [name for expect in expectations for name in expect.python])
        return replace(self, repo=folder_from(folder, self.repo), checks=path, checks_source=source)

    def withheld(self) -> Sequence[str]:
        return [self.checks] if self.checks else []

    async def perform(self, order: Order, meter: Meter) -> Finding:
        async with open_bench(order) as bench:
            await bench.prepare(None)
            await bench.ready()
            player = Player(order, bench, meter, bench.bubblewrap)
            try:
                messages, error = await self._converse(player, order, bench)
            finally:
                shutil.rmtree(Folders.of_user().project_data(bench.folder), ignore_errors=True)
        finding = player.finding()
        if error := finding.outcome.error or error:
            return replace(finding, outcome=replace(finding.outcome, error=error))
        try:
            faults = await self._faults(messages, order)
        except RiendaError as error:
            return replace(finding, outcome=replace(finding.outcome, error=f"it could not be judged: {error}"))
        tone, opinion = await self._opinion(messages, order, bench, finding.outcome.cost or 0.0, meter)
        records = {"check.txt": "\n".join([*(faults or ["Every check passed."]), *opinion])}
        if order.variant.kind == "command":
            records["transcript.txt"] = "\n".join(map(_transcribed, messages))
        outcome = replace(finding.outcome, passed=not faults, tone=tone)
        return replace(finding, outcome=outcome, records=finding.records | records)

    async def _converse(self, player: Player, order: Order, bench: Bench) -> tuple[list[Message], str | None]:
        """It stops at a turn that broke or ran out of time. A plain command is given all that was said, each time."""
        messages: list[Message] = []
        tally, session, plain = player.tally, _session_flags(order, bench), order.variant.kind == "command"
        for turn in self.turns:
            messages.append(Message("user", turn.say))
            heard, tally.text, tally.status = len(tally.story), "", ""
            await player.play(to_json(messages).decode() if plain else turn.say, session)
            if player.finding().outcome.error or tally.status == "timeout":
                break
            text, report = _reported("\n".join(tally.story[heard:])) if plain else (tally.text, _Report())
            if report.usage:
                tally.usage, tally.turns = (tally.usage or Usage()) + report.usage, tally.turns + 1
            if report.error:
                return messages, report.error
            if plain and player.bad_exit and not text.strip():
                return messages, player.bad_exit
            messages.append(Message("assistant", text.strip(), report.state or {}))
        return messages, None

    async def _faults(self, messages: Sequence[Message], order: Order) -> list[str]:
        faults, calls = [], []
        for number, turn in enumerate(self.turns, 1):
            if len(messages) < 2 * number or not messages[2 * number - 1].content:
                faults.append((number, "there is no reply"))
                continue
            for expect in (self.every_reply, turn):
                faults += [(number, fault) for fault in expect.faults(messages[: 2 * number])]
                calls += [(number, name) for name in expect.python]
        faults += await functions.faults(self.checks_source, calls, messages, order) if calls else []
        return [f"Reply {number}: {fault}" for number, fault in sorted(faults)]

    async def _opinion(
        self, messages: Sequence[Message], order: Order, bench: Bench, spent: float, meter: Meter
    ) -> tuple[int | None, list[str]]:
        """A score beside the verdict, never part of it. The judge is told neither the variant nor the checks."""
        if not self.tone:
            return None, []
        judge, left = Consultant(bench.settings, self.tone_model), None if order.usd is None else order.usd - spent
        said = [Message(message.role, message.content) for message in messages]
        question = to_json({"wanted": self.tone, "conversation": said}).decode()
        try:
            tone = await judge.ask(prompt_text(__name__, "tone.md"), question, _Tone, left)
        except RiendaError as error:
            return None, [f"Tone was not judged: {error}"]
        finally:
            meter(spent + judge.spent)
        return tone.score, [f"Tone, in a model's opinion: {tone.score} of 5. {tone.reason}"]


def _reported(output: str) -> tuple[str, _Report]:
    """A reply that is one line of JSON is a reply, even if it has the shape of a state."""
    text, _, last = output.rstrip().rpartition("\n")
    with contextlib.suppress(ValueError, RecursionError):
        report = json.decode(last, type=_Report)
        if (report.error or report.state is not None) and "\n" in output.rstrip():
            return text, report
    return output, _Report()


def _transcribed(message: Message) -> str:
    state = f"\n    {to_json(message.state).decode()}" if message.state else ""
    return "› " * (message.role == "user") + message.content + state


def _session_flags(order: Order, bench: Bench) -> Sequence[str]:
    """Those that make each run go on from the one before. Another agent can write only in its copy."""
    if order.variant.kind != "rienda":
        return "--session-dir", f"{bench.folder}/.conversation", "--continue"
    (journal := Path(bench.scratch, "conversation.jsonl")).touch()
    return "--session", str(journal)
