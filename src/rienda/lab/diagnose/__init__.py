"""Attributes a run's failure to the layers of the harness, from the journal alone. No model is asked."""

from collections.abc import Sequence
from typing import get_args

from rienda.core.events import Entry, Value
from rienda.lab.diagnose import scope, signals
from rienda.lab.diagnose.record import Fault, Layer, Record

__all__ = ["Diagnosis", "Fault", "diagnose"]


class Diagnosis(Value):
    """`status` is the last run's, and None if it never ended."""

    session: str
    status: str | None
    reason: str
    findings: list[Fault]


def diagnose(session: str, entries: Sequence[Entry]) -> Diagnosis:
    """The findings come in the order of the layers, since a fault in an early one often causes those after it."""
    record = Record(entries)
    found = [fault for signal in (*scope.SIGNALS, *signals.SIGNALS) for fault in signal(record)]
    found.sort(key=lambda fault: get_args(Layer).index(fault.layer))
    end = record.last.end
    return Diagnosis(session, end.status if end else None, end.reason if end else "", found)
