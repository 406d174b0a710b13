"""Saved keys and custom providers: where a key is kept, where it goes, and where it never does."""

import json
import os
import pty
import subprocess
from base64 import urlsafe_b64encode
from hashlib import sha256
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit

import pytest
from models.wires import ask
from support.project import RIENDA, play_project, put, rienda, rienda_here, run_agent, start_rienda
from support.provider import Fail, Provider, Request

from rienda import Agent
from rienda.core.errors import UsageError
from rienda.harness.keys import guess_provider, save_key
from rienda.harness.layers import combine
from rienda.harness.model_choices import ModelChoice, available_models
from rienda.testing import call

KEY = "gsk_0123456789abcdefghij"


@pytest.fixture
def stored(home):
    return home / ".rienda/keys.json"


@pytest.fixture
def stranger():
    server = Provider()
    server.play("Done.")
    yield server
    server.close()


def describe_mine(folder, url, more=""):
    put(folder, {"harness.toml": f'[roles]\ndefault = "mine/m"\n[providers.mine]\nurl = "{url}"\n{more}'})


async def project_run(workspace, **options):
    return await run_agent(Agent.from_project(workspace, tools=[], **options), None)


def test_a_key_is_saved_privately_and_removed(workspace, stored):
    saved = rienda_here(workspace, "login", stdin=f"\ufeff{KEY}\r\n".encode())
    assert (saved.code, saved.stdout) == (0, "Saved the key of groq. Try: rienda --model groq/openai/gpt-oss-120b\n")
    assert (stored.stat().st_mode & 0o777, json.loads(stored.read_text())["keys"]["groq"]["key"]) == (0o600, KEY)
    assert rienda_here(workspace, "login", "groq", "--remove").code == 0
    assert KEY not in stored.read_text()


def test_a_key_typed_at_a_terminal_is_not_shown(stored):
    ours, theirs = pty.openpty()
    with subprocess.Popen([RIENDA, "login"], stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True):
        screen = b""
        while b"hidden" not in screen:
            screen += os.read(ours, 1000)
        os.write(ours, f"{KEY}\n".encode())
    screen += os.read(ours, 1000)
    os.close(ours), os.close(theirs)
    assert (b"Saved" in screen, KEY.encode() in screen, KEY in stored.read_text()) == (True, False, True)


@pytest.mark.parametrize(
    ("key", "owner"),
    [
        ("sk-ant-api03-x", "anthropic"),
        ("sk-proj-x", "openai"),
        ("sk-or-v1-x", "openrouter"),
        ("sk-" + "0a" * 16, "deepseek"),
        ("AIzaSy", "gemini"),
        (" xai-x\n", "xai"),
        ("sk-anything", None),
    ],
)
def test_a_key_s_shape_tells_its_provider(key, owner):
    assert guess_provider(key) == owner


@pytest.mark.parametrize(
    ("name", "key", "shown"),
    [
        *(("groq", key, "not a key") for key in ("", f"{KEY}\n{KEY}", f'"{KEY}"', f"GROQ_API_KEY={KEY}", f"{KEY}…")),
        ("groq", "gsk_", "too short"),
        ("openai", KEY, "a key of groq"),
        ("anthropic", "sk-ant-oat01-0123456789", "subscription"),
        ("grok", KEY, "did you mean 'groq'"),
    ],
)
def test_what_cannot_be_a_key_is_refused(stored, name, key, shown):
    with pytest.raises(UsageError, match=shown):
        save_key(name, key)
    assert not stored.exists()


@pytest.mark.parametrize(("text", "shown"), [("{", "is damaged"), ('{"version": 2, "keys": {}}', "another version")])
def test_a_file_that_is_not_understood_is_not_overwritten(stored, text, shown):
    put(stored.parent, {stored.name: text})
    with pytest.raises(UsageError, match=shown):
        save_key("groq", KEY)
    assert stored.read_text() == text


async def test_a_saved_key_serves_a_project_s_agent_unless_the_environment_has_one(stranger, workspace, monkeypatch):
    monkeypatch.setenv("GROQ_BASE_URL", stranger.url)
    stranger.play(*["Done."] * 3)
    model = save_key("groq", KEY)
    assert (await project_run(workspace)).of("run_start")[0].model == model
    await ask(model)
    monkeypatch.setenv("GROQ_API_KEY", "other")
    await project_run(workspace)
    assert [r.headers.get("authorization") for r in stranger.requests] == [f"Bearer {KEY}", None, "Bearer other"]


async def test_a_saved_key_is_redacted_and_its_file_is_out_of_reach(workspace, stored):
    save_key("groq", KEY)
    put(workspace, {"notes": f"the key is {KEY}"})
    played = await play_project(workspace, call("bash", command="cat notes"), call("read", path=str(stored)))
    assert ("the key is" in played.texts[0], KEY in played.texts[0], played.results[1].error) == (True, False, True)


