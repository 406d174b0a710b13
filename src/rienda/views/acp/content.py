"""Content blocks: those of an editor's prompt, and those that rienda sends."""

import binascii
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from acp import schema

from rienda.core.errors import UsageError
from rienda.core.quoting import code_block
from rienda.core.text import inert
from rienda.views.acp.wire import Json
from rienda.views.attachments import attach_data, attach_text


class Said(NamedTuple):
    words: str
    attached: list[str]
    images: list[bytes]


def read_prompt(blocks: Sequence[Any]) -> Said:
    """A link is only named: the model reads the file, and the gate decides that as it does any other read."""
    words, attached, images = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ImageContentBlock():
                images.append(_decode(block.data))
            case schema.ResourceContentBlock():
                words.append(f"@{_name(block.uri)}")
            case schema.EmbeddedResourceContentBlock(resource=resource):
                name = _name(resource.uri)
                if isinstance(resource, schema.TextResourceContents):
                    attachment = attach_text(name, resource.text)
                else:
                    attachment = attach_data(name, _decode(resource.blob))
                words.append(f"@{name}")
                attached.append(attachment.text)
                images += [attachment.image] if attachment.image else []
            case _:
                raise UsageError(f"rienda takes text, images and files, not {block.type}")
    return Said(_join(words), attached, images)


def _join(pieces: list[str]) -> str:
    """Editors cut a sentence at each mention, and some leave out the space."""
    joined = ""
    for piece in pieces:
        apart = not joined or joined[-1].isspace() or not piece or piece[0].isspace() or piece[0] in ",.;:?!)"
        joined += piece if apart else f" {piece}"
    return joined


def _name(uri: str) -> str:
    """A file's path, with the lines that the editor has put in the fragment."""
    if not uri.startswith("file:"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _decode(data: str) -> bytes:
    try:
        return binascii.a2b_base64(data)
    except ValueError:
        raise UsageError("an attachment is not base64") from None


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def fenced(text: str, language: str = "") -> str:
    """Editors render Markdown. In a fence that it cannot close, text stays text."""
    return code_block(inert(text).rstrip("\n"), language)
