"""Plays a script through the real agent, on a chosen sandbox tier."""

import asyncio
import contextlib
import functools
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from rienda.environment.worker import confine
from rienda.testing import call
from support.project import play, play_project

SECRET = "the eagle lands at dawn"  # it looks like no key, so redaction cannot make a test pass


def bash(command):
    return call("bash", command=command)


def python(code):
    """The gate cannot see what this touches, so only the sandbox can stop it."""
    return bash(f"python3 -S -c {shlex.quote(code)}")


def unseen(script):
    """The same for a shell script."""
    return python(f"import os; os.execvp('bash', ['bash', '-c', {script!r}])")


def then(action, step):
    """A step before which the person does something."""

    def act(_):
        action()
        return step

    return act


def yes(_request):
    return True


def run_on(tier, workspace, *steps, policy=None, sandbox=None, project=False, **options):
    """`tier` None leaves the choice to rienda."""
    chosen = {"tier": tier} if tier in ("bubblewrap", "landlock") else {}
    settings = {"policy": policy or {}, "sandbox": chosen | (sandbox or {})}
    played = asyncio.run((play_project if project else play)(workspace, *steps, settings=settings, **options))
    assert played.result.status != "error", played.result.reason
    assert tier in (None, played.result.sandbox)
    return played


def assert_all_ran(played):
    assert [result.text for result in played.results if result.error] == []
    assert played.of("approval_request") == played.result.denied == played.result.warnings == []


@functools.cache
def _bubblewrap_works():
    command = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return bool(shutil.which("bwrap")) and subprocess.run(command, capture_output=True).returncode == 0


def require(tier):
    if (tier == "bubblewrap" and not _bubblewrap_works()) or (tier == "landlock" and not confine.landlock_abi()):
        pytest.skip(f"{tier} does not work on this machine")


def remove_bubblewrap(folder, monkeypatch):
    """Leaves on PATH only the few programs that tests use."""
    folder.mkdir()
    for name in ("bash", "cat", "git", "mkdir", "python3", "setsid", "sleep", "touch"):
        (folder / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(folder))


def use_up_landlock():
    """The kernel stacks only so many rulesets. After this, neither tier can start in this process or below it."""
    confine._call("prctl", confine._SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    with contextlib.suppress(OSError):
        while True:
            confine._restrict_files(confine._REFER, 0, [("/", confine._REFER)])


@contextlib.contextmanager
def unix_listener(path):
    with socket.socket(socket.AF_UNIX) as listener, contextlib.chdir(path.parent):  # the whole path may be too long
        listener.bind(path.name)
        listener.listen()
        yield


def connect_unix(path):
    return python(
        f"import os, socket; os.chdir({str(path.parent)!r}); socket.socket(socket.AF_UNIX).connect({path.name!r})"
    )


def processes_named(mark):
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if mark.encode() in Path("/proc", name, "cmdline").read_bytes():
                found.append(int(name))
    return found
