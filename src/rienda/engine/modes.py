"""A change of mode in the middle of a session: what it does to the sandbox, and what the model is told."""

from collections.abc import Sequence

from rienda.core.choices import Mode
from rienda.core.messages import Message, UserMessage
from rienda.core.text import one_line
from rienda.engine.permissions import Permissions
from rienda.engine.setup import Setup

_OPENING = "The mode is now "
_MEANINGS: dict[Mode, str] = {
    "auto": "you can change the workspace and run commands.",
    "ask": "you can change the workspace and run commands, and the user approves each such call.",
    "listed": "only the calls that the user has listed will run.",
    "read-only": "you can read and run commands, but one that would change the workspace fails or is refused.",
}


def switch_mode(setup: Setup, mode: Mode) -> None:
    """It holds from the next call on. Raises UsageError for a mode that is looser than the configured one."""
    before = setup.permissions.policy.mode
    setup.permissions.switch(mode)
    _enforce(setup, before)


def apply_holds(setup: Setup) -> None:
    before = setup.permissions.policy.mode
    setup.permissions.hold_read_only(bool(setup.registry.holding))
    _enforce(setup, before)


def _enforce(setup: Setup, before: Mode) -> None:
    """A job that was started earlier could go on writing, or write at a read-only command's request, so it ends."""
    read_only = setup.permissions.policy.mode == "read-only"
    if (sandbox := setup.place.own_sandbox) and read_only != (before == "read-only"):
        sandbox.hold_read_only(read_only)
        for job in setup.jobs.list():
            setup.session.notify(f"The change of mode ends job {job.number}: {one_line(job.command, 60)}")
    if calls := setup.registry.calls:
        calls.children.follow_mode()


def announcement(permissions: Permissions, messages: Sequence[Message]) -> str | None:
    """What to append, if the last word that the model has on the mode is wrong: after a switch, rewind or resume."""

    def saying(mode: Mode) -> str:
        return f"{_OPENING}{mode}: {_MEANINGS[mode]}"

    told = (m.text for m in reversed(messages) if isinstance(m, UserMessage) and m.source == "harness")
    last = next((text for text in told if text.startswith(_OPENING)), saying(permissions.configured.mode))
    return None if (due := saying(permissions.policy.mode)) == last else due
