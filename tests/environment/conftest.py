"""A test that takes `tier` runs on both tiers, and one that takes `user` runs as root and as an ordinary user."""

import gc
import importlib
import os
import pkgutil

import pytest
from support.processes import become_ordinary, run_forked
from support.sandboxes import require

from rienda.environment.network.authority import issue


@pytest.fixture(params=["bubblewrap", "landlock"])
def tier(request):
    require(request.param)
    return request.param


@pytest.fixture
def bubblewrap():
    require("bubblewrap")
    return "bubblewrap"


@pytest.fixture(params=["root", "ordinary"])
def user(request):
    if request.param == "root" and os.geteuid() != 0:
        pytest.skip("the tests are not run as root")
    if request.param == "ordinary" and os.geteuid() == 0:
        request.getfixturevalue("own_process")
    return request.param


@pytest.fixture(scope="session")
def own_process():
    """The test's body runs in a fork. What rienda loads lazily is loaded here, once for all of them."""
    for name in ("engine", "environment", "feedback", "forge", "harness", "instructions", "policy", "state", "tools"):
        for module in pkgutil.walk_packages(importlib.import_module(f"rienda.{name}").__path__, f"rienda.{name}."):
            importlib.import_module(module.name)
    for name in ("concurrent.futures.thread", "configparser", "tomllib"):
        importlib.import_module(name)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    fixtures = pyfuncitem.funcargs
    if "own_process" not in pyfuncitem._request.fixturenames:
        return None

    def body():
        gc.freeze()  # a collection would copy every page of the parent
        if fixtures.get("user") == "ordinary" and os.geteuid() == 0:
            become_ordinary(fixtures["tmp_path"])
        pyfuncitem.obj(**{name: fixtures[name] for name in pyfuncitem._fixtureinfo.argnames})

    run_forked(body)
    return True


@pytest.fixture
def names(bubblewrap, monkeypatch):
    """Each name is on loopback, which counts as public unless a test says otherwise. Lists the names looked up."""
    looked_up = []

    async def resolve(host):
        looked_up.append(host)
        assert host.endswith(".test")
        return ["127.0.0.1"]

    monkeypatch.setattr("rienda.environment.network.routes.resolve", resolve)
    monkeypatch.setattr("rienda.environment.network.routes.is_public", lambda _: True)
    monkeypatch.setattr("rienda.environment.network.registries._REPORTERS", {})
    return looked_up


@pytest.fixture
def tls(home, monkeypatch, names):
    """A server's context for a.test, b.test and localhost, from an authority that the user has chosen to trust."""
    authority, context = issue(["a.test", "b.test", "localhost"], str(home))
    (home / "company.pem").write_bytes(authority)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(home / "company.pem"))
    return context
