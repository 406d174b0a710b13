"""The entries that record how a session went. Together with the messages they are the journal's format."""

from typing import Any, Literal

from rienda.core.compaction import Compaction, Reset
from rienda.core.events import Entry, Event, Value
from rienda.core.history import HistoryEntry
from rienda.core.messages import AssistantMessage, Prefix, ToolResult, UserMessage
from rienda.core.usage import Usage

Status = Literal["verified", "unverified", "error", "failed", "limit", "blocked", "aborted"]


class Header(Entry, kw_only=True, tag="session"):
    """The first line of a journal. Its `id` is the session's."""

    version: int
    workspace: str | None = None
    forked_from: tuple[str, ...] = ()  # session ids, oldest first
    parent_call: str | None = None  # in a child's journal, the call that started it


class Check(Value):
    """A command that must exit with 0.

    Unless it is `always` due, it runs when a run has changed a file; with `paths`, a file that matches one.
    """

    name: str
    run: str
    paths: tuple[str, ...] = ()
    always: bool = False
    cwd: str = "."  # from the workspace


class RunStart(Entry, kw_only=True, tag="run_start"):
    model: str
    thinking: str | None = None
    checks: tuple[Check, ...] = ()


class RequestFailed(Entry, kw_only=True, tag="request_failed"):
    """A request that gave no reply. Deltas that came before it are void; its tokens still count."""

    error: str
    usage: Usage
    retry_in: float | None = None

    @property
    def next_step(self) -> str:
        """For one that is sent again."""
        return f"trying again in {delay:g} s" if (delay := round(self.retry_in or 0, 1)) else "trying again"


class Spent(Entry, kw_only=True, tag="spent"):
    """A request outside the conversation, such as for a summary."""

    purpose: str
    model: str
    usage: Usage


BILLED = (AssistantMessage, RequestFailed, Spent)  # the entries whose `usage` is paid for


class CallStart(Entry, kw_only=True, tag="call_start"):
    """Written before a call runs, so that a crash leaves it known as started."""

    call_id: str
    name: str
    subject: str
    within: str = ""  # as in its result


class ApprovalRequest(Entry, kw_only=True, tag="approval_request"):
    tool: str
    subject: str
    preview: str = ""  # the change that a file tool would make
    rule: str
    reason: str
    opens: tuple[str, ...] = ()  # what a yes would add to the boundary, for this call only
    suggestion: str = ""  # a narrow rule that would allow such calls
    call_id: str = ""  # the call that waits for the answer, if that is known
    child: str = ""  # the name of the child agent whose call it is; `reason` says so too


class ApprovalAnswer(Entry, kw_only=True, tag="approval_answer"):
    request: str
    allowed: bool
    note: str = ""
    saved: str = ""  # the rule that the answer added


class Question(Entry, kw_only=True, tag="question"):
    """An extension's dialog. Without `options`, any text answers it."""

    extension: str
    text: str
    options: tuple[str, ...] = ()
    draft: str = ""  # a text to edit; the answer is what it becomes


class QuestionAnswer(Entry, kw_only=True, tag="question_answer"):
    request: str
    answer: str | None


class Denial(Value):
    """A call that did not run. `unattended` means that a person could have allowed it, but nobody was there."""

    tool: str
    subject: str
    rule: str
    reason: str
    remedy: str
    unattended: bool


class CheckResult(Value):
    name: str
    passed: bool
    output: str
    failed_before: bool = False  # it is known to fail in the same way on the tree as the run found it


class Checked(Entry, kw_only=True, tag="checked"):
    """One round of checks."""

    results: tuple[CheckResult, ...]


class Custom(Entry, kw_only=True, tag="custom"):
    """An extension's own state."""

    name: str
    data: Any


class FileChange(Value):
    """Line counts are None for a binary or very large file. `test` marks a test file that existed before."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    added: int | None
    removed: int | None
    test: bool = False


class Result(Entry, kw_only=True, tag="run_end"):
    """How a run ended. Everything but `text` is what code saw, not what the model said."""

    status: Status
    reason: str
    text: str
    session: str
    turns: int
    changed: list[str]
    files: list[FileChange]
    denied: list[Denial]
    checks: list[CheckResult]
    usage: Usage
    sandbox: str | None
    warnings: list[str]


class ChildStart(Entry, kw_only=True, tag="child_start"):
    """A child agent has begun. `child` is the id of its session, and `call_id` the call that waits for it, if any."""

    child: str
    name: str
    call_id: str = ""
    journal: str | None = None
    copy: str | None = None  # the folder of an isolated one
    background: bool = False


class ChildEvent(Event, kw_only=True, tag="child_event"):
    """An entry of a child's journal, or an event of its own children, as its parent's views get it."""

    child: str
    name: str
    event: Event


class ChildEnd(Entry, kw_only=True, tag="child_end"):
    """`answer` is there if the child worked for the person, not for a call. A view shows it as it would a run's."""

    child: str
    name: str
    status: Status
    patch: str | None = None  # the file that holds what an isolated one changed
    answer: Result | None = None


KnownEntry = (
    Header
    | Prefix
    | UserMessage
    | AssistantMessage
    | ToolResult
    | RunStart
    | HistoryEntry
    | RequestFailed
    | Reset
    | Compaction
    | Spent
    | CallStart
    | ApprovalRequest
    | ApprovalAnswer
    | Question
    | QuestionAnswer
    | Checked
    | Custom
    | ChildStart
    | ChildEnd
    | Result
)
