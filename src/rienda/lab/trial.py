"""One trial, wherever it runs. It always gives a finding, and no known secret is in that."""

from datetime import UTC, datetime

from msgspec.structs import replace

from rienda.core.errors import RiendaError, UsageError
from rienda.core.text import scrub
from rienda.lab.experiment import Meter, Order
from rienda.lab.outcome import Finding, Outcome
from rienda.lab.secrecy import redacted, secrets_of


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


async def run_trial(order: Order, meter: Meter) -> Finding:
    date = now()
    meter(0.0)
    try:
        finding = await order.trial.task.perform(order, meter)
    except (RiendaError, OSError) as error:
        finding = replace(broken(order, str(error)), halt="usage" if isinstance(error, UsageError) else None)
    secrets = secrets_of([order.variant])

    def clean(text: str) -> str:
        return str(scrub(redacted(text, secrets)))

    cause = finding.outcome.error
    outcome = replace(finding.outcome, id=order.trial.id, date=date, error=cause and clean(cause))
    return Finding(outcome, {name: clean(text) for name, text in finding.records.items()}, finding.halt)


def broken(order: Order, cause: str) -> Finding:
    trial = order.trial
    return Finding(
        Outcome(task=trial.task.name, variant=trial.variant, repeat=trial.repeat, id=trial.id, error=cause, date=now())
    )
