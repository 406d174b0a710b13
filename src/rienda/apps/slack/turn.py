"""One turn of a thread's session: the guards around it, and what may be posted of it."""

from collections.abc import Sequence

from rienda import Agent, Block, Event, ExtensionAPI, ToolCall
from rienda.apps.slack.claims import LookUps, contradicted, unchecked
from rienda.apps.slack.config import BOARD, Notice, Profile
from rienda.apps.slack.logs import log
from rienda.core.events import Notice as Remark
from rienda.core.events import Value
from rienda.core.messages import AssistantMessage, Message, UserMessage

_MOST_SENT_BACK = 2
_SENT_BACK = "That reply was not posted: {} Then write the whole reply again."
_UNCHECKED = (
    "it states the status of {}, which you have not looked up since the last message. "
    "Look it up now, or say that you cannot confirm it."
)
_CONTRADICTED = "the board gives item {} another status. State that one."


class Fixed(Value):
    """The operator's own text stands in for the model's."""

    notice: Notice


class Turn:
    """`extension` has to be among those of the agent that `take` is given."""

    def __init__(self, profile: Profile, prompt: str) -> None:
        self._profile, self._prompt = profile, prompt
        self._sent_back = 0

    def extension(self, api: ExtensionAPI) -> None:
        self._api = api
        api.on("tool_call", self._only_listed)
        api.on("finish", self._send_back)
        api.on("event", _log_remarks)

    async def take(self, agent: Agent) -> str | Fixed:
        """A turn that a kill has cut short goes on from its journal, so that no tool runs again for nothing."""
        so_far = self._so_far()
        begun = bool(so_far) and so_far[0].text == self._prompt
        if begun and (text := _whole_reply(so_far)) and not self._objection(text):
            return text
        result = await agent.run(None if begun else self._prompt)
        if result.status not in ("verified", "unverified", "blocked"):
            log.warning("a turn ended as %s: %s", result.status, result.reason)
            return Fixed("over_limit" if result.status == "limit" else "failed")
        if self._objection(result.text):
            return Fixed("unchecked")
        return result.text

    def _only_listed(self, call: ToolCall) -> Block | None:
        """A listed tool may lead to others, as `toolbox` does to the search tools that come with `read`."""
        return None if call.name in self._profile.tools else Block(f"{call.name} is not among this channel's tools")

    def _send_back(self, reply: AssistantMessage) -> str | None:
        if self._sent_back == _MOST_SENT_BACK or not (objection := self._objection(reply.text)):
            return None
        self._sent_back += 1
        return _SENT_BACK.format(objection)

    def _objection(self, reply: str) -> str | None:
        look_ups = LookUps.among(self._so_far())
        if items := unchecked(reply, self._prompt, look_ups, has_board=BOARD in self._profile.tools):
            return _UNCHECKED.format(", ".join(f"item {item}" if item else "an item" for item in items))
        return _CONTRADICTED.format(", ".join(items)) if (items := contradicted(reply, look_ups)) else None

    def _so_far(self) -> Sequence[Message]:
        """From the last message of a person's on, or from the summary that has replaced it."""
        context = self._api.context
        starts = [at for at, said in enumerate(context) if isinstance(said, UserMessage) and said.source == "person"]
        return context[starts[-1] if starts else 0 :]


def _whole_reply(turn: Sequence[Message]) -> str:
    """The one that ends it, if it was written in one piece."""
    replies = [said for said in turn if isinstance(said, AssistantMessage)]
    finished = replies and replies[-1] is turn[-1] and not replies[-1].calls
    return replies[-1].text if finished and all(reply.stop == "done" for reply in replies) else ""


def _log_remarks(event: Event) -> None:
    if isinstance(event, Remark):
        log.warning("%s", event.text)
