"""A real OpenSSH server on loopback, which lets the present user in with one key."""

import contextlib
import os
import pwd
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.project import put, wait_until


@dataclass
class Sshd:
    """`config` is an ssh_config file in which the host `server` is this one."""

    config: Path
    key: Path
    port: int
    log: Path

    @property
    def command(self):
        """What comes before the host's name."""
        return ["ssh", "-F", str(self.config)]

    @property
    def logins(self):
        return self.log.read_text().count("Accepted publickey")


@contextlib.contextmanager
def running_sshd(folder):
    """Keeps its keys and configuration in `folder`."""
    program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program or not shutil.which("ssh"):
        pytest.skip("OpenSSH is not installed")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # a service manager would have made it
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        PasswordAuthentication no
        PermitUserRC no
        PidFile none
        SetEnv HOME={folder}
        StrictModes no
    """
    client = f"""
        Host server
        HostName 127.0.0.1
        Port {port}
        User {pwd.getpwuid(os.geteuid()).pw_name}
        IdentityFile {folder}/user
        IdentitiesOnly yes
        IdentityAgent none
        UserKnownHostsFile {folder}/known_hosts
        KexAlgorithms curve25519-sha256
        BatchMode yes
    """
    known = f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}"
    put(folder, {"sshd_config": server, "ssh_config": client, "known_hosts": known, "log": ""})
    log = folder / "log"
    with subprocess.Popen([program, "-D", "-f", folder / "sshd_config", "-E", log]) as process:
        try:
            wait_until(lambda: "Server listening" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield Sshd(folder / "ssh_config", folder / "user", port, log)
        finally:
            process.terminate()
