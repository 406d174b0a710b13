"""Store, acknowledge, then work: each message that is taken in gets one answer, whenever the process ends."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator

from rienda import Model, UsageError
from rienda.apps.slack import filters
from rienda.apps.slack.agents import Agents
from rienda.apps.slack.answers import Answers
from rienda.apps.slack.client import Refused, Slack
from rienda.apps.slack.config import Config
from rienda.apps.slack.logs import log
from rienda.apps.slack.messages import Message
from rienda.apps.slack.store import Store, cause
from rienda.apps.slack.trifecta import require_accepted
from rienda.core.locks import holding

_TROUBLE_SECONDS = 10


class Bot:
    """A thread's messages take turns, in the order in which they came. Threads go on side by side."""

    def __init__(self, config: Config, store: Store, slack: Slack, answers: Answers) -> None:
        self.slack, self._channels, self._store, self._answers = slack, config.options.channels, store, answers
        self._threads: dict[tuple[str, str], deque[Message]] = {}
        self._workers: set[asyncio.Task[None]] = set()

    def resume(self) -> None:
        """Takes up what an earlier process left."""
        for message in self._store.unsettled():
            self.queue(message)

    async def idle(self) -> None:
        while self._workers:
            await asyncio.wait(self._workers)

    async def stop(self) -> None:
        for worker in self._workers:
            worker.cancel()
        await self.idle()

    def queue(self, message: Message) -> None:
        """For one that is stored."""
        if (thread := (message.channel, message.thread)) not in self._threads:
            self._threads[thread] = deque()
            self._workers.add(worker := asyncio.create_task(self._work(thread)))
            worker.add_done_callback(self._workers.discard)
        self._threads[thread].append(message)

    async def _work(self, thread: tuple[str, str]) -> None:
        waiting = self._threads[thread]
        while waiting:
            try:
                await self._settle(waiting[0])
                waiting.popleft()
            except Exception:  # such as a full disk
                log.exception("%s is tried again in %d s", cause(waiting[0]), _TROUBLE_SECONDS)
                await asyncio.sleep(_TROUBLE_SECONDS)
        del self._threads[thread]

    async def _settle(self, message: Message) -> None:
        """Each step is stored before the next, and is skipped if it is found done."""
        store, slack = self._store, self.slack
        arrival = filters.Arrival(message, slack.me, self._channels, store)
        if not filters.passes([filters.unknown_channel], arrival, message):  # the file may have changed since
            store.settle(message, "dropped")
            return
        if not store.is_answered(message):
            visit = filters.Visit(await slack.sender(message.user), slack.me, arrival.channel)
            if not filters.passes(filters.BEFORE_THE_TURN, visit, message):
                store.settle(message, "dropped")
                return
            store.answer(message, await self._answers.posts(message, visit.person))
        for post in store.posts(message):
            try:
                await slack.post(post, store, message.ts)
            except Refused as error:
                log.error("Slack refuses the post %s in %s: %s", post.key, post.channel, error)
        store.settle(message, "done")
        log.info("done channel=%s ts=%s", message.channel, message.ts)


@contextlib.asynccontextmanager
async def open_bot(config: Config, model: str | Model | None = None) -> AsyncIterator[Bot]:
    """Checks the profiles, the token, the board and the servers. `model` stands in for every profile's."""
    require_accepted(config)
    for doubt in config.doubts():
        log.warning("%s", doubt)
    async with Slack() as slack:
        with contextlib.closing(Store(config.data)) as store, _alone(config):
            async with Agents(config, model) as agents:
                bot = Bot(config, store, slack, Answers(config, store, slack, agents))
                try:
                    yield bot
                finally:
                    await bot.stop()


def _alone(config: Config) -> contextlib.AbstractContextManager[None]:
    """A second process would answer what the first is still working on."""
    return holding(config.data / "lock", if_taken=UsageError(f"another rienda is already answering for {config.path}"))
