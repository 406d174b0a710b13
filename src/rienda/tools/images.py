"""Checks an image before it joins the conversation, where a bad one would fail every later request."""

import io
import warnings

from PIL import Image, ImageOps, UnidentifiedImageError

from rienda.tools.contract import Output, Picture, ToolError

_LONGEST_SIDE = 2_000
_MOST_BYTES = 3_500_000  # under 5 MB in base64
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


def describe(name: str, data: bytes) -> Output:
    """The image as it is if every provider takes it, and otherwise scaled down."""
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            image.load()
    except Exception as error:  # each decoder has errors of its own
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise ToolError(f"{name} is not attached, because it is a damaged or oversized image: {cause}") from None
    text = f"[{name}: {image.format} image, {image.width}x{image.height}"
    if max(image.size) <= _LONGEST_SIDE and len(data) <= _MOST_BYTES and not getattr(image, "is_animated", False):
        return Output(f"{text}]", pictures=(Picture(data, Image.MIME[image.format or ""]),))
    small = ImageOps.exif_transpose(image).convert("RGBA")
    small.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    picture = _encode(small, "PNG") if image.format != "JPEG" else None
    if picture is None or len(picture.data) > _MOST_BYTES:
        picture = _encode(Image.alpha_composite(Image.new("RGBA", small.size, "white"), small).convert("RGB"), "JPEG")
    return Output(f"{text}, shown at {small.width}x{small.height}]", pictures=(picture,))


def _encode(image: Image.Image, kind: str) -> Picture:
    image.save(buffer := io.BytesIO(), kind)
    return Picture(buffer.getvalue(), f"image/{kind.lower()}")
