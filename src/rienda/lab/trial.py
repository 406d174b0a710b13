"""One trial, wherever it runs. It always gives a finding, and no known secret is in that."""

from datetime import UTC, datetime

from msgspec.structs import replace

from rienda.core.errors import RiendaError, UsageError
from rienda.core.text import scrub
from rienda.harness.keys import provider_keys
from rienda.harness.secrets import known_secrets
from rienda.lab.experiment import Meter, Order
from rienda.lab.outcome import Finding, Outcome
from rienda.tools.files import REDACTED


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


async def run_trial(order: Order, meter: Meter) -> Finding:
    date = now()
    try:
        finding = await order.trial.task.perform(order, meter)
    except (RiendaError, OSError) as error:
        finding = replace(broken(order, str(error)), halt="usage" if isinstance(error, UsageError) else None)
    secrets = known_secrets(provider_keys(), None, None)

    def redacted(text: str) -> str:
        for value in sorted(secrets, key=len, reverse=True):
            text = text.replace(value, f"{REDACTED} {secrets[value]}]")
        return str(scrub(text))

    cause = finding.outcome.error
    outcome = replace(finding.outcome, id=order.trial.id, date=date, error=cause and redacted(cause))
    return Finding(outcome, {name: redacted(text) for name, text in finding.records.items()}, finding.halt)


def broken(order: Order, cause: str) -> Finding:
    trial = order.trial
    return Finding(
        Outcome(task=trial.task.name, variant=trial.variant, repeat=trial.repeat, id=trial.id, error=cause, date=now())
    )
