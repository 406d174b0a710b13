"""What a server returns, as text and pictures."""

import asyncio
import base64
import zlib
from collections.abc import Sequence

import msgspec
from mcp import types

import rienda
from rienda import Output, ToolError

Part = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents
_Encoded = types.ImageContent | types.AudioContent | types.BlobResourceContents
_PNG = b"\x89PNG\r\n\x1a\n"


async def of_result(result: types.CallToolResult) -> Output:
    """Structured content stands in for text only if there is none, since the text usually repeats it."""
    parts: list[Part] = list(result.content)
    if result.structured_content is not None and not any(isinstance(part, types.TextContent) for part in parts):
        text = msgspec.json.encode(result.structured_content).decode()
        for part in parts:  # a server that has an output schema repeats its media there
            if isinstance(media := getattr(part, "resource", part), _Encoded):
                text = text.replace(f'"{_encoded(media)}"', '"[as above]"') if _encoded(media) else text
        parts.append(types.TextContent(text=text))
    return msgspec.structs.replace(await of_parts(parts), error=result.is_error)


async def of_parts(parts: Sequence[Part]) -> Output:
    outputs = [await _of_part(part) for part in parts]
    pictures = tuple(picture for output in outputs for picture in output.pictures)
    return Output("\n".join(output.text for output in outputs), pictures=pictures)


def link(uri: str, about: str) -> str:
    return f"{uri}  {' '.join(about.split())}"


async def _of_part(part: Part) -> Output:
    if isinstance(part, types.EmbeddedResource):
        return await _of_part(part.resource)
    if isinstance(part, types.TextContent | types.TextResourceContents):
        return Output(part.text)
    if isinstance(part, types.ResourceLink):
        return Output(f"[resource: {link(part.uri, part.description or part.name)}]")
    name = part.uri if isinstance(part, types.BlobResourceContents) else part.type
    return await asyncio.to_thread(_of_bytes, name, part.mime_type or "binary data", _encoded(part))


def _encoded(media: _Encoded) -> str:
    return media.blob if isinstance(media, types.BlobResourceContents) else media.data


def _of_bytes(name: str, media_type: str, encoded: str) -> Output:
    try:
        data = base64.b64decode(encoded)
        if media_type.startswith("image/"):
            return rienda.describe_image(name, _mended(data))
    except (ValueError, ToolError) as error:  # the rest of the result is still of use
        return Output(f"[{name}: {error}]")
    if media_type.startswith("text/") or media_type.endswith(("json", "xml")):
        return Output(data.decode(errors="replace"))
    return Output(f"[{name}: {len(data):,} bytes of {media_type}, not shown]")


def _mended(image: bytes) -> bytes:
    """A PNG without its damaged optional chunks. Viewers skip those, so servers ship them, but Pillow refuses."""
    if not image.startswith(_PNG):
        return image
    kept, start = [_PNG], len(_PNG)
    while start < len(image):
        chunk = image[start : start + 12 + int.from_bytes(image[start : start + 4])]
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        start += len(chunk)
    return b"".join(kept)
