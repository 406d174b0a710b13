import pytest

from rienda.apps.companion.starter import write_example


@pytest.fixture
def site(home):
    """The example, as `companion init` writes it."""
    write_example(home / "site", "en")
    return home / "site"