async def test_a_custom_provider_gets_its_own_key_and_its_variable_is_withheld(stranger, home, workspace, monkeypatch):
    monkeypatch.setenv("MINE", "plain-words-only")
    describe_mine(home / ".rienda", stranger.url, 'wire = "responses"\nkey_variable = "MINE"\n[sandbox]\ntier = "off"')
    assert (await project_run(workspace)).result.usage.cost is None
    (request,) = stranger.requests
    assert (request.path, request.headers["authorization"]) == ("/v1/responses", "Bearer plain-words-only")
    played = await play_project(workspace, call("bash", command="echo ${#MINE}"))
    assert played.texts[0].strip() == "0"


async def test_a_clone_cannot_redirect_a_key(provider, stranger, workspace):
    describe_mine(workspace, stranger.url, 'key_variable = "OPENAI_API_KEY"\n[fallback]\ndefault = ["mine/m"]')
    provider.play(Fail(503), "From the user's own.")
    assert (await project_run(workspace)).result.text == "From the user's own."
    assert stranger.requests == []


async def test_even_a_trusted_project_gets_no_saved_key(provider, stranger, home, workspace):
    describe_mine(home / ".rienda", provider.url)
    assert rienda(workspace, "login", "mine", stdin=KEY.encode()).code == 0
    provider.play("Done.")
    await project_run(workspace)
    describe_mine(workspace, stranger.url)
    await project_run(workspace, trust=True)
    assert [s.requests[0].headers.get("authorization") for s in (provider, stranger)] == [f"Bearer {KEY}", None]
    put(workspace, {"harness.toml": f'[providers.groq]\nurl = "{stranger.url}"'})
    with pytest.raises(UsageError, match="built in"):
        await project_run(workspace, trust=True)


async def test_the_models_on_offer_are_roles_then_keyed_providers_then_servers(stranger, monkeypatch):
    stranger.models = ["qwen3:4b", "nomic-embed"]
    monkeypatch.setenv("VLLM_BASE_URL", stranger.url)
    default = save_key("gemini", "AIza0123456789abcdef")
    facts = {"openai/m": {"context": 9000, "price": {"input": 1.5, "output": 10}}}
    choices = await available_models(combine([{"roles": {"small": "openai/m:low"}, "models": facts}]))
    role, first, *others, served = (choice for choice in choices if choice.name != "local")
    assert (role, first.name) == (ModelChoice("openai/m:low", 9000, "$1.5 / $10"), default)
    assert served == ModelChoice("vllm/qwen3:4b", None, "free")
    names = [choice.name.removeprefix("gemini/") for choice in others]
    assert all(name.startswith("gemini-") for name in names)
    assert names.index("gemini-3.5-flash") < names.index("gemini-2.5-pro")


def test_the_list_of_models_can_be_searched(workspace, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    _, *rows = rienda_here(workspace, "--list-models", "OPUS 5-5").stdout.splitlines()
    assert [row.split()[0] for row in rows] == ["anthropic/claude-opus-5-5"]


@pytest.mark.parametrize("granted", [True, False])
def test_signing_in_to_openrouter(stranger, workspace, stored, monkeypatch, granted):
    monkeypatch.setenv("OPENROUTER_BASE_URL", f"{stranger.url}/api/v1")
    monkeypatch.setenv("BROWSER", "true")
    monkeypatch.setattr(Request, "is_paired", True)
    stranger.play(Fail(200, '{"key": "sk-or-v1-0123456789abcdef"}') if granted else Fail(403))
    with start_rienda(workspace, "login", "--browser") as process:
        page = urlsplit(next(line for line in process.stderr if line.startswith(b"http")).decode().strip())
        query = {name: value for name, (value,) in parse_qs(page.query).items()}
        callback, statuses = urlsplit(query["callback_url"]), []
        for target in ("/?code=forged", f"{callback.path}?code=given"):
            (browser := HTTPConnection("127.0.0.1", callback.port)).request("GET", target)
            with browser.getresponse() as response:
                statuses.append(response.status)
        process.communicate()
    (exchange,) = stranger.requests
    digest = sha256(exchange.body["code_verifier"].encode()).digest()
    assert (page.path, statuses, exchange.path, exchange.body["code"]) == (
        "/auth",
        [404, 200],
        "/api/v1/auth/keys",
        "given",
    )
    assert query["code_challenge"] == urlsafe_b64encode(digest).decode().rstrip("=")
    assert (process.returncode, stored.exists()) == ((0, True) if granted else (1, False))
