"""From a name such as `anthropic/claude-sonnet-5-6:high`, or from nothing, to a model."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import closing
from importlib import import_module
from typing import Annotated, get_args

from msgspec import Meta
from msgspec.structs import replace

from rienda.core.choices import Thinking
from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Value
from rienda.models import catalogue
from rienda.models.catalogue import Facts
from rienda.models.contract import Model
from rienda.models.prices import FREE, Price, Tariff
from rienda.models.providers import PROVIDERS, Provider, Wire
from rienda.models.transport import Client
from rienda.models.wire import HttpModel

_WIRES: dict[Wire, tuple[str, str]] = {  # each is imported only when it is used
    "chat": ("chat", "ChatModel"),
    "responses": ("responses", "ResponsesModel"),
    "messages": ("anthropic", "MessagesModel"),
    "gemini": ("gemini", "GeminiModel"),
    "ollama": ("ollama", "OllamaModel"),
}
_HOW_TO_GET_A_MODEL = """\
no model found. Run `rienda login` with a provider's key, or set one such as ANTHROPIC_API_KEY or OPENAI_API_KEY;
or start Ollama, llama.cpp, LM Studio or vLLM on this machine, and rienda will find it;
or run `rienda install --extra local` and pass --model local, which needs no key."""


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
    hashedit: bool = False  # it is given the hash-anchored `edit`

    def over(self, facts: Facts) -> Facts:
        return Facts(Tariff.flat(self.price) if self.price else facts.tariff, self.context or facts.context)


def split_thinking(name: str) -> tuple[str, Thinking | None]:
    stem, _, suffix = name.rpartition(":")
    return next(((stem, level) for level in get_args(Thinking) if stem and level == suffix), (name, None))


def is_name_of(model: str, name: str) -> bool:
    """Whether `name`, a key of the `models` settings, stands for the open model of that name."""
    if name.startswith("local/") or name.endswith(".gguf"):
        from rienda.models.embedded import lasting_name

        return model in (name, lasting_name(name))
    return model == name


def provider_of(name: str, providers: Mapping[str, Provider]) -> Provider | None:
    """None for the embedded model. Raises UsageError if the name has no provider that can be used."""
    provider_name = name.partition("/")[0]
    if provider_name == "local" or (name.endswith(".gguf") and provider_name not in providers):
        return None
    if provider_name not in providers:
        hint = did_you_mean(provider_name, [*providers, "local"])
        raise UsageError(f"a model is named provider/id, and {provider_name!r} is not a provider; {hint}")
    if not (provider := providers[provider_name]).is_set_up:
        raise UsageError(f"{name} needs a key: set {provider.key_variables[0]}, or run `rienda login {provider.name}`")
    return provider


async def open_model(
    name: str | None,
    thinking: Thinking | None,
    known: Mapping[str, ModelSettings],
    cache_folder: str | None,
    providers: Mapping[str, Provider] = PROVIDERS,
    opened: Iterable[Model] = (),
) -> Model:
    name, level = split_thinking(name or await discover(providers))
    if (provider := provider_of(name, providers)) is None:
        from rienda.models.embedded import open_embedded

        return await open_embedded(name, known, thinking or level, opened)
    if not (model_id := name.partition("/")[2] or _default(provider) or next(iter(await served_models(provider)), "")):
        raise UsageError(
            f"{provider.base_url.rpartition('@')[2]} lists no model; start it, or name one: {provider.name}/ID"
        )
    given = known.get(f"{provider.name}/{model_id}", ModelSettings())
    facts = Facts(FREE if provider.free else None)
    if provider.catalogue and not (given.price and given.context):
        facts = catalogue.look_up(provider.catalogue, model_id, cache_folder)
    elif provider.states_window and not given.context:
        facts = replace(facts, context=(await served_models(provider)).get(model_id))
    if given.max_output:
        provider = replace(provider, max_output=given.max_output)
    model = _http_model(provider, model_id, thinking or level, given.over(facts))
    await model.prepare()
    return model


def _http_model(provider: Provider, model_id: str, thinking: Thinking | None, facts: Facts) -> HttpModel:
    if provider.name == "openai" and provider.is_moved:  # a compatible server knows none of OpenAI's extras
        provider = replace(provider, wire="chat", cache_key=False, max_output_field="max_tokens")
    module, class_name = _WIRES[provider.wire]
    wire: type[HttpModel] = getattr(import_module(f"rienda.models.{module}"), class_name)
    url, key = provider.base_url, provider.key
    if provider.wire in ("messages", "ollama"):  # their paths start at the server's root
        url = url.rstrip("/").removesuffix("/v1")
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

    path = await asyncio.to_thread(embedded.downloaded) if embedded.is_installed() else None
    if path:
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
    with closing(
        Client(provider.base_url, {"authorization": f"Bearer {provider.key}"} if provider.key else {})
    ) as client:
        listing = await client.probe("/models", _Listing) or _Listing([])
    return {model.id: model.max_model_len for model in listing.data if "embed" not in model.id.lower()}
