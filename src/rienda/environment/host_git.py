"""Git on the host, in a repository whose files the sandbox may have written."""

import os
import subprocess
from collections.abc import Collection, Mapping

from rienda.core.boundary import Boundary
from rienda.core.errors import RiendaError
from rienda.core.text import one_line
from rienda.environment.host import find_program

# Nothing that a repository's configuration names may run.
_INERT = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "protocol.allow=never")
ON_ALL_CORES = "checkout.workers=0"  # a setting for writing a whole tree


class HostGit:
    """Calls block, for `seconds` at most, and give git's output. Text carries any bytes, as file names do."""

    def __init__(self, boundary: Boundary, *settings: str, seconds: float = 300) -> None:
        if (program := find_program("git", boundary)) is None:
            raise RiendaError("this needs git, which is not installed")
        self._seconds = seconds
        self._command = [program, *(word for setting in (*_INERT, *settings) for word in ("-c", setting))]

    def __call__(
        self, folder: str, *arguments: str, stdin: str = "", env: Mapping[str, str] = {}, may_fail: bool = False
    ) -> str:
        try:
            done = subprocess.run(
                [*self._command, *arguments],
                cwd=folder,
                env=_environment(env),
                input=os.fsencode(stdin),
                capture_output=True,
                timeout=self._seconds,
            )
        except subprocess.TimeoutExpired:
            raise RiendaError(f"git {arguments[0]} took more than {self._seconds:g} s") from None
        if done.returncode and not may_fail:
            raise RiendaError(f"git {arguments[0]} failed: {one_line(os.fsdecode(done.stderr), 300)}")
        return os.fsdecode(done.stdout)

    def start(self, folder: str, *arguments: str) -> subprocess.Popen[bytes]:
        """For a command that answers line by line, and ends with its input. Ctrl+C does not reach it."""
        return subprocess.Popen(
            [*self._command, *arguments],
            cwd=folder,
            env=_environment({}),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def without_filters(self, folder: str) -> dict[str, str]:
        """The `env` for a command that reads or writes working files. A filter may name a script among them."""
        keys = self(folder, "config", "-z", "--name-only", "--get-regexp", r"^filter\.", may_fail=True).split("\0")[:-1]
        return settings_as_variables([(key, "false" if key.endswith(".required") else "") for key in keys])


def settings_as_variables(settings: Collection[tuple[str, str]]) -> dict[str, str]:
    """The variables that give git these settings, which others could read on a command line."""
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for at, (key, value) in enumerate(settings):
        env |= {f"GIT_CONFIG_KEY_{at}": key, f"GIT_CONFIG_VALUE_{at}": value}
    return env


def _environment(own: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return {**inherited, "GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", **own}
