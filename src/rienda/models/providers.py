"""The providers that rienda knows, and their quirks, as data."""

import os
import re
from typing import Any, Literal

from rienda.core.events import Value

Wire = Literal["chat", "responses", "messages", "gemini", "ollama"]


class Provider(Value, kw_only=True):
    name: str
    wire: Wire = "chat"
    url: str
    url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    key_shape: str | None = None  # how its keys begin, where that tells them from all others
    saved_key: str = ""
    default_model: str | None = None
    catalogue: str | None = None  # its name in genai-prices. Without one, it is the user's own server
    listed: str = ""  # how the ids begin that it serves, of those in the catalogue
    free: bool = False
    max_output: int | None = None  # of a reply, in tokens
    max_output_field: str = "max_tokens"
    call_id: str = r"[\w-]{1,40}"  # an id of any other shape is rewritten
    cache_key: bool = False  # it takes prompt_cache_key
    cache_control: str | None = None  # the models that cache only on request
    reports_usage_unasked: bool = False  # it rejects stream_options
    always_reasoning_content: bool = False
    nested_reasoning_effort: bool = False
    no_reasoning_with_tools: str | None = None  # the models that take tools on Chat only with reasoning off
    no_user_after_tool: bool = False
    states_window: bool = False  # in its list of models
    text_only: bool = False
    one_call_per_turn: bool = False

    @property
    def base_url(self) -> str:
        url = os.environ.get(self.url_variable, "").strip()
        if not url and self.name == "ollama":
            url = _ollama_url(os.environ.get("OLLAMA_HOST", "").strip())
        return self.with_path(url) if url else self.url

    def with_path(self, url: str) -> str:
        """People give a server's address with its API's path or without."""
        if url.rstrip("/").count("/") != 2 or (self.catalogue and self.wire != "gemini"):
            return url
        return url.rstrip("/") + ("/v1beta" if self.wire == "gemini" else "/v1")

    @property
    def key(self) -> str:
        return next(filter(None, (os.environ.get(name, "").strip() for name in self.key_variables)), self.saved_key)

    @property
    def key_source(self) -> str:
        """Where a person would put a better key."""
        login = f"`rienda login {self.name}`"
        if self.saved_key and self.key == self.saved_key:
            return f"the key saved by {login}"
        return next((name for name in self.key_variables if name in os.environ), login)

    @property
    def is_moved(self) -> bool:
        return self.base_url.rstrip("/") != self.url.rstrip("/")

    @property
    def is_set_up(self) -> bool:
        """Whether it has a key, or may do without."""
        return bool(self.key) or self.catalogue is None or self.is_moved

    @property
    def is_own_server(self) -> bool:
        """Whether to ask it what it serves. A hosted provider's address, moved, may be a compatible server."""
        return self.wire not in ("messages", "gemini") and (self.catalogue is None or self.is_moved)


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST is a URL, or where the server listens: `HOST`, `HOST:PORT` or `:PORT`."""
    if host and "://" not in host:
        host = host.rstrip("/")
        host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
    return re.sub(r"//(0\.0\.0\.0|\[::\])?(?=:)", "//127.0.0.1", host)


def _hosted(name: str, url: str, default_model: str, **quirks: Any) -> Provider:
    fields: dict[str, Any] = {"catalogue": name, "key_variables": (f"{name.upper()}_API_KEY",), **quirks}
    variable = f"{name.upper()}_BASE_URL"
    return Provider(name=name, url=url, url_variable=variable, default_model=default_model, **fields)


def _local(name: str, port: int, key_variable: str, **quirks: Any) -> Provider:
    url, variable = f"http://127.0.0.1:{port}/v1", f"{name.upper()}_BASE_URL"
    return Provider(name=name, url=url, url_variable=variable, key_variables=(key_variable,), free=True, **quirks)


# In the order in which they are tried when no model is named.
PROVIDERS = {
    provider.name: provider
    for provider in (
        _hosted(
            "anthropic",
            "https://api.anthropic.com",
            "claude-opus-5-5",
            wire="messages",
            key_shape="sk-ant-",
            call_id=r"[\w-]{1,64}",
            max_output=32_000,
        ),
        _hosted(
            "openai",
            "https://api.openai.com/v1",
            "gpt-6.2-sol",
            wire="responses",
            key_shape=r"sk-(proj|svcacct)-|sk-\w{20}T3BlbkFJ",
            max_output_field="max_completion_tokens",
            cache_key=True,
            no_reasoning_with_tools=r"gpt-(5\.[6-9]|[6-9])",
        ),
        _hosted(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            "gemini-4-argon",
            wire="gemini",
            key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
            key_shape="AIza",
            catalogue="google",
            listed="gemini-",
        ),
        _hosted(
            "deepseek",
            "https://api.deepseek.com",
            "deepseek-v4-pro",
            key_shape=r"sk-[0-9a-f]{32}$",
            always_reasoning_content=True,
            text_only=True,
        ),
        _hosted(
            "openrouter",
            "https://openrouter.ai/api/v1",
            "moonshotai/kimi-k2.7-code",
            key_shape="sk-or-",
            cache_control=r"anthropic/",
            nested_reasoning_effort=True,
        ),
        _hosted("groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b", key_shape="gsk_"),
        _hosted(
            "mistral",
            "https://api.mistral.ai/v1",
            "mistral-medium-latest",
            call_id=r"[A-Za-z0-9]{9}",
            cache_key=True,
            reports_usage_unasked=True,
            no_user_after_tool=True,
        ),
        _hosted("xai", "https://api.x.ai/v1", "grok-4.7", wire="responses", key_shape="xai-", catalogue="x-ai"),
        _local("ollama", 11434, "OLLAMA_API_KEY", wire="ollama"),
        _local("llamacpp", 8080, "LLAMA_API_KEY"),
        _local("lmstudio", 1234, "LMSTUDIO_API_KEY"),
        _local("vllm", 8000, "VLLM_API_KEY", states_window=True),
    )
}
