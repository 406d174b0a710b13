"""Long pastes and clipboard images, each of which stands in the text as a short label."""

import re
from collections.abc import Mapping

from rienda.core.errors import UsageError

LABEL = re.compile(r"\[(?:paste #\d+ (?:\+\d+ lines|\d+ chars)|image #\d+)\]")
_MOST_LINES = 10
_MOST_CHARACTERS = 1000

Clip = str | bytes | None  # a paste, an image, or an image that history did not keep


class Clips:
    """A label keeps its meaning for as long as the editor lives, so undo and yank need only the text."""

    def __init__(self) -> None:
        self._held: dict[str, Clip] = {}

    def __contains__(self, label: str) -> bool:
        return label in self._held

    def add_paste(self, text: str) -> str:
        """What to insert for `text`: itself if it is short, or else a label."""
        lines = text.count("\n") + (not text.endswith("\n"))
        if lines > _MOST_LINES:
            return self._hold(f"[paste #0 +{lines} lines]", text)
        if len(text) > _MOST_CHARACTERS:
            return self._hold(f"[paste #0 {len(text)} chars]", text)
        return text

    def add_image(self, image: bytes) -> str:
        return self._hold("[image #0]", image)

    def used_in(self, text: str) -> dict[str, Clip]:
        return {label: self._held[label] for label in LABEL.findall(text) if label in self._held}

    def adopt(self, text: str, clips: Mapping[str, Clip]) -> str:
        """`text` from history, with its labels renumbered to fit among ours."""
        return LABEL.sub(lambda found: self._hold(found[0], clips[found[0]]) if found[0] in clips else found[0], text)

    def without_images(self, text: str) -> str:
        """`text` from elsewhere. Its images did not come with it, so their labels must not stand for ours."""
        return self.adopt(text, {label: None for label in LABEL.findall(text) if label.startswith("[image")})

    def expand(self, text: str) -> str:
        """`text` with its pastes in full. An image's label stays, so that the words can refer to it."""
        return LABEL.sub(lambda found: clip if isinstance(clip := self._held.get(found[0]), str) else found[0], text)

    def collapse(self, text: str, *, like: str) -> str:
        """Undoes `expand(like)` for the pastes that `text` still holds unchanged, line breaks at their ends aside."""
        for label, clip in self.used_in(like).items():
            if isinstance(clip, str) and clip.strip():
                text = text.replace(clip if clip in text else clip.strip("\n"), label)
        return text

    def images(self, text: str) -> list[bytes]:
        clips = self.used_in(text)
        for label, clip in clips.items():
            if clip is None:
                raise UsageError(f"{label} was not kept with its message; delete it, or paste the image again")
        return [clip for clip in clips.values() if isinstance(clip, bytes)]

    def _hold(self, template: str, clip: Clip) -> str:
        for label, held in self._held.items():
            if type(held) is type(clip) and held == clip:
                return label
        label = re.sub(r"#\d+", f"#{len(self._held) + 1}", template)
        self._held[label] = clip
        return label
