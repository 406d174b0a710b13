"""Every test gets a home folder of its own, none of the keys and settings of whoever runs it, and no local model."""

import gc
import os
import re
import shutil
import signal
import socket
import sys
from collections import Counter
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from support.project import git, put
from support.provider import Provider

from rienda.environment.network.certificates import BUNDLE_VARIABLES
from rienda.models.providers import PROVIDERS

GIT_CONFIG = """
[user]
name = Test User
email = test@example.com
[init]
defaultBranch = main
[maintenance]
auto = false
"""
PERSONAL = re.compile(
    r".*_(API_KEY|BASE_URL|PROXY)|(XDG|GIT|HF|OLLAMA|PIP|UV|NPM|CARGO|PYENV)_.*|PG.*|GOPROXY|VIRTUAL_ENV|"
    + "|".join(BUNDLE_VARIABLES),
    re.IGNORECASE,
)
PROGRAMS = "acpx bwrap cc chromium chromium-browser curl git initdb make node npm psql rg ssh".split()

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
    items.sort(key=lambda item: item.path.name != "test_working_day.py")  # the longest must not come last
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


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the test modules import stays, so the garbage collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # tests import large libraries too
        gc.enable()


@pytest.fixture(scope="session")
def closed_port():
    """A port of our own that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="session")
def plain_path():
    """`python3` is the system's, if it has one: a version manager's shim takes ten times as long to start."""
    found = [os.path.dirname(path) for path in map(shutil.which, PROGRAMS) if path]
    folders = [*found, "/usr/local/bin", "/usr/bin", "/bin"]
    if not shutil.which("python3", path=os.pathsep.join(folders)):
        folders.append(os.path.join(sys.base_prefix, "bin"))
    return os.pathsep.join(dict.fromkeys(folders))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, closed_port, plain_path):
    folder = tmp_path / "home"
    put(folder, {".gitconfig": GIT_CONFIG})
    (tmp_path / "tmp").mkdir()
    for name in list(filter(PERSONAL.fullmatch, os.environ)):
        monkeypatch.delenv(name)
    for provider in PROVIDERS.values():
        if provider.catalogue is None:
            monkeypatch.setenv(provider.url_variable, f"http://127.0.0.1:{closed_port}/v1")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or every start of rienda compiles it again
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # or a library's first search would download its model
    monkeypatch.setenv("PATH", plain_path)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("RIENDA_HOME", str(folder / ".rienda"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    return folder


@pytest.fixture(scope="session")
def empty_repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    with mock.patch.dict(os.environ, {"PATH": os.environ["PATH"]}, clear=True):
        git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    folder.chmod(0o755)
    return folder


@pytest.fixture
def workspace(home, empty_repository):
    """An empty git repository, in the home folder as most are."""
    return shutil.copytree(empty_repository, home / "shop")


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
