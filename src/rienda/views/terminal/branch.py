"""The git branch for the footer, read without running git."""

import os

from rienda.environment.host import read_regular
from rienda.environment.repository import find_repository


def branch_name(folder: str) -> str | None:
    if (repository := find_repository(folder)) is None:
        return None
    try:
        head = os.fsdecode(read_regular(os.path.join(repository.git_dir, "HEAD"), 4096)).strip()
    except OSError:
        return None
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else head[:7]
