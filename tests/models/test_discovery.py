"""Names, and the model that is used when none is named."""

import socket

import pytest
from models.wires import ask
from support.project import rienda_here
from support.provider import Provider

from rienda.core.errors import UsageError
from rienda.models.providers import PROVIDERS
from rienda.models.select import discover, open_model


@pytest.fixture
def server():
    """A server of the user's own, and no key anywhere."""
    started = Provider()
    started.models = ["Qwen3-Embedding", "qwen3:4b"]
    started.play("Done.")
    yield started
    started.close()


async def test_a_key_comes_before_a_local_server(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", " ")
    monkeypatch.setenv("GROQ_API_KEY", "key")
    assert await discover() == "groq/openai/gpt-oss-120b"


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/"])
@pytest.mark.parametrize("name", ["ollama", "llamacpp", "lmstudio", "vllm"])
async def test_a_local_server_s_chat_model_is_found_and_is_free(server, monkeypatch, name, path):
    monkeypatch.setenv(f"{name.upper()}_BASE_URL", server.url + path)
    played = await ask(None, price=None)
    assert (played.of("run_start")[0].model, played.result.usage.cost) == (f"{name}/qwen3:4b", 0)
    assert server.requests[0].path == ("/api/chat" if name == "ollama" else "/v1/chat/completions")


async def test_a_base_url_without_a_key_is_asked_what_it_serves(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    played = await ask(None, price=None)
    assert (played.of("run_start")[0].model, played.result.text) == ("openai/qwen3:4b", "Done.")
    assert "authorization" not in server.requests[0].headers


async def test_ollama_host_is_honoured(server, monkeypatch):
    monkeypatch.delenv("OLLAMA_BASE_URL")
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.server_port}")
    assert await discover() == "ollama/qwen3:4b"


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9", "http://127.0.0.1:9/v1"),
        ("[::]:9", "http://127.0.0.1:9/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("box.test", "http://box.test:11434/v1"),
        ("http://0.0.0.0:9/", "http://127.0.0.1:9/v1"),
        ("https://box.test", "https://box.test/v1"),
    ],
)
def test_the_forms_of_ollama_host(monkeypatch, host, url):
    monkeypatch.delenv("OLLAMA_BASE_URL")
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert PROVIDERS["ollama"].base_url == url


async def test_a_port_that_never_answers_is_passed_over(server, monkeypatch):
    monkeypatch.setenv("LMSTUDIO_BASE_URL", server.url)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        monkeypatch.setenv("OLLAMA_BASE_URL", f"http://127.0.0.1:{mute.getsockname()[1]}")
        assert await discover() == "lmstudio/qwen3:4b"


def test_with_nothing_found_three_lines_say_how_to_get_a_model(workspace):
    run = rienda_here(workspace, "-p", "Go.")
    assert (run.code, run.stdout, len(run.stderr.splitlines())) == (2, "", 3)
    assert all(way in run.stderr for way in ("ANTHROPIC_API_KEY", "Ollama", "--model local"))


@pytest.mark.parametrize(
    ("name", "model_id", "thinking"),
    [
        ("ollama/qwen3:4b", "qwen3:4b", None),
        ("ollama/qwen3:4b:high", "qwen3:4b", "high"),
        ("llamacpp/models/a.gguf", "models/a.gguf", None),
        ("anthropic:low", "claude-opus-5-5", "low"),
    ],
)
async def test_names(provider, name, model_id, thinking):
    model = await open_model(name, None, {}, None)
    assert (model.model_id, model.thinking) == (model_id, thinking)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("antropic/m", "did you mean 'anthropic'"),
        ("gpt-6", "provider/id"),
        ("groq/m", "set GROQ_API_KEY"),
        ("ollama", "lists no model"),
    ],
)
async def test_a_name_that_leads_nowhere_says_why(name, shown):
    with pytest.raises(UsageError, match=shown):
        await open_model(name, None, {}, None)
