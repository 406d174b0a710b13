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
from rienda.models.catalogue import Facts
from rienda.models.contract import Model
from rienda.models.prices import FREE, Price, Tariff
from rienda.models.providers import PROVIDERS, Provider, Thinking
from rienda.models.transport import Client, TransportError
from rienda.models.wire import HttpModel

_PROBE_SECONDS = 1.5
_HOW_TO_GET_A_MODEL = """\
no model found. Run `rienda login` with a provider's key, or set one such as ANTHROPIC_API_KEY or OPENAI_API_KEY;
or start Ollama, llama.cpp, LM Studio or vLLM on this machine, and rienda will find it;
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

    def over(self, facts: Facts) -> Facts:
        return Facts(Tariff.flat(self.price) if self.price else facts.tariff, self.context or facts.context)


def split_thinking(name: str) -> tuple[str, Thinking | None]:
    stem, _, suffix = name.rpartition(":")
    return next(((stem, level) for level in get_args(Thinking) if stem and level == suffix), (name, None))


async def open_model(
    name: str | None,
    thinking: Thinking | None,
    known: Mapping[str, ModelSettings],
    cache_folder: str | None,
    providers: Mapping[str, Provider] = PROVIDERS,
) -> Model:
    name, level = split_thinking(name or await discover(providers))
    provider_name, _, model_id = name.partition("/")
    if provider_name == "local" or (name.endswith(".gguf") and provider_name not in providers):
        from rienda.models.embedded import open_embedded

        return await open_embedded(name, known, thinking or level)
    if provider_name not in providers:
        hint = did_you_mean(provider_name, [*providers, "local"])
        raise UsageError(f"a model is named provider/id, and {provider_name!r} is not a provider; {hint}")
    provider = providers[provider_name]
    if not provider.is_set_up:
        raise UsageError(f"{name} needs a key: set {provider.key_variables[0]}, or run `rienda login {provider.name}`")
    if not (model_id := model_id or _default(provider) or next(iter(await served_models(provider)), "")):
        raise UsageError(
            f"{provider.base_url.rpartition('@')[2]} lists no model; start it, or name one: {provider.name}/ID"
        )
    given = known.get(f"{provider.name}/{model_id}", ModelSettings())
    return _http_model(provider, model_id, thinking or level, given, cache_folder)


def _http_model(
    provider: Provider, model_id: str, thinking: Thinking | None, given: ModelSettings, cache_folder: str | None
) -> HttpModel:
    facts = Facts(FREE if provider.free else None)
    if provider.catalogue and not (given.price and given.context):
        facts = catalogue.look_up(provider.catalogue, model_id, cache_folder)
    url, key, facts = provider.base_url, provider.key, given.over(facts)
    if provider.name == "openai" and provider.is_moved:  # a compatible server knows none of OpenAI's extras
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
    return wire(provider, model_id, url=url, key=key, thinking=thinking, tariff=facts.tariff, context=facts.context)


async def discover(providers: Mapping[str, Provider] = PROVIDERS) -> str:
    """A provider with a key; else the first of the user's servers to answer; else the embedded model, if it is here."""
    for provider in providers.values():
        if model_id := _default(provider):
            return f"{provider.name}/{model_id}"
    servers = [provider for provider in providers.values() if provider.is_own_server]
    for provider, served in zip(servers, await asyncio.gather(*map(served_models, servers)), strict=True):
        if served:
            return f"{provider.name}/{next(iter(served))}"
    from rienda.models import embedded

    if embedded.is_installed() and await asyncio.to_thread(embedded.downloaded):
        return "local"
    raise NoModel(_HOW_TO_GET_A_MODEL)


def _default(provider: Provider) -> str | None:
    return provider.default_model if provider.key or not provider.key_variables else None


class _Served(Value):
    id: str
    max_model_len: int | None = None  # vLLM's name for the window


class _Listing(Value):
    data: list[_Served]


async def served_models(provider: Provider) -> dict[str, int | None]:
    """The chat models that a server lists, each with its window if it says."""
    client = Client(provider.base_url, {"authorization": f"Bearer {provider.key}"} if provider.key else {})
    try:
        async with asyncio.timeout(_PROBE_SECONDS), client.request("/models", None, _PROBE_SECONDS) as response:
            listing = msgspec.json.decode(await response.read_all(), type=_Listing)
    except (TransportError, TimeoutError, ValueError):
        return {}  # nothing listens there, or something else does
    finally:
        client.close()
    return {model.id: model.max_model_len for model in listing.data if "embed" not in model.id.lower()}


def provider_keys() -> dict[str, str]:
    """The keys in the environment, by variable."""
    variables = (name for provider in PROVIDERS.values() for name in provider.key_variables)
    return {name: os.environ[name] for name in variables if name in os.environ}
