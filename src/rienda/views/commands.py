"""What a program may ask of a session, as types. A command that Pi has too keeps Pi's name and fields."""

from typing import Annotated, Any, ClassVar, Literal

import msgspec

from rienda.core.choices import Mode, Thinking
from rienda.core.events import Value

CommandId = str | int | None


class Command(Value, kw_only=True, tag_field="type", rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """The response repeats `id`. A `lengthy` command's may come after those of later ones."""

    lengthy: ClassVar[bool] = False
    id: CommandId = None

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Picture(Value, rename="camel"):
    """`data` is base64. The format is read from the bytes."""

    data: bytes
    mime_type: str = ""


class Message(Command, kw_only=True):
    message: str
    images: tuple[Picture, ...] = ()


class Prompt(Message, kw_only=True, tag="prompt"):
    """Starts a run, or an extension's slash command. During a run, `streamingBehavior` says how it is queued."""

    streaming_behavior: Literal["steer", "followUp"] | None = None


class Steer(Message, kw_only=True, tag="steer"):
    """A message that enters before the next request. If nothing is running, it starts a run."""


class FollowUp(Message, kw_only=True, tag="follow_up"):
    """A message that enters when the run would otherwise end. If nothing is running, it starts a run."""


class Abort(Command, kw_only=True, tag="abort"):
    """Stops all that is under way, and gives back the queued messages."""


class ClearQueue(Command, kw_only=True, tag="clear_queue"):
    """Gives back the queued messages."""


class Approve(Command, kw_only=True, tag="approve"):
    """Answers the `approval_request` whose id is `request`. `always` saves its suggestion; a no may have a `note`."""

    request: str
    allowed: bool
    always: bool = False
    note: str = ""


class AnswerQuestion(Command, kw_only=True, tag="answer"):
    """Answers the `question` whose id is `request`. Null declines."""

    request: str
    answer: str | None


class GetState(Command, kw_only=True, tag="get_state"):
    """The model, the mode, the usage, the queues, and what waits for an answer."""


class GetEntries(Command, kw_only=True, tag="get_entries"):
    """Every entry whose `seq` is above `since`, on any branch."""

    since: Annotated[int, msgspec.Meta(ge=0)] = 0


class GetMessages(Command, kw_only=True, tag="get_messages"):
    """The messages of the active branch."""


class GetTree(Command, kw_only=True, tag="get_tree"):
    """The points that `fork` and `rewind` can go to."""


class GetCommands(Command, kw_only=True, tag="get_commands"):
    """The slash commands of extensions, skills and templates."""


class GetDiff(Command, kw_only=True, tag="get_diff"):
    """What the last run that changed anything has changed."""


class Fork(Command, kw_only=True, tag="fork"):
    """Saves a new session that ends before the message `entryId`, or without one, here."""

    entry_id: str | None = None


class Rewind(Command, kw_only=True, tag="rewind"):
    """Goes to a point of the tree. With `files` they go back too, but for those that someone else has changed."""

    entry_id: str
    files: bool = False


class Compact(Command, kw_only=True, tag="compact"):
    """Replaces all but the latest messages with a summary."""

    lengthy: ClassVar[bool] = True
    custom_instructions: str = ""


class SetModel(Command, kw_only=True, tag="set_model"):
    """For the runs that follow. Without `provider`, `modelId` is anything that `--model` takes."""

    model_id: str
    provider: str | None = None


class SetThinking(Command, kw_only=True, tag="set_thinking_level"):
    """For the runs that follow. Null is the provider's default."""

    level: Thinking | None


class SetMode(Command, kw_only=True, tag="set_mode"):
    """From the next call on. It cannot be looser than the settings and flags allow."""

    mode: Mode


class SetName(Command, kw_only=True, tag="set_session_name"):
    """Names the session in `rienda sessions`."""

    name: str


AgentCommand = (
    Prompt
    | Steer
    | FollowUp
    | Abort
    | ClearQueue
    | Approve
    | AnswerQuestion
    | GetState
    | GetEntries
    | GetMessages
    | GetTree
    | GetCommands
    | GetDiff
    | Fork
    | Rewind
    | Compact
    | SetModel
    | SetThinking
    | SetMode
    | SetName
)


class Response(Value, kw_only=True, tag_field="type", tag="response", omit_defaults=True):
    """One for each command. For a line that names none, `command` is "parse"."""

    id: CommandId = None
    command: str
    success: bool
    data: Any = None
    error: str | None = None
