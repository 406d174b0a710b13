"""Runs a test's body in a process of its own, which may give things up for good, such as being root."""

import ctypes
import os
import pickle
import sys
import traceback
import warnings
from pathlib import Path

import pytest

import rienda

ORDINARY_UID = 54321  # no account needs to have it
_NEW_MOUNT_NAMESPACE, _BIND, _RECURSIVE, _PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000


def run_forked(body):
    """A fork has every module loaded already, so this costs milliseconds."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        outcome = ("passed", "")
        try:
            body()
        except pytest.skip.Exception as skipped:
            outcome = ("skipped", str(skipped))
        except BaseException:
            outcome = ("failed", traceback.format_exc())
        with open(writing, "wb") as pipe:
            pickle.dump(outcome, pipe)
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        status, text = pickle.load(pipe)
    os.waitpid(child, 0)
    if status == "skipped":
        pytest.skip(text)
    if status == "failed":
        pytest.fail(text, pytrace=False)


def give_away(folder):
    for path in (folder, *folder.rglob("*")):
        os.chown(path, ORDINARY_UID, ORDINARY_UID, follow_symlinks=False)


def become_ordinary(own_folder):
    """Turns root into a user who owns `own_folder`, and can reach it, the interpreter and rienda."""
    give_away(own_folder)
    needed = {Path(path).resolve() for path in (own_folder, sys.prefix, sys.base_prefix, *rienda.__path__)}
    _clear_way_to(sorted(needed))
    os.setgroups([])
    os.setgid(ORDINARY_UID)
    os.setuid(ORDINARY_UID)


def _clear_way_to(paths):
    """In a private mount namespace, replaces each folder that others cannot enter with one that holds only `paths`."""
    closed = {path: [folder for folder in path.parents if not folder.stat().st_mode & 0o001] for path in paths}
    if not any(closed.values()):
        return
    libc = ctypes.CDLL(None, use_errno=True)

    def mount(source, target, kind, flags):
        assert libc.mount(os.fsencode(source), os.fsencode(target), kind, flags, None) == 0, ctypes.get_errno()

    if libc.unshare(_NEW_MOUNT_NAMESPACE):
        pytest.skip("this root cannot make a mount namespace")
    mount("none", "/", None, _RECURSIVE | _PRIVATE)
    held = {path: os.open(path, os.O_PATH) for path in paths if closed[path]}
    for folder in {closed[path][-1] for path in held}:
        mount("tmpfs", folder, b"tmpfs", 0)
        folder.chmod(0o755)
    for path, fd in held.items():
        path.mkdir(parents=True, exist_ok=True)
        mount(f"/proc/self/fd/{fd}", path, None, _BIND | _RECURSIVE)
        os.close(fd)
