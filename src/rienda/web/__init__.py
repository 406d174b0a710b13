"""What rienda's web pages share. Importing this package, `markdown` or `tokens` needs no extra."""

from importlib.util import find_spec

from rienda.core.errors import UsageError


def require_web(feature: str) -> None:
    """Call it before importing anything that imports Starlette."""
    if not all(find_spec(module) for module in ("starlette", "uvicorn", "segno")):
        raise UsageError(f"{feature} needs rienda's `web` extra: in a clone, run pip install '.[web]'")
