"""Writes the example that an operator starts from."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from rienda import UsageError
from rienda.apps.persona import example_persona


def write_starter(folder: Path, texts: Mapping[str, str], language: Literal["en", "es"]) -> list[str]:
    """Returns the names that it wrote. It replaces nothing, and keeps a persona that another face has put there."""
    if taken := [name for name in texts if os.path.lexists(folder / name)]:
        raise UsageError(f"{folder} has {taken[0]} already, so nothing was written")
    if not os.path.lexists(folder / "persona.toml"):
        texts = {**texts, "persona.toml": example_persona(language)}
    write_new(folder, {name: text.encode() for name, text in texts.items()})
    return list(texts)


def write_new(folder: Path, files: Mapping[str, bytes]) -> None:
    """With their folders. It replaces no file."""
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                file.write(content)
    except OSError as error:
        raise UsageError(f"{error.filename or folder} cannot be written: {error.strerror}") from None
