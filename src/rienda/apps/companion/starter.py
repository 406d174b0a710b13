"""Writes the example that an operator starts from."""

from pathlib import Path
from typing import Literal

from rienda.apps.starters import write_starter

_EXAMPLE = Path(__file__).with_name("example")


def write_example(folder: Path, language: Literal["en", "es"]) -> list[str]:
    """Returns the names that it wrote."""
    found = [path for path in sorted(_EXAMPLE.rglob("*")) if path.suffix in (".toml", ".md", ".py")]
    texts = {str(path.relative_to(_EXAMPLE)): path.read_text(encoding="utf-8") for path in found}
    return write_starter(folder, texts, language)
