"""What every request of a run starts with."""

from rienda.core.messages import Prefix
from rienda.engine.setup import Setup
from rienda.instructions.context_files import ContextFiles
from rienda.instructions.prompt import system_prompt


def make_prefix(setup: Setup, context_files: ContextFiles | None) -> Prefix:
    """From the instructions, the context files and the roster as they are now. It is not recorded."""
    files = context_files.above(setup.place.cwd) if context_files else []
    return Prefix(
        system=system_prompt(setup.instructions, files, setup.place.cwd if setup.boundary else None),
        tools=tuple(tool.spec for tool in setup.tools.values()),
        files=tuple(file.path for file in files),
    )
