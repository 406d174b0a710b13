"""The worker as a guest on another machine, where it also answers what the host would otherwise look up itself."""

from __future__ import annotations

import errno
import os
import shutil
import sys
import tempfile
import time

from .paths import resolve
from .serve import Server

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .frames import Header


class Guest(Server):
    def __init__(self, scratch: str) -> None:
        super().__init__()
        self._scratch = scratch

    def _perform(self, request: Header, payload: bytes) -> tuple[Header, bytes] | None:
        if request["op"] == "resolve":
            return {"found": [resolve(path, through_link) for path, through_link in request["paths"]]}, b""
        if request["op"] == "arrive":
            env = {**os.environ, **request["env"]}
            super()._perform({"op": "confine", "tier": "none", "rules": [], "env": env}, b"")
            return self._machine(request["workspace"], env.get("PATH")), b""
        return super()._perform(request, payload)

    def _machine(self, workspace: str, search_path: str | None) -> Header:
        if not os.path.isdir(folder := os.path.realpath(os.path.expanduser(workspace))):
            raise OSError(errno.ENOENT, f"{workspace} is not a folder there; name the right one in sandbox.workspace")
        return {
            "workspace": folder,
            "home": os.path.realpath(os.path.expanduser("~")),
            "scratch": self._scratch,
            "clock": time.time(),
            "python": sys.executable,
            "shell": shutil.which("bash") or "/bin/bash",
            "programs": {name: shutil.which(name, path=search_path) for name in ("git", "rg")},
        }


def main(greeting: bytes) -> None:
    """The `greeting` tells the host where a login's banners end and the frames begin."""
    with tempfile.TemporaryDirectory(prefix="rienda-") as scratch:
        guest = Guest(os.path.realpath(scratch))
        try:
            os.write(1, greeting)
            guest.run()
        except ConnectionError:
            pass  # the host has gone
        finally:
            guest.close()
