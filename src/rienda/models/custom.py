"""Providers that a person describes in settings."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.models.providers import PROVIDERS, Provider, Wire


class ProviderSettings(Value, forbid_unknown_fields=True):
    url: str
    wire: Wire = "chat"
    key_variable: str | None = None
    default_model: str | None = None
    free: bool = False


def with_custom(custom: Mapping[str, ProviderSettings]) -> dict[str, Provider]:
    """The presets, and then the person's own. No setting moves a preset, so none can redirect its saved key."""
    providers = dict(PROVIDERS)
    for name, given in custom.items():
        if name in PROVIDERS or name == "local":
            raise UsageError(f"providers.{name}: that provider is built in; give yours another name")
        if not re.fullmatch(r"\w[\w-]*", name, re.ASCII):
            raise UsageError(f"providers.{name}: a provider's name has only letters, digits, - and _")
        provider = Provider(
            name=name,
            wire=given.wire,
            url=given.url,
            key_variables=(given.key_variable,) if given.key_variable else (),
            default_model=given.default_model,
            free=given.free,
        )
        providers[name] = replace(provider, url=provider.with_path(given.url.strip()))
    return providers
