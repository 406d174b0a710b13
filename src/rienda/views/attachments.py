"""What a person hands to the model besides words: files, images and piped input. Failures are `UsageError`s."""

from typing import BinaryIO, NamedTuple

from rienda.core.errors import UsageError
from rienda.tools.read import is_image

_LARGEST = 16 << 20
_ATTRIBUTE = str.maketrans({'"': "&quot;", "<": "&lt;", "\n": "&#10;"})


class Attachment(NamedTuple):
    """`text` stands in the message, and `image` travels beside it."""

    text: str
    image: bytes | None = None


def attach_file(name: str, path: str) -> Attachment:
    """The file at `path`, which the person called `name`."""
    return attach_data(name, _read(path), path)


def attach_data(name: str, data: bytes, origin: str = "") -> Attachment:
    if is_image(data):
        return Attachment(f'<image path="{name.translate(_ATTRIBUTE)}"/>', data)
    return attach_text(name, _decode(data, origin or name))


def attach_text(name: str, text: str) -> Attachment:
    return Attachment(_element("file", name, text))


def attach_listing(name: str, lines: list[str]) -> Attachment:
    return Attachment(_element("folder", name, "\n".join(lines)))


def is_image_file(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return is_image(file.read(16))
    except OSError:
        return False


def read_text(path: str) -> str:
    return _decode(_read(path), path)


def read_piped(pipe: BinaryIO) -> str:
    data = pipe.read(_LARGEST + 1)
    if len(data) > _LARGEST:
        raise UsageError(f"the piped input is over {_LARGEST >> 20} MB; save it in the workspace, and name the file")
    try:
        return _text(data, errors="replace")  # logs hold stray bytes
    except ValueError:
        raise UsageError("the piped input is binary or UTF-16, not UTF-8 text") from None


def _element(tag: str, name: str, content: str) -> str:
    return f'<{tag} path="{name.translate(_ATTRIBUTE)}">\n{content}\n</{tag}>'


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > _LARGEST:
        raise UsageError(
            f"{path} is over {_LARGEST >> 20} MB; name it in the prompt without @, and the model will read it"
        )
    return data


def _decode(data: bytes, path: str) -> str:
    try:
        return _text(data, errors="strict")
    except ValueError:
        raise UsageError(f"{path} is neither UTF-8 text nor an image") from None


def _text(data: bytes, *, errors: str) -> str:
    if b"\0" in data:
        raise ValueError("text holds no NUL")
    return data.decode("utf-8-sig", errors).replace("\r\n", "\n").strip("\n")
