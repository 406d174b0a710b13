"""What `factory init` writes."""

import os
from pathlib import Path

from rienda import UsageError
from rienda.apps.factory.settings import FILE_NAME
from rienda.apps.starters import write_new
from rienda.core.boundary import Boundary
from rienda.environment.host_git import HostGit
from rienda.forge.hosting.clone import IDENTITY

_EXAMPLE = Path(__file__).with_name("example")
EXAMPLE_ISSUE = "issues/free-shipping.md"


def write_settings(root: str) -> None:
    write_new(Path(root), {FILE_NAME: Path(__file__).with_name(FILE_NAME).read_bytes()})


def write_example(folder: Path) -> None:
    """A new repository with a toy shop, its check and one issue, all committed."""
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder, so nothing was written")
    found = (path for path in _EXAMPLE.rglob("*") if path.is_file())
    write_new(folder, {str(path.relative_to(_EXAMPLE)).removesuffix(".txt"): path.read_bytes() for path in found})
    git = HostGit(Boundary(root := str(folder.resolve()), root, ()), "commit.gpgSign=false")
    git(root, "init", "--quiet", "--initial-branch=main")
    git(root, "add", "--force", "--", *(name for name in os.listdir(root) if name != ".git"))
    git(root, "commit", "--quiet", "--message=Open the shop", env=IDENTITY)
