"""The prompt of a single run: piped input, then each `@file`, then the words."""

import os
import re
import select
import sys
from collections.abc import Sequence
from typing import NamedTuple

from rienda.core.text import scrub
from rienda.views.attachments import attach_file, read_piped, read_text

_QUIET_SECONDS = 3


class Prompt(NamedTuple):
    said: str
    """The typed words. Only these can be a command."""
    attached: Sequence[str] = ()
    images: Sequence[bytes] = ()

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, (*self.attached, self.said)))


def read_prompt(words: list[str]) -> Prompt:
    """A person names these files, so the gate has no say."""
    piped, attached, said = _piped_input(), [], []
    for word in words:
        path = os.path.expanduser(word[1:])
        if not word.startswith("@") or (" " in word and not os.path.exists(path)):
            said.append(word)
        else:
            attached.append(attach_file(word[1:], path))
    images = [each.image for each in attached if each.image]
    return Prompt(scrub(" ".join(said)), scrub([piped, *(each.text for each in attached)]), images)


def text_or_file(value: str) -> str:
    """A word that can only be meant as a path must be readable, or it would become the text."""
    path = os.path.expanduser(value)
    is_a_path = re.fullmatch(r"[.~]{1,2}/\S+|\S+\.(md|txt)", value)
    return read_text(path) if is_a_path or os.path.isfile(path) else value


def _piped_input() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], _QUIET_SECONDS)[0]:
        print("rienda: waiting for piped input to end; pass </dev/null if there is none", file=sys.stderr)
    return read_piped(sys.stdin.buffer)
