"""A command that has several actions, such as `rienda features add`. Only the chosen one's parser is built."""

import argparse
from collections.abc import Mapping, Sequence

from rienda.cli import options
from rienda.core.errors import UsageError, did_you_mean


class Actions:
    """`jobs` has, by name, what each does and the arguments of its example."""

    def __init__(self, command: str, jobs: Mapping[str, tuple[str, str]]) -> None:
        self._command, self._jobs = command, jobs

    def chosen(self, arguments: Sequence[str]) -> str | None:
        """None if there are no arguments, or the first is a flag."""
        if not arguments or arguments[0].startswith("-"):
            return None
        if (name := arguments[0]) not in self._jobs:
            raise UsageError(f"`rienda {self._command}` has no action {name!r}; {did_you_mean(name, self._jobs)}")
        return name

    def parser(self, name: str) -> argparse.ArgumentParser:
        job, _ = self._jobs[name]
        return options.parser(f"{self._command} {name}", f"{job[0].upper()}{job[1:]}.", self.example(name))

    def overview(self, description: str, example: str) -> argparse.ArgumentParser:
        """The parser of the command alone, whose help lists the actions."""
        width = max(map(len, self._jobs)) + 1
        listed = "\n".join(f"  rienda {self._command} {name:<{width}} {job}" for name, (job, _) in self._jobs.items())
        return options.parser(self._command, f"{description}\n\n{listed}", example)

    def example(self, name: str) -> str:
        return f"rienda {self._command} {name} {self._jobs[name][1]}".rstrip()
