"""Providers' keys: those in the environment, and those that a person has saved."""

import contextlib
import os
import re
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Value
from rienda.core.private import Versioned, read_record, write_private
from rienda.harness.folders import Folders
from rienda.harness.settings import Settings
from rienda.models.custom import with_custom
from rienda.models.providers import PROVIDERS, Provider

_FORMAT = 1
_NO_SETTINGS = Settings()


class _Saved(Value):
    key: str
    url: str  # the provider's address when it was saved. Settings that give its name to another do not get the key


class _File(Versioned):
    keys: dict[str, _Saved]


def known_providers(settings: Settings, folders: Folders | None) -> dict[str, Provider]:
    """The presets and the person's own. With `folders`, each holds the key that was saved for it."""
    providers = with_custom(settings.providers)
    for name, saved in _read(folders).items() if folders else ():
        if name in providers and providers[name].url == saved.url:
            providers[name] = replace(providers[name], saved_key=saved.key)
    return providers


def provider_keys(settings: Settings = _NO_SETTINGS) -> dict[str, str]:
    """Every key to redact and withhold, whether or not it is in use, by its variable or its description."""
    variables = (name for provider in with_custom(settings.providers).values() for name in provider.key_variables)
    keys = {name: os.environ[name] for name in variables if name in os.environ}
    with contextlib.suppress(UsageError):  # whoever needs a key from a damaged file says so
        keys |= {f"saved {name} key": saved.key for name, saved in _read(Folders.of_user()).items()}
    return keys


def key_providers() -> list[str]:
    """The hosted providers, which need a key."""
    return [name for name, provider in PROVIDERS.items() if provider.catalogue]


def guess_provider(key: str) -> str | None:
    """The provider whose keys look like this one, if only one's do."""
    return next((name for name, p in PROVIDERS.items() if p.key_shape and re.match(p.key_shape, key.strip())), None)


def save_key(provider: str, key: str, settings: Settings = _NO_SETTINGS) -> str:
    """Returns the name of the provider's default model."""
    providers, key, folders = with_custom(settings.providers), key.strip(), Folders.of_user()
    _require_among(provider, providers)
    if not re.fullmatch(r"[!#-&(-~]{1,4096}", key) or re.match(r"[A-Z_]+=.|https?://", key):
        raise UsageError("that is not a key: give the key alone, on one line, without spaces or quotes")
    if key.startswith("sk-ant-oat"):
        raise UsageError("that is a Claude subscription's token, which Anthropic allows only in its own programs")
    if (chosen := providers[provider]).catalogue:
        if len(key) < 16:
            raise UsageError(f"that is too short to be a key of {provider}")
        if (owner := guess_provider(key)) not in (None, provider):
            raise UsageError(f"that looks like a key of {owner}, not of {provider}")
    _write(folders, _read(folders) | {provider: _Saved(key, chosen.url)})
    return f"{provider}/{chosen.default_model}" if chosen.default_model else provider


def remove_key(provider: str) -> bool:
    """Returns whether one was saved."""
    keys = _read(folders := Folders.of_user())
    if keys.pop(provider, None) is None:
        return False
    _write(folders, keys)
    return True


def _require_among(provider: str, providers: Mapping[str, Provider]) -> None:
    if provider not in providers:
        raise UsageError(f"{provider[:12]!r} is not a provider; {did_you_mean(provider, providers)}")


def _path(folders: Folders) -> str:
    return os.path.join(folders.config, "keys.json")


def _read(folders: Folders) -> dict[str, _Saved]:
    stored = read_record(_path(folders), _File, _FORMAT, "delete it, and run `rienda login` again")
    return stored.keys if stored else {}


def _write(folders: Folders, keys: dict[str, _Saved]) -> None:
    try:
        write_private(_path(folders), msgspec.json.encode(_File(_FORMAT, keys)))
    except OSError as error:
        raise UsageError(f"{_path(folders)} cannot be written: {error.strerror}") from None
