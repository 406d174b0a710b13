"""Providers that a person describes in settings."""

from typing import Literal

from rienda.core.events import Value


class ProviderSettings(Value, forbid_unknown_fields=True):
    url: str
    wire: Literal["chat", "messages"] = "chat"
    key_variable: str | None = None
