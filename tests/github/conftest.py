import pytest
from support.factory import shop
from support.github import serve_github


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait, none of which takes any time."""
    waited, clock = [], [0.0]

    async def sleep(seconds):
        clock[0] += seconds
        waited.append(round(seconds))

    for module in ("api", "merging"):
        monkeypatch.setattr(f"rienda.forge.hosting.github.{module}.sleep", sleep)
    monkeypatch.setattr("rienda.forge.hosting.github.api.monotonic", lambda: clock[0])
    return waited


@pytest.fixture
def settings():
    return 'level = "reviewed"\n'


@pytest.fixture
def github(workspace, settings, tmp_path, monkeypatch, waits):
    shop(workspace, f'github = "us/shop"\nreviewer = "shop-reviewer"\n{settings}')
    with serve_github(tmp_path / "github", monkeypatch, workspace) as server:
        yield server
