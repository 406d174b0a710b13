"""The providers that rienda knows, and their quirks, as data."""

import os
import re
from typing import Literal

from rienda.core.events import Value

Thinking = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]


class Provider(Value, kw_only=True):
    name: str
    wire: Literal["chat", "messages"] = "chat"
    url: str
    url_variable: str
    key_variable: str | None = None
    default_model: str | None = None
    catalogue: str | None = None  # its name in genai-prices. Without one, it is the user's own server, and free
    max_output: int | None = None  # of a reply, in tokens
    max_output_field: str = "max_tokens"
    call_id: str = r"[\w-]{1,40}"  # an id of any other shape is rewritten
    cache_key: bool = False  # it takes prompt_cache_key
    cache_control: str | None = None  # the models that cache only on request
    reports_usage_unasked: bool = False  # it rejects stream_options
    always_reasoning_content: bool = False
    nested_reasoning_effort: bool = False
    no_reasoning_with_tools: str | None = None  # the models that take tools on this wire only with reasoning off
    no_user_after_tool: bool = False
    text_only: bool = False
    one_call_per_turn: bool = False

    @property
    def base_url(self) -> str:
        url = os.environ.get(self.url_variable, "").strip()
        if not url and self.name == "ollama":
            url = _ollama_url(os.environ.get("OLLAMA_HOST", "").strip())
        if self.catalogue is None and url.rstrip("/").count("/") == 2:  # a server's address, without its API's path
            url = url.rstrip("/") + "/v1"
        return url or self.url

    @property
    def key(self) -> str:
        return os.environ.get(self.key_variable or "", "").strip()


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST is a URL, or where the server listens: `HOST`, `HOST:PORT` or `:PORT`."""
    if host and "://" not in host:
        host = host.rstrip("/")
        host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
    return re.sub(r"//(0\.0\.0\.0|\[::\])?(?=:)", "//127.0.0.1", host)


def _hosted(name: str, url: str, default_model: str, **quirks: object) -> Provider:
    fields = {"catalogue": name, "key_variable": f"{name.upper()}_API_KEY", **quirks}
    variable = f"{name.upper()}_BASE_URL"
    return Provider(name=name, url=url, url_variable=variable, default_model=default_model, **fields)  # type: ignore[arg-type]


# In the order in which they are tried when no model is named.
PROVIDERS = {
    provider.name: provider
    for provider in (
        _hosted(
            "anthropic",
            "https://api.anthropic.com",
            "claude-opus-5-5",
            wire="messages",
            call_id=r"[\w-]{1,64}",
            max_output=32_000,
        ),
        _hosted(
            "openai",
            "https://api.openai.com/v1",
            "gpt-6.2-sol",
            max_output_field="max_completion_tokens",
            cache_key=True,
            no_reasoning_with_tools=r"gpt-(5\.[6-9]|[6-9])",
        ),
        _hosted(
            "deepseek", "https://api.deepseek.com", "deepseek-v4-pro", always_reasoning_content=True, text_only=True
        ),
        _hosted(
            "openrouter",
            "https://openrouter.ai/api/v1",
            "moonshotai/kimi-k2.7-code",
            cache_control=r"anthropic/",
            nested_reasoning_effort=True,
        ),
        _hosted("groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
        _hosted(
            "mistral",
            "https://api.mistral.ai/v1",
            "mistral-medium-latest",
            call_id=r"[A-Za-z0-9]{9}",
            cache_key=True,
            reports_usage_unasked=True,
            no_user_after_tool=True,
        ),
        _hosted("xai", "https://api.x.ai/v1", "grok-4.7", catalogue="x-ai"),
        Provider(name="ollama", url="http://127.0.0.1:11434/v1", url_variable="OLLAMA_BASE_URL"),
        Provider(
            name="llamacpp",
            url="http://127.0.0.1:8080/v1",
            url_variable="LLAMACPP_BASE_URL",
            key_variable="LLAMA_API_KEY",
        ),
        Provider(name="lmstudio", url="http://127.0.0.1:1234/v1", url_variable="LMSTUDIO_BASE_URL"),
    )
}
