import pytest
from models.wires import WIRES


@pytest.fixture(autouse=True)
def brisk_retries(monkeypatch):
    monkeypatch.setattr("rienda.engine.requests._FIRST_DELAY", 0.01)


@pytest.fixture
def all_wires(serve_as):
    serve_as("xai")
    serve_as("gemini")


@pytest.fixture(params=WIRES, ids=lambda wire: wire.name)
def wire(request, all_wires):
    return request.param


@pytest.fixture
def serve_as(provider, monkeypatch):
    """Puts the test's server in the place of a hosted provider."""

    def serve(name):
        monkeypatch.setenv(f"{name.upper()}_BASE_URL", f"{provider.url}/v1")
        monkeypatch.setenv(f"{name.upper()}_API_KEY", f"{name}-key-0123456789")

    return serve
