"""Every test gets a home folder of its own, no provider keys, and local-server addresses that lead nowhere."""

import gc
import os
import signal
import socket
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings
from support.project import git, put
from support.provider import Provider

from rienda.models.providers import PROVIDERS

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than the cores, since tests also wait for other processes."""
    return os.cpu_count() + 2


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test that is `sampled(n)`, every nth case runs by default, and the others are `exhaustive`."""
    counts = Counter()
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            if counts[item.function] % marker.args[0]:
                item.add_marker("exhaustive")
            counts[item.function] += 1


def pytest_configure():
    """Under a script's `&` or nohup these are ignored, also by rienda, and a test that sends one would hang."""
    for number, handler in ((signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, signal.SIG_DFL)):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, handler)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that the test modules import


@pytest.fixture(scope="session")
def closed_port():
    """A port of our own that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, closed_port):
    folder = tmp_path / "home"
    put(folder, {".gitconfig": "[user]\nname = Test User\nemail = test@example.com\n[init]\ndefaultBranch = main\n"})
    (tmp_path / "tmp").mkdir()
    for name in list(os.environ):
        if name.lower().endswith(("_api_key", "_base_url", "_proxy")) or name.startswith(
            ("XDG_", "GIT_", "HF_", "OLLAMA_")
        ):
            monkeypatch.delenv(name)
    for provider in PROVIDERS.values():
        if provider.catalogue is None:
            monkeypatch.setenv(provider.url_variable, f"http://127.0.0.1:{closed_port}/v1")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or every start of rienda compiles it again
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # or a library's first search would download its model
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("RIENDA_HOME", str(folder / ".rienda"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    return folder


@pytest.fixture
def workspace(home):
    """An empty git repository, in the home folder as most are."""
    folder = home / "shop"
    folder.mkdir()
    git(folder, "init", "--quiet", "--template=")
    return folder


@pytest.fixture
def provider(home, monkeypatch):
    """Serves `openai/…` and `anthropic/…`. The user's settings make `openai/scripted` the default model."""
    server = Provider()
    for name in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv(f"{name}_API_KEY", f"{name.lower()}-key-0123456789")
    facts = "context = 128000\nprice = { input = 1.0, output = 4.0, cache_read = 0.1 }\n"
    tables = "".join(f'[models."{name}/scripted"]\n{facts}' for name in ("openai", "anthropic"))
    put(home, {".rienda/harness.toml": f'[roles]\ndefault = "openai/scripted"\n{tables}'})
    yield server
    server.close()
