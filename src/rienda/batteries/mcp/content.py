"""What a server returns, as text and pictures."""

import asyncio
import base64
from collections.abc import Sequence

import msgspec
from mcp import types

import rienda
from rienda import Output, ToolError

Part = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents


async def of_result(result: types.CallToolResult) -> Output:
    """Structured content stands in for text only if there is none, since the text usually repeats it."""
    parts: list[Part] = list(result.content)
    if result.structured_content is not None and not any(isinstance(part, types.TextContent) for part in parts):
        parts.append(types.TextContent(text=msgspec.json.encode(result.structured_content).decode()))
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
    name, encoded = (part.uri, part.blob) if isinstance(part, types.BlobResourceContents) else (part.type, part.data)
    return await asyncio.to_thread(_of_bytes, name, part.mime_type or "binary data", encoded)


def _of_bytes(name: str, media_type: str, encoded: str) -> Output:
    try:
        data = base64.b64decode(encoded)
        if media_type.startswith("image/"):
            return rienda.describe_image(name, data)
    except (ValueError, ToolError) as error:  # the rest of the result is still of use
        return Output(f"[{name}: {error}]")
    if media_type.startswith("text/") or media_type.endswith(("json", "xml")):
        return Output(data.decode(errors="replace"))
    return Output(f"[{name}: {len(data):,} bytes of {media_type}, not shown]")
