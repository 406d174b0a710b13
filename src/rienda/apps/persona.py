"""The persona file: one character with one voice, and a part of its own for each face that it shows."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from rienda.core.tables import Table, read_table, require_known

Language = Annotated[str, Meta(pattern=r"\A[a-z]{2,3}\Z")]
Filled = Annotated[str, Meta(pattern=r"\S")]
# One text for everyone, or a text for each language.
Wording = Filled | Annotated[dict[Language, Filled], Meta(min_length=1)]


class Persona(Table, kw_only=True):
    """The model is instructed in the first of `languages`. Fixed texts may be in any of them."""

    version: Literal[1]
    name: Filled
    languages: Annotated[tuple[Language, ...], Meta(min_length=1)]
    character: Wording
    faces: dict[str, Wording] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Persona":
        persona = read_table(path, cls)
        require_known(persona.faces, ("companion", "slack"), table="faces.", where=f"{path}: ")
        return persona

    def instructions(self, face: str) -> str:
        """What every face shares comes first."""
        return "\n".join(self.word(part) for part in (self.character, self.faces.get(face)) if part)

    def word(self, wording: Wording, language: str | None = None) -> str:
        """In `language`, or else in the first of the persona's that it has."""
        if isinstance(wording, str):
            return wording.strip()
        return next(wording[code] for code in (language, *self.languages, *wording) if code in wording).strip()


def example_persona(language: Literal["en", "es"] = "en") -> str:
    """The text of a persona file to start from."""
    text = files("rienda.apps").joinpath("persona.toml").read_text(encoding="utf-8")
    return text.replace('["en", "es"]', '["es", "en"]') if language == "es" else text
