"""`rienda install --extra`: adds extras to the Python environment that rienda runs in, however that was made."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib.metadata import requires
from importlib.util import find_spec

from rienda.core.errors import RiendaError


def install_extras(extras: list[str]) -> None:
    # Not in the working folder, where a project's files could choose the index or stand in for the installer.
    if code := subprocess.run([*_installer(), *requirements(extras)], cwd="/").returncode:
        raise RiendaError(f"the installer failed with exit code {code}; its own message is above")
    print(f"Added {', '.join(extras)}.")


def requirements(extras: Iterable[str]) -> list[str]:
    """rienda itself is never among them: it is on no index, so a package of that name there is somebody else's."""
    markers = {f"extra == '{extra}'" for extra in extras}
    lines = (line.partition("; ") for line in requires("rienda") or ())
    return sorted({requirement for requirement, _, marker in lines if marker in markers})


def _installer() -> list[str]:
    if os.path.exists(f"{sys.prefix}/pipx_metadata.json") and (pipx := shutil.which("pipx")):
        return [pipx, "runpip", os.path.basename(sys.prefix), "install"]  # `inject` refuses what is there already
    if find_spec("pip"):
        return [sys.executable, "-m", "pip", "install"]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    raise RiendaError(f"there is neither pip nor uv to install with. To get pip: {sys.executable} -m ensurepip")
