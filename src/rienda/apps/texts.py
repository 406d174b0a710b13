"""Text as people save it, in whichever encoding, and as they type it, with or without accents."""

import math
import re
import unicodedata

from rienda.core.text import inert

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_UTF8_SIGN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80|^\xef\xbb\xbf")  # an accent, a curly quote or the mark
_ACCENTS = re.compile("[\u0300-\u036f]")


class NotText(ValueError):
    """With a `damaged_line`, it is UTF-8 but for a character on that line."""

    def __init__(self, damaged_line: int | None = None) -> None:
        self.damaged_line = damaged_line


def saved_text(data: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252, made `tidy`. Raises NotText."""
    from charset_normalizer import from_bytes

    # All that decodes fits, so the sample by which the library scores a text can be small.
    fitting = from_bytes(
        data, steps=1, chunk_size=16, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    # UTF-8 never fits by chance.
    match = max(fitting, key=lambda each: "utf_8" in each.could_be_from_charset, default=None)
    if b"\0" not in data and not (match and "utf_8" in match.could_be_from_charset) and _UTF8_SIGN.search(data):
        # One bad byte leaves UTF-8 valid only as Windows-1252, in which every accent would be garbled.
        raise NotText(data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1)
    if match is None or "\0" in (text := str(match).rstrip("\0")):
        raise NotText
    return tidy(text)


def tidy(text: str) -> str:
    """Composed, without control characters or byte order marks, and with line feeds at the ends of its lines."""
    return unicodedata.normalize("NFC", inert(text.replace("\ufeff", "")))


def fold(text: str) -> str:
    """`text` without letter case, accents or spare blanks, for comparing what people type."""
    plain = text if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return " ".join(plain.casefold().split())
