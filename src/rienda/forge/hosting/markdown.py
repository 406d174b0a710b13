"""An issue as a Markdown file."""

import codecs
import re
import unicodedata

from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.core.text import inert, one_line

LARGEST = 256 << 10

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_LABELS = re.compile(r"(?im)^labels:(.*(?:\n[ \t]*- .*)*)")
_TITLE = re.compile(r"(?im)^title:[ \t]*(\S.*)")
_HEADING = re.compile(r"\A\s*#+[^\S\n]+(\S.*)")


class Written(Value):
    """`body` is the whole text, front matter included."""

    title: str
    body: str
    labels: tuple[str, ...]


def parse(data: bytes, name: str) -> Written:
    """Its title is that of the front matter, else its opening heading, else its first line."""
    text = _decode(data, name)
    front = found[1] if (found := _FRONT_MATTER.match(text)) else ""
    rest = text[found.end() :] if found else text
    if not (title := _TITLE.search(front) or _HEADING.match(rest) or re.search(r"(\S.*)", rest)):
        raise UsageError(f"{name} is empty")
    listed = re.split(r"[,\[\]]|\n[ \t]*- ", labels[1]) if (labels := _LABELS.search(front)) else []
    return Written(one_line(inert(_unquoted(title[1])), 200), text.strip(), tuple(filter(None, map(_unquoted, listed))))


def slug(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]+", plain))[:50].strip("-") or "issue"


def _decode(data: bytes, name: str) -> str:
    if len(data) > LARGEST:
        raise UsageError(f"{name} is larger than {LARGEST >> 10} KB")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{name} is not UTF-8 text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _unquoted(text: str) -> str:
    return re.sub(r"""\A(["'])(.*)\1\Z""", r"\2", text.strip())
