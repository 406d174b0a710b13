"""Text from an issue or a model, made safe to post: a forge finds no mention, reference or command in it."""

import re
import textwrap

from rienda.core.quoting import code_block
from rienda.core.text import one_line, scrub, visible

# Each match gets a space after it. A code fence is not enough: a squash merge makes a commit message of the body.
_LIVE = re.compile(
    r"(?<![\w.])@(?=\w)|#(?=\d)|\bGH-(?=\d)|/(?:issues|pull)/(?=\d)|<(?=!--)|^[ \t]*/(?=\w)"
    r"|\[(?=(?:skip|no)[ -](?:ci|actions)]|(?:ci|actions)[ -]skip])|^[ \t]*(?:skip-checks|[\w-]+-by)(?=:)",
    re.IGNORECASE | re.MULTILINE,
)
_WIDTH = 110


def line(text: str, width: int = 72) -> str:
    """For a title, or the subject of a commit."""
    return _defused(visible(one_line(scrub(text), width)))


def block(text: str) -> str:
    """For Markdown: a code fence that the text cannot close, so no link, image or HTML is drawn either."""
    lines = visible(scrub(text).replace("\r\n", "\n")).strip("\n").split("\n")
    wrapped = "\n".join(textwrap.fill(each, _WIDTH, subsequent_indent="  ", break_on_hyphens=False) for each in lines)
    return code_block(_defused(wrapped))


def _defused(text: str) -> str:
    return _LIVE.sub(r"\g<0> ", text)
