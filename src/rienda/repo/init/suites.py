"""Which of an ecosystem's test commands works here, found by running them."""

import re
import shlex
from collections.abc import Callable
from typing import Literal

from rienda.core.events import Value
from rienda.harness.tryout import Tryout
from rienda.repo.init.ecosystems import Ecosystem

_ABSENT = (
    r"No module named '?pytest|: (command )?not found$|^make.*: [^:]+: No such file or directory$|^make.*Error 127$"
    r"|Don't know how to build task"
)
_EMPTY = r"^Ran 0 tests|^no tests ran|^No tests (were )?found|^\W+tests 0$"


class Suite(Value):
    """`outcome` is "unusable" if the command cannot start, or finds no tests. As a check, that would prove nothing."""

    ecosystem: Ecosystem
    command: str
    outcome: Literal["passed", "failed", "hindered", "unusable", "untried"]
    reason: str = ""
    output: str = ""

    @property
    def usable(self) -> bool:
        return self.outcome != "unusable"

    @property
    def from_root(self) -> str:
        return self.in_its_folder(self.command)

    def in_its_folder(self, command: str) -> str:
        folder = self.ecosystem.folder
        return f"cd {shlex.quote(f'./{folder}' if folder[0] == '-' else folder)} && {command}" if folder else command


def untried(ecosystem: Ecosystem, reason: str) -> Suite:
    if not ecosystem.tests:
        return Suite(ecosystem, "", "unusable", "No test command was found")
    return Suite(ecosystem, ecosystem.tests[0], "untried", reason)


async def try_suite(ecosystem: Ecosystem, sandbox: Tryout, announce: Callable[[str], object]) -> Suite:
    """The first candidate that starts and finds tests. Tests that fail are no reason to look for an easier command."""
    unusable: list[Suite] = []
    for command in ecosystem.tests:
        announce(Suite(ecosystem, command, "untried").from_root)
        tried = await sandbox.run(command, folder=ecosystem.folder)
        if tried.code in (126, 127) or (not tried.passed and re.search(_ABSENT, tried.output, re.MULTILINE)):
            unusable.append(
                Suite(ecosystem, command, "unusable", "Something that it needs is not installed", tried.output)
            )
        elif re.search(_EMPTY, tried.output, re.MULTILINE):
            unusable.append(Suite(ecosystem, command, "unusable", "It found no tests", tried.output))
        else:
            return Suite(ecosystem, command, tried.outcome, tried.reason, "" if tried.passed else tried.output)
    return unusable[0] if unusable else untried(ecosystem, "")
