"""The heavy parts that are installed apart, and the one way to say that one is missing."""

from importlib.util import find_spec

from rienda.core.errors import UsageError

_WEB = ("segno", "starlette", "uvicorn")
# The extras of pyproject.toml, each with the modules that show it to be there.
EXTRAS = {
    "acp": ("acp",),
    "browser": ("playwright",),
    "cluster": ("distributed", "scipy"),
    "codemode": ("pydantic_monty",),
    "github": ("githubkit", "jwt"),
    "lab": ("scipy",),
    "library": ("charset_normalizer", "huggingface_hub", "numpy", "Stemmer", "tokenizers", *_WEB),
    "local": ("huggingface_hub", "xllamacpp"),
    "slack": ("aiohttp", "charset_normalizer", "slack_sdk"),
    "web": _WEB,
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, EXTRAS[extra]))


def require_extra(extra: str, feature: str) -> None:
    """Call it before importing any of the extra's modules."""
    if not has_extra(extra):
        raise UsageError(f"{feature} needs rienda's `{extra}` extra. To add it, run: rienda install --extra {extra}")
