"""`@path` in a message: how it is spelled, and what it attaches."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from rienda.core.errors import UsageError

if TYPE_CHECKING:
    from rienda.views.attachments import Attachment

_AT = r"(?<![^\s(])@"
_MENTION = re.compile(_AT + r'(?P<insists>!?)(?:"(?P<quoted>(?:[^"\\\n]|\\.)+)"|(?P<bare>\S+))')
_UNFINISHED = re.compile(_AT + r'(?:"([^"\n]*)|([^\s"]*))\Z')
_ATTACHED = re.compile(r'\n\n<(?:file|folder|image) path="([^"\n]*)"/?>')
_PUNCTUATION = ".,;:!?)]'\"`\u3001\u3002\uff0c"
_LONGEST_LISTING = 1000


class _Mention(NamedTuple):
    name: str
    path: str
    insists: bool  # written `@!name`


def spell(name: str, *, insisting: bool = False) -> str:
    if re.search(r'[\s"]|^!', name):
        name = '"' + re.sub(r'["\\]', r"\\\g<0>", name) + '"'
    return f"@!{name}" if insisting else f"@{name}"


def unfinished(before_caret: str) -> tuple[int, str] | None:
    """Where the mention that is being typed starts, and its name so far."""
    found = _UNFINISHED.search(before_caret)
    return (found.start(), found[1] or found[2] or "") if found else None


def dropped_images(pasted: str, cwd: str) -> str | None:
    """Mentions, if all that was pasted is the paths of images, as terminals and file managers write them."""
    import shlex
    from urllib.parse import unquote

    from rienda.views.attachments import is_image_file

    def is_image(name: str) -> bool:
        return os.path.isfile(path := _locate(name, cwd)) and is_image_file(path)

    try:
        words = [pasted.strip()] if is_image(pasted.strip()) else shlex.split(pasted)
    except ValueError:
        return None
    names = [unquote(word.removeprefix("file://")) if word.startswith("file://") else word for word in words]
    return " ".join(map(spell, names)) if names and all(map(is_image, names)) else None


def attachments(text: str, cwd: str, hides: Callable[[str], bool] | None, prompt: str = "") -> list[Attachment]:
    """What `text` mentions, each thing once. Raises UsageError.

    What is hidden from the model takes `@!name`: "never read @.env" must not send the keys. Images are exempt,
    because screenshots seldom lie in the workspace.

    If `text` is a command, only what its `prompt` still mentions counts, and no file that the prompt already holds.
    """
    distinct = {os.path.realpath(mention.path): mention for mention in _mentions(text, cwd)}
    if prompt:
        from rienda.views.attachments import is_image_file

        due = _mentioned(prompt, cwd) - {path for path in _attached(prompt, cwd) if not is_image_file(path)}
        distinct = {path: mention for path, mention in distinct.items() if path in due}
    return [_attach(mention, hides) for mention in distinct.values()]


def as_typed(message: str, cwd: str) -> str:
    """A sent message without its attachments, if sending it again would attach the same."""
    if not (first := _ATTACHED.search(message)) or not message.endswith(">"):
        return message
    words = message[: first.start()]
    return words if _attached(message, cwd) == _mentioned(words, cwd) else message


def _mentioned(text: str, cwd: str) -> set[str]:
    return {os.path.realpath(mention.path) for mention in _mentions(text, cwd)}


def _attached(message: str, cwd: str) -> set[str]:
    return {os.path.realpath(_locate(name, cwd)) for name in _ATTACHED.findall(message)}


def _mentions(text: str, cwd: str) -> Iterator[_Mention]:
    for found in _MENTION.finditer(text):
        bare = found["bare"]
        names = (bare, bare.rstrip(_PUNCTUATION)) if bare else (re.sub(r"\\(.)", r"\1", found["quoted"]),)
        for name in filter(None, names):
            if os.path.exists(path := _locate(name, cwd)):
                yield _Mention(name, path, bool(found["insists"]))
                break


def _locate(name: str, cwd: str) -> str:
    return os.path.join(cwd, os.path.expanduser(name))


def _attach(mention: _Mention, hides: Callable[[str], bool] | None) -> Attachment:
    from rienda.views.attachments import attach_file, attach_listing, is_image_file

    name, path, insists = mention

    def is_withheld(path: str) -> bool:
        if insists:
            return False
        if hides is None:
            raise UsageError(f"{name} cannot be attached until the settings have loaded; send the message again")
        folder, base = os.path.split(path)  # a link is hidden if its own name or its target is
        return hides(os.path.realpath(path)) or hides(os.path.normpath(os.path.join(os.path.realpath(folder), base)))

    if not os.path.isfile(path) and not os.path.isdir(path):
        raise UsageError(f"{name} is neither a file nor a folder")
    if not is_image_file(path) and is_withheld(path):
        raise UsageError(f"{name} is hidden from the model; to send it anyway, write {spell(name, insisting=True)}")
    return attach_listing(name, _listing(path, is_withheld)) if os.path.isdir(path) else attach_file(name, path)


def _listing(folder: str, is_withheld: Callable[[str], bool]) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            names = sorted(entry.name + "/" * entry.is_dir() for entry in entries if not is_withheld(entry.path))
    except OSError as error:
        raise UsageError(f"{folder} cannot be listed: {error.strerror}") from None
    more = len(names) - _LONGEST_LISTING
    return [*names[:_LONGEST_LISTING], f"[and {more:,} more]"] if more > 0 else names
