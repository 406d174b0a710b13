"""Lays files over a tree that an agent may have written. Whatever is in the way goes, and no link is followed."""

import os
import shutil
from collections.abc import Mapping

from rienda.environment.host import ancestors


def put_texts(root: str, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        put(root, name, text.encode(errors="surrogateescape"), 0o755 if text.startswith("#!") else 0o644)


def put(root: str, name: str, data: bytes, mode: int) -> None:
    with open(os.open(make_way(root, name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(data)


def make_way(root: str, name: str) -> str:
    """A free path for `name`, with no link on the way to it."""
    make_folder(root, os.path.dirname(name))
    remove(root, name)
    return os.path.join(root, name)


def make_folder(root: str, name: str) -> None:
    for step in filter(None, reversed(ancestors(name))):
        if os.path.islink(path := os.path.join(root, step)) or not os.path.isdir(path):
            remove(root, step)
            os.mkdir(path)


def remove(root: str, name: str) -> None:
    """What lies behind a link is not in `root`, and stays."""
    path = os.path.join(root, name)
    if os.path.lexists(path) and os.path.realpath(folder := os.path.dirname(path)) == folder:
        (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
