"""A library on disk. Its files are the only truth, so nothing that they hold is remembered between calls."""

from __future__ import annotations

import os
import re
from functools import cached_property
from hashlib import sha256

from msgspec.structs import replace

from rienda.apps.library import cards, taxonomy
from rienda.apps.library.cards import Card
from rienda.apps.library.catalogue import Catalogue, Entry
from rienda.apps.library.dates import readings
from rienda.apps.library.files import Files
from rienda.apps.library.reading import Unreadable, decode
from rienda.apps.library.words import Damaged, Language, Words
from rienda.core.errors import UsageError
from rienda.core.text import numbered
from rienda.environment.host import ancestors

INBOX, CARDS, WITHDRAWN = "inbox", "fichas", "retiradas"
CATALOGUE, TAXONOMY, REGISTER = "catalogo.csv", "taxonomia.md", "registro.md"
WORK = ".rienda/library"  # a change under way, and drafts that wait for a topic. No sandbox can write here
_LITTER = ("thumbs.db", "desktop.ini", "icon\r")


class Library:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = os.path.realpath(root)
        self.files = Files(self.root)

    @classmethod
    def find(cls, folder: str | os.PathLike[str] = ".") -> Library:
        """The library that `folder` is, or is in. A damaged one is found too, so that it can be checked."""
        for candidate in ancestors(os.path.realpath(folder)):
            if sum(os.path.lexists(f"{candidate}/{name}") for name in (CATALOGUE, TAXONOMY, REGISTER, CARDS)) > 1:
                return cls(candidate)
        raise UsageError(
            "Esta carpeta no es una biblioteca. Entra en la tuya, o crea una aquí con `rienda library init`.\n"
            "This folder is not a library. Go to yours, or make one here with `rienda library init --language en`."
        )

    @cached_property
    def language(self) -> Language:
        try:
            return taxonomy.language(self.text(TAXONOMY))
        except Damaged:
            return "es"

    def say(self, words: Words | str, english: str = "") -> str:
        return (words if isinstance(words, Words) else Words(words, english)).of(self.language)

    def text(self, path: str) -> str:
        """Raises Damaged, as all that follows does."""
        try:
            return decode(self.files.read(path))
        except Unreadable as error:
            raise Damaged(Words(f"{path} no se puede leer:", f"{path} cannot be read:").then(error.words)) from None

    def newline(self, path: str) -> str:
        """The line end that a file was saved with."""
        return "\r\n" if b"\r" in self.files.read(path) else "\n"

    def topics(self) -> dict[str, str]:
        """Each topic, with its description."""
        return taxonomy.parse(self.text(TAXONOMY))

    def pending(self) -> list[str]:
        """The names in the inbox, but for what systems and editors leave in folders."""
        names = self.files.names(INBOX)
        return [name for name in names if not name.startswith((".", "~$")) and name.lower() not in _LITTER]

    def catalogue(self) -> Catalogue:
        return Catalogue(self.text(CATALOGUE), self.newline(CATALOGUE))

    def entries(self) -> list[Entry]:
        return [self._dated(entry) for entry in self.catalogue().entries()]

    def entry(self, id: str) -> Entry:
        entries = {entry.id: entry for entry in self.catalogue().entries()}
        if (entry := entries.get(id.removeprefix(f"{CARDS}/").rstrip("/"))) is None:
            es = f"No hay ninguna transcripción con el identificador «{id}»; `rienda library list` los muestra."
            raise Damaged(Words(es, f"No transcript has the id “{id}”; `rienda library list` shows them."))
        return self._dated(entry)

    def card(self, entry: Entry) -> Card:
        return cards.parse(self.text(_among_cards(entry.card)))

    def original(self, entry: Entry, digest: str) -> bytes:
        """Its bytes, if they still have the SHA-256 that its card gives."""
        if sha256(data := self.unchecked_original(entry)).hexdigest() != digest:
            raise Damaged(changed_original(entry, digest))
        return data

    def unchecked_original(self, entry: Entry) -> bytes:
        return self.files.read(_among_cards(entry.original))

    def free_name(self, name: str, folder: str = INBOX) -> str:
        """`name`, with a number if the folder has it already."""
        stem, extension = split_name(name)
        names = (one + extension for one in numbered(stem))
        return next(name for name in names if not self.files.stat(f"{folder}/{name}"))

    def _dated(self, entry: Entry) -> Entry:
        """A spreadsheet rewrites dates in its own order. Where that reads two ways, the card says which."""
        if len(days := readings(entry.date)) == 1:
            return replace(entry, date=days[0])
        try:
            return replace(entry, date=self.card(entry).date or entry.date)
        except Damaged:
            return entry


def split_name(name: str) -> tuple[str, str]:
    """The stem and the extension. `Episodio 2.1 final` has none."""
    stem, extension = os.path.splitext(name)
    return (stem, extension) if re.fullmatch(r"\.[A-Za-z][A-Za-z0-9]{0,9}", extension) else (name, "")


def changed_original(entry: Entry, digest: str) -> Words:
    if not digest:
        return Words(f"A {entry.card} le falta el hash SHA-256.", f"{entry.card} lacks its SHA-256 hash.")
    es = f"{entry.original} ha cambiado: su hash SHA-256 no coincide con el de la ficha."
    return Words(es, f"{entry.original} has changed: its SHA-256 hash is not the one on its card.")


def _among_cards(path: str) -> str:
    """A row cannot make the host read any other file."""
    if not path.startswith(f"{CARDS}/"):
        es = f"El catálogo da la ruta «{path}», que no está en {CARDS}/."
        raise Damaged(Words(es, f"The catalogue gives the path “{path}”, which is not in {CARDS}/."))
    return path
