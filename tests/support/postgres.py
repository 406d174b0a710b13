"""A real PostgreSQL server on loopback, in which the user `shop` needs no password."""

import contextlib
import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile

import pytest

from support.project import wait_until

_NOBODY = 65534


@contextlib.contextmanager
def running_postgres():
    """Gives its port."""
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not initdb or not shutil.which("psql"):
        pytest.skip("PostgreSQL is not installed")
    programs = os.path.dirname(os.path.realpath(initdb))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    # It refuses to run as root, and another user cannot enter pytest's folders.
    with tempfile.TemporaryDirectory(dir="/tmp") as data:
        owner = {"user": _NOBODY, "group": _NOBODY} if os.geteuid() == 0 else {}
        if owner:
            os.chown(data, _NOBODY, _NOBODY)
        quietly = {"cwd": data, "env": {}, "stdout": subprocess.DEVNULL, **owner}
        subprocess.run([initdb, "--no-sync", "--auth=trust", "--username=shop", data], check=True, **quietly)
        command = [f"{programs}/postgres", "-F", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""]
        ready = [f"{programs}/pg_isready", "--quiet", "--host=127.0.0.1", f"--port={port}"]
        with subprocess.Popen(command, **quietly) as server:
            try:
                wait_until(lambda: subprocess.run(ready).returncode == 0, seconds=60)
                yield int(port)
            finally:
                server.send_signal(signal.SIGQUIT)
