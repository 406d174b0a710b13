"""Decides what a message is answered with: fixed text for a pause or a spent budget, and else a turn of its thread."""

import asyncio
from functools import partial

from msgspec.structs import replace

from rienda import Event, ToolError
from rienda.apps.slack import markup
from rienda.apps.slack.agents import Agents
from rienda.apps.slack.budgets import Allowance, Budgets
from rienda.apps.slack.client import Refused, Slack
from rienda.apps.slack.config import Config, Profile
from rienda.apps.slack.logs import log
from rienda.apps.slack.messages import Message, Sender
from rienda.apps.slack.pauses import Pauses
from rienda.apps.slack.store import Post, Store, cause
from rienda.apps.slack.turn import Fixed, Turn
from rienda.core.text import one_line

_MOST_ATTEMPTS = 3  # a message that keeps ending the process must not hold up the others for good
_LONGEST_SUMMARY = 600


class Answers:
    def __init__(self, config: Config, store: Store, slack: Slack, agents: Agents) -> None:
        self._config, self._store, self._slack, self._agents = config, store, slack, agents
        self._pauses, self._budgets = Pauses(config), Budgets(store, config.monthly_usd, config.options.at_once)

    async def posts(self, message: Message, sender: Sender) -> list[str]:
        """At least one."""
        channel = message.channel
        try:
            answer = await self._answer(message, sender)
        except Exception:
            log.exception("the turn of %s failed", cause(message))
            answer = Fixed("failed")
        if isinstance(answer, Fixed):
            log.info("fixed text=%s channel=%s ts=%s", answer.notice, channel, message.ts)
            answer = self._config.text(answer.notice, channel)
        return markup.posts_of(answer) or markup.posts_of(self._config.text("failed", channel))

    async def _answer(self, message: Message, sender: Sender) -> str | Fixed:
        config, profile = self._config, self._profile(message)
        cap = profile.settings["limits"]["usd"]
        async with self._budgets.allowance(config.partner(message.channel), cap) as allowance:
            if pause := self._pauses.text(message.channel):  # read after every wait
                log.info("paused channel=%s ts=%s", message.channel, message.ts)
                return pause
            if len(message.text) > config.options.message_characters:
                return Fixed("too_long")
            if not allowance.usd:
                return Fixed("out_of_budget")
            if self._store.count_attempt(message) > _MOST_ATTEMPTS:
                return Fixed("failed")
            try:
                answer = await self._turn(message, sender, profile, allowance)
            except asyncio.CancelledError:
                self._store.count_attempt(message, -1)  # an orderly stop is not the message's fault
                raise
            return Fixed("out_of_budget") if answer == Fixed("over_limit") and allowance.usd < cap else answer

    def _profile(self, message: Message) -> Profile:
        """If outsiders can read a channel for which the file names none, it is in doubt whom a reply would reach."""
        teams = self._config.options.channels[message.channel].teams or ()
        profile = self._config.profile(message.channel)
        if profile.tools and message.shared and set(teams) <= {self._slack.me.team_id}:
            log.warning("%s is shared with a team that the file does not name, so it has no tools", message.channel)
            return replace(profile, tools=(), checks=())
        return profile

    async def _turn(self, message: Message, sender: Sender, profile: Profile, allowance: Allowance) -> str | Fixed:
        config, channel = self._config, message.channel
        turn = Turn(profile, message.prompt(sender, self._slack.me.user_id, config.persona.name))
        # What a thread has learnt with tools stays out of a turn that may have none.
        name = message.thread if profile is config.profile(channel) else f"{message.thread}-weakest"
        journal, hand_over = config.folder(channel) / "threads" / f"{name}.jsonl", partial(self._hand_over, message)
        opening = self._agents.open(channel, profile, turn, journal=journal, usd=allowance.usd, hand_over=hand_over)
        async with opening as agent:
            before = agent.state.usage.cost or 0.0

            def charge(event: Event | None = None) -> None:
                if event is None or hasattr(event, "usage"):
                    allowance.charge_up_to((agent.state.usage.cost or 0.0) - before)

            agent.subscribe(charge)
            try:
                return await turn.take(agent)
            finally:
                charge()  # a listener that fails is dropped

    async def _hand_over(self, message: Message, summary: str) -> None:
        """The team hears of a message once, however often the model asks."""
        config, url = self._config, self._slack.me.url
        assert config.options.team_channel
        link = f"{url}archives/{message.channel}/p{message.thread.replace('.', '')}" if url else ""
        heading = markup.escape(f"{config.text('handed_over')} {config.partner(message.channel)}")
        text = f"{heading} <#{message.channel}> {link}\n> {markup.escape(one_line(summary, _LONGEST_SUMMARY))}"
        post = self._store.owe(message, Post(f"{cause(message)}/team", config.options.team_channel, None, text))
        try:
            await self._slack.post(post, self._store, message.ts)
        except Refused as error:
            log.error("team_channel %s cannot be posted in (%s); invite the app there", post.channel, error)
            raise ToolError("The team could not be told. Say so.") from None
