"""The models that a person can choose from."""

import asyncio

from rienda.core.events import Value
from rienda.harness.folders import Folders
from rienda.harness.keys import known_providers
from rienda.harness.settings import Settings
from rienda.models import catalogue, embedded
from rienda.models.catalogue import Facts
from rienda.models.prices import FREE, Tariff
from rienda.models.providers import Provider
from rienda.models.select import ModelSettings, served_models, split_thinking


class ModelChoice(Value):
    name: str
    context: int | None
    price: str  # USD per million tokens, in and out; "free"; or empty where it is unknown


async def available_models(settings: Settings) -> list[ModelChoice]:
    """Those of roles, of providers with keys, of the person's servers that answer, and the embedded one."""
    providers = sorted(known_providers(settings, Folders.of_user()).values(), key=lambda p: not p.catalogue)
    offered: dict[str, Facts] = {}
    for provider, models in zip(providers, await asyncio.gather(*map(_offered_by, providers)), strict=True):
        offered |= {f"{provider.name}/{model}": facts for model, facts in models.items()}
    if embedded.is_installed():
        offered["local"] = Facts(FREE, embedded.CONTEXT)
    usable = {provider.name for provider in providers if provider.is_set_up}
    described = [name for name in settings.models if name.partition("/")[0] in usable]
    choices = []
    for name in dict.fromkeys((*settings.roles.values(), *offered, *described)):
        stem, _ = split_thinking(name)
        facts = settings.models.get(stem, ModelSettings()).over(offered.get(stem, Facts()))
        choices.append(ModelChoice(name, facts.context, _shown(facts.tariff)))
    return choices


async def _offered_by(provider: Provider) -> dict[str, Facts]:
    if provider.catalogue and provider.key:
        listed = await asyncio.to_thread(catalogue.chat_models, provider.catalogue)
        default_first = sorted(listed, key=lambda model: model != provider.default_model)
        return {model: listed[model] for model in default_first if model.startswith(provider.listed)}
    served = await served_models(provider) if provider.is_own_server else {}
    return {model: Facts(FREE if provider.free else None, context) for model, context in served.items()}


def _shown(tariff: Tariff | None) -> str:
    if tariff is None:
        return ""
    price = tariff.price(0)
    return f"${price.input:.3g} / ${price.output:.3g}" if price.input or price.output else "free"
