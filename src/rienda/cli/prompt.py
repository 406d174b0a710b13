"""The prompt of a single run: piped input, then each `@file`, then the words."""

import os
import select
import sys

from rienda.core.errors import UsageError
from rienda.core.text import scrub
from rienda.tools.read import is_image

_LARGEST = 16 << 20
_QUIET_SECONDS = 3


def read_prompt(words: list[str]) -> tuple[str, list[bytes]]:
    """The text, and the images to attach. A person names these files, so the gate has no say."""
    parts, images, said = [_piped_input()], [], []
    for word in words:
        path = os.path.expanduser(word[1:])
        if not word.startswith("@") or (" " in word and not os.path.exists(path)):
            said.append(word)
        elif is_image(data := _read(path)):
            images.append(data)
            parts.append(f'<image path="{word[1:]}"/>')
        else:
            parts.append(f'<file path="{word[1:]}">\n{_decode(data, path)}\n</file>')
    return scrub("\n\n".join(filter(None, (*parts, " ".join(said))))), images


def text_or_file(value: str) -> str:
    return _decode(_read(value), value) if os.path.isfile(value) else value


def _piped_input() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], _QUIET_SECONDS)[0]:
        print("rienda: waiting for piped input to end; pass </dev/null if there is none", file=sys.stderr)
    data = sys.stdin.buffer.read(_LARGEST + 1)
    if len(data) > _LARGEST:
        raise UsageError(f"the piped input is over {_LARGEST >> 20} MB; save it in the workspace, and name the file")
    if b"\0" in data:
        raise UsageError("the piped input is binary or UTF-16, not UTF-8 text")
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip("\n")  # logs hold stray bytes


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > _LARGEST:
        raise UsageError(
            f"{path} is over {_LARGEST >> 20} MB; name it in the prompt without @, and the model will read it"
        )
    return data


def _decode(data: bytes, path: str) -> str:
    try:
        if b"\0" not in data:
            return data.decode("utf-8-sig").replace("\r\n", "\n").strip("\n")
    except UnicodeDecodeError:
        pass
    raise UsageError(f"{path} is neither UTF-8 text nor an image")
