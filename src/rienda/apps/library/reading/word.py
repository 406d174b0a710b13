"""The text of a Word document."""

import io
import zipfile
import zlib
from xml.etree import ElementTree

_SIGNS = {"br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
_UNSAID = {"pPr", "del", "moveFrom", "Fallback"}  # tab stops, tracked deletions, and a text box's second copy


def document_text(data: bytes, limit: int) -> str:
    """A line for each paragraph. Raises ValueError, or OverflowError if it unpacks to more than `limit` bytes."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, archive.open("word/document.xml") as part:
            if len(markup := part.read(limit + 1)) > limit:
                raise OverflowError
        return _text(ElementTree.fromstring(markup))
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ElementTree.ParseError) as error:
        raise ValueError(error) from None


def _text(element: ElementTree.Element) -> str:
    tag = element.tag.rpartition("}")[2]
    if tag == "t":
        return element.text or ""
    if tag in _UNSAID:
        return ""
    if tag == "tr":
        return "\t".join(filter(None, (_text(cell).strip() for cell in element))) + "\n"
    return _SIGNS.get(tag) or "".join(map(_text, element)) + ("\n" if tag == "p" else "")
