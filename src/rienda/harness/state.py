"""A session at a glance, for a footer or a status request."""

from rienda.core.choices import Thinking
from rienda.core.events import Value
from rienda.core.usage import Usage
from rienda.engine.setup import Setup


class State(Value, kw_only=True):
    session: str
    kept: bool  # whether it can be resumed
    cwd: str
    workspace: str | None
    model: str
    chosen_model: str  # it differs while `model` stands in for it
    thinking: Thinking | None
    mode: str
    sandbox: str | None  # its tier, "off", or None until it has started
    tokens: int  # in the context now
    window: int | None
    usage: Usage  # of the whole session
    running: bool
    steering: list[str]
    follow_ups: list[str]


def describe(setup: Setup, *, running: bool) -> State:
    session, sandbox = setup.session, setup.place.own_sandbox
    tier: str | None = None
    if sandbox:
        tier = sandbox.tier if sandbox.boundary.enforced or sandbox.boundary.elsewhere else "off"
    return State(
        session=session.journal.id,
        kept=session.journal.path is not None,
        cwd=setup.place.cwd,
        workspace=setup.boundary.workspace if setup.boundary else None,
        model=setup.model.name,
        chosen_model=setup.chosen_model,
        thinking=setup.thinking,
        mode=setup.permissions.policy.mode,
        sandbox=tier,
        tokens=session.context.tokens,
        window=setup.model.context,
        usage=session.usage,
        running=running,
        steering=[message.text for message in setup.inbox.steering],
        follow_ups=[message.text for message in setup.inbox.follow_ups],
    )
