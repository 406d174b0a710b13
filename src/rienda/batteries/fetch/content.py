"""From the bytes of a response to the text that the model reads."""

import codecs
import re

MOST_BYTES = 10 << 20
TOO_LARGE = f"it is larger than {MOST_BYTES >> 20} MB. To keep it as a file, use curl -o"

_BINARY = re.compile(r"(image|audio|video|font)/(?!svg|mp2t).*|application/(pdf|zip|gzip|wasm)")  # .ts is sent as mp2t
_HTML = ("text/html", "application/xhtml+xml")


class Unreadable(Exception):
    """Its text says why."""


def is_binary(kind: str) -> bool:
    """Whether the media type alone says so."""
    return bool(_BINARY.fullmatch(kind))


def readable(body: bytes, kind: str, charset: str | None, url: str, raw: bool) -> str:
    is_page = kind in _HTML or (not kind and bool(re.match(rb"\s*<(!doctype )?html", body, re.IGNORECASE)))
    text = _decoded(body, charset, is_page)
    if "\0" in text[:8192]:
        raise Unreadable(f"it is binary data ({kind or 'of no stated type'}). To keep it as a file, use curl -o")
    if raw or not is_page:
        return text
    from rienda.batteries.fetch.page import markdown

    return markdown(text, url)


def _decoded(body: bytes, charset: str | None, is_page: bool) -> str:
    """As browsers do it: by the byte order mark, the header, or the document's own word; else UTF-8 or Windows-1252."""
    if charset == "utf-8" and not body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-8-sig", "replace")  # the usual case, which spares the import below
    import webencodings
    from bs4.dammit import EncodingDetector

    body, marked = EncodingDetector.strip_byte_order_mark(body)
    declared = EncodingDetector.find_declared_encoding(body, is_page) or ""
    # A document whose word could be read as ASCII is not UTF-16, whatever that says.
    for name in filter(None, (marked, charset, "" if declared.startswith("utf-16") else declared)):
        try:
            return body.decode(known.codec_info.name if (known := webencodings.lookup(name)) else name, "replace")
        except (LookupError, ValueError):
            continue
    try:
        return body.decode()
    except UnicodeDecodeError:
        return body.decode("cp1252", "replace")
