"""The embedded model: llama.cpp inside this process, through the optional xllamacpp package."""

from __future__ import annotations

import asyncio
import os
import secrets
from collections.abc import Iterable, Mapping
from contextlib import closing
from copy import copy
from http.client import HTTPConnection
from typing import Any

from msgspec.structs import replace

from rienda.core.choices import Thinking
from rienda.core.errors import RiendaError, UsageError
from rienda.core.extras import has_extra, require_extra
from rienda.models.chat import ChatModel
from rienda.models.contract import Model
from rienda.models.prices import FREE
from rienda.models.providers import Provider
from rienda.models.select import ModelSettings, NotDownloaded

DEFAULT_REPOSITORY = "Qwen/Qwen3-4B-GGUF"
DEFAULT_FILE = "Qwen3-4B-Q4_K_M.gguf"
DEFAULT_DESCRIPTION = "Qwen3-4B (about 2.5 GB, from Hugging Face)"
CONTEXT = 16_384

# Small models that batch calls guess at results they have not seen, so they get one call a turn.
_PROVIDER = Provider(name="local", url="", one_call_per_turn=True)


class EmbeddedModel(ChatModel):
    server: Any = None  # it runs for as long as it is referenced

    async def close(self) -> None:
        await super().close()
        self.server = None


def is_installed() -> bool:
    return has_extra("local")


def _require_extra() -> None:
    require_extra("local", "the embedded model")


def downloaded() -> str | None:
    """The path of the default model, if it is on this machine."""
    _require_extra()
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(DEFAULT_REPOSITORY, DEFAULT_FILE)
    return found if isinstance(found, str) else None


def download() -> str:
    """Fetches the default model with a progress bar, and returns its path."""
    _require_extra()
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(DEFAULT_REPOSITORY, DEFAULT_FILE)
    except Exception as error:  # the client's errors share no narrower base
        raise RiendaError(f"{DEFAULT_DESCRIPTION} could not be downloaded: {error}") from None


async def open_embedded(
    name: str, known: Mapping[str, ModelSettings], thinking: Thinking | None, opened: Iterable[Model]
) -> EmbeddedModel:
    """`name` is `local`, `local/PATH` or a path that ends in .gguf. If it is among the `opened`, it shares a server."""
    _require_extra()
    name, by_name = lasting_name(name), {lasting_name(key): value for key, value in known.items()}
    if twin := next((copy(model) for model in opened if isinstance(model, EmbeddedModel) and model.name == name), None):
        twin.thinking = thinking
        return twin
    settings = by_name.get(name) or known.get("local") or ModelSettings()
    path = (settings.path or downloaded()) if name == "local" else name.removeprefix("local/")
    if path is None:
        raise NotDownloaded(f"{DEFAULT_DESCRIPTION} is not here yet: run `rienda download`, or pass --model FILE.gguf")
    _require_gguf(path := os.path.expanduser(path))
    key, context = secrets.token_hex(24), settings.context or CONTEXT
    server = await asyncio.to_thread(_serve, path, _template(path, settings), context, key)
    model_id, url = os.path.basename(path).removesuffix(".gguf"), f"{server.listening_address}/v1"
    provider = replace(_PROVIDER, max_output=settings.max_output)
    model = EmbeddedModel(provider, model_id, url=url, key=key, thinking=thinking, tariff=FREE, context=context)
    model.name, model.server = name, server
    return model


def lasting_name(name: str) -> str:
    """A name that opens the same model from any folder, as a resumed session needs."""
    if name in ("local", "local/"):
        return "local"
    path = os.path.abspath(os.path.expanduser(name.removeprefix("local/")))
    return path if path.endswith(".gguf") else f"local/{path}"


def _template(path: str, settings: ModelSettings) -> str:
    """The chat template that replaces the file's own: the one in the settings, else MODEL.jinja beside MODEL.gguf."""
    beside = path.removesuffix(".gguf") + ".jinja"
    if not settings.template and not os.path.exists(beside):
        return ""
    try:
        with open(os.path.expanduser(settings.template or beside), encoding="utf-8-sig") as file:
            return file.read()
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"the chat template cannot be read: {error}") from None


def _require_gguf(path: str) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"{path} is not a file")
    try:
        with open(path, "rb") as file:
            if file.read(4) != b"GGUF":
                raise UsageError(f"{path} is not a GGUF model")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None


def _serve(path: str, template: str, context: int, key: str) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.chat_template, params.use_jinja = path, template, True
    params.n_ctx, params.n_parallel, params.offline, params.verbosity = context, 1, True, 0
    params.n_batch = params.n_ubatch = 256  # an abort has to wait for the batch that is under way
    # By default the server has no key and answers any web page.
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.cors_origins, params.ui, params.endpoint_slots = "https://rienda.invalid", False, True
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:  # its message is the same whatever the cause
        causes = "the file may be damaged, too large for the memory, or too new, or its chat template may be wrong"
        raise RiendaError(f"llama.cpp could not load {path}: {causes}") from None
    _wait_for_work_loop(server.listening_address, key)
    return server


def _wait_for_work_loop(address: str, key: str) -> None:
    """Stopping the server hangs if its work loop has not begun. It is that loop which answers /slots."""
    with closing(HTTPConnection(address.removeprefix("http://"))) as connection:
        connection.request("GET", "/slots", headers={"authorization": f"Bearer {key}"})
        connection.getresponse().read()
