"""From a name such as `anthropic/claude-sonnet-5-6:high`, or from nothing, to a model."""

import asyncio
import os
from collections.abc import Mapping
from typing import Annotated, get_args

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Value
from rienda.models import catalogue
from rienda.models.contract import Model
from rienda.models.prices import FREE, Price, Tariff
from rienda.models.providers import PROVIDERS, Provider, Thinking
from rienda.models.transport import Client, TransportError
from rienda.models.wire import HttpModel

_PROBE_SECONDS = 1.5
_HOW_TO_GET_A_MODEL = """\
no model found. Set a provider's key, such as ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY;
or start Ollama, llama.cpp or LM Studio on this machine, and rienda will find it;
or install rienda's `local` extra and pass --model local, which needs no key."""


class NoModel(UsageError):
    """No model was named, and none was found."""


class NotDownloaded(UsageError):
    """The embedded model is not on this machine, and fetching it takes the person's consent."""


class ModelSettings(Value, forbid_unknown_fields=True):
    """Facts that the catalogue lacks or has wrong. `path` and `template` are for the embedded model."""

    context: Annotated[int, Meta(ge=1)] | None = None
    max_output: Annotated[int, Meta(ge=1)] | None = None
    price: Price | None = None
    path: str | None = None
    template: str | None = None


def is_embedded(name: str) -> bool:
    provider = name.partition("/")[0]
    return provider == "local" or (name.endswith(".gguf") and provider not in PROVIDERS)


async def open_model(
    name: str | None, thinking: Thinking | None, known: Mapping[str, ModelSettings], cache_folder: str | None
) -> Model:
    name = name or await discover()
    stem, _, suffix = name.rpartition(":")
    if level := next((level for level in get_args(Thinking) if stem and level == suffix), None):
        name, thinking = stem, thinking or level
    if is_embedded(name):
        from rienda.models.embedded import open_embedded

        return await open_embedded(name, known.get(name) or known.get("local") or ModelSettings(), thinking)
    provider_name, _, model_id = name.partition("/")
    if provider_name not in PROVIDERS:
        hint = did_you_mean(provider_name, [*PROVIDERS, "local"])
        raise UsageError(f"a model is named provider/id, and {provider_name!r} is not a provider; {hint}")
    provider = PROVIDERS[provider_name]
    if provider.catalogue and not provider.key and provider.base_url == provider.url:
        raise UsageError(f"{name} needs a key: set {provider.key_variable}")
    if not (model_id := model_id or _keyed_default(provider) or await _served_model(provider) or ""):
        raise UsageError(
            f"{provider.base_url.rpartition('@')[2]} lists no model; start it, or name one: {provider.name}/ID"
        )
    return _http_model(provider, model_id, thinking, known.get(f"{provider.name}/{model_id}"), cache_folder)


def _http_model(
    provider: Provider, model_id: str, thinking: Thinking | None, given: ModelSettings | None, cache_folder: str | None
) -> HttpModel:
    given, facts = given or ModelSettings(), catalogue.Facts(FREE)
    if provider.catalogue and not (given.price and given.context):
        facts = catalogue.look_up(provider.catalogue, model_id, cache_folder)
    url, key = provider.base_url, provider.key
    if provider.name == "openai" and url != provider.url:  # a compatible server knows none of OpenAI's extras
        provider = replace(provider, cache_key=False, max_output_field="max_tokens")
    if given.max_output:
        provider = replace(provider, max_output=given.max_output)
    wire: type[HttpModel]
    if provider.wire == "messages":
        from rienda.models.anthropic import MessagesModel

        wire, url = MessagesModel, url.rstrip("/").removesuffix("/v1")
    else:
        from rienda.models.chat import ChatModel

        wire = ChatModel
    tariff = Tariff.flat(given.price) if given.price else facts.tariff
    context = given.context or facts.context
    return wire(provider, model_id, url=url, key=key, thinking=thinking, tariff=tariff, context=context)


async def discover() -> str:
    """The default model of the first provider with a key, else a model of the first of the user's servers to answer."""
    for provider in PROVIDERS.values():
        if model_id := _keyed_default(provider):
            return f"{provider.name}/{model_id}"
    # A hosted provider's address, moved and without a key, is a compatible server of the user's.
    servers = [p for p in PROVIDERS.values() if p.catalogue is None or (p.wire == "chat" and p.base_url != p.url)]
    for provider, model_id in zip(servers, await asyncio.gather(*map(_served_model, servers)), strict=True):
        if model_id:
            return f"{provider.name}/{model_id}"
    raise NoModel(_HOW_TO_GET_A_MODEL)


def _keyed_default(provider: Provider) -> str | None:
    return provider.default_model if provider.key else None


async def _served_model(provider: Provider) -> str | None:
    client = Client(provider.base_url, {"authorization": f"Bearer {provider.key}"} if provider.key else {})
    try:
        async with asyncio.timeout(_PROBE_SECONDS), client.request("/models", None, _PROBE_SECONDS) as response:
            names = [str(model["id"]) for model in msgspec.json.decode(await response.read_all())["data"]]
    except (TransportError, TimeoutError, ValueError, LookupError, TypeError):
        return None  # nothing listens there, or something else does
    finally:
        client.close()
    return next((name for name in names if "embed" not in name.lower()), None)


def provider_keys() -> dict[str, str]:
    """The keys in the environment, by variable."""
    variables = (provider.key_variable for provider in PROVIDERS.values())
    return {name: os.environ[name] for name in variables if name and name in os.environ}
