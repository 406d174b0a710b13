"""An issue as a Markdown file."""

import codecs
import re
import unicodedata

from rienda.core import front_matter
from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.core.text import inert, one_line

LARGEST = 256 << 10

_BETWEEN_LABELS = re.compile(r"[,\[\]]|(?:^| )- ")
_COMMENT = re.compile(r"\A(?:\s*<!--.*?-->)+", re.DOTALL)  # a template's advice


class Written(Value):
    """`body` is the whole text, front matter included."""

    title: str
    body: str
    labels: tuple[str, ...]


def parse(data: bytes, name: str) -> Written:
    """Its title is that of the front matter, else its first line. Labels come in lower case, as GitHub's do."""
    text = _decode(data, name)
    try:
        fields, rest = front_matter.split(text)
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None
    first_line = _COMMENT.sub("", rest).strip().partition("\n")[0]
    if not (title := fields.get("title") or re.sub(r"\A#+\s+", "", first_line)):
        raise UsageError(f"{name} is empty")
    labels = (label.strip(" \"'“”") for label in _BETWEEN_LABELS.split(fields.get("labels", "").lower()))
    return Written(one_line(inert(title), 200), text.strip(), tuple(filter(None, labels)))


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
