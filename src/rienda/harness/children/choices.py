"""What the maker of a child may choose. docs/subagents.md describes each choice."""

from collections.abc import Sequence
from typing import TypedDict

from rienda.core.events import Value
from rienda.models.contract import Model


class ChildChoices(TypedDict, total=False):
    instructions: str
    tools: Sequence[str] | None
    exclude: Sequence[str]
    model: str | Model | None
    roles: Sequence[str]
    turns: int | None
    read_only: bool
    isolated: bool
    background: bool
    for_person: bool


class Chosen(Value, kw_only=True):
    instructions: str = ""  # follow the parent's
    tools: Sequence[str] | None = None  # names or patterns among the parent's; None for all that can be lent
    exclude: Sequence[str] = ()
    model: str | Model | None = None
    roles: Sequence[str] = ()  # with no `model`, the first of these that the settings name; else the parent's model
    turns: int | None = None
    read_only: bool = False
    isolated: bool = False
    background: bool = False  # it asks nobody, shows no progress, and nothing waits for it
    for_person: bool = False  # its answer is shown as a run's is, and the parent's model hears of it
