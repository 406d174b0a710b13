"""The system prompt: the same text for everyone first, then what is particular to this project and folder."""

import os
from collections.abc import Sequence

from rienda.instructions.context_files import ContextFile


def default_instructions() -> str:
    with open(os.path.join(os.path.dirname(__file__), "system.md"), encoding="utf-8") as file:
        return file.read()


def render(files: Sequence[ContextFile]) -> str:
    return "\n\n".join(f'<instructions file="{file.path}">\n{file.text}\n</instructions>' for file in files)


def system_prompt(instructions: str, files: Sequence[ContextFile], cwd: str | None) -> str:
    """Holds nothing that varies by itself, such as the time: that would cost the provider's cache."""
    return "\n\n".join(filter(None, (instructions.strip(), render(files), cwd and f"Working folder: {cwd}")))
