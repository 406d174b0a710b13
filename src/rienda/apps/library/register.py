"""`registro.md`: a line for all that happens to a transcript, or is refused. Lines are only ever added."""

import re
import time
from collections import defaultdict
from functools import cached_property

from rienda.apps.library.library import REGISTER, WORK, Library
from rienda.apps.library.words import Words, flat

PROCESSED, REDONE, WITHDRAWN = (
    Words("procesada", "processed"),
    Words("rehecha", "redone"),
    Words("retirada", "withdrawn"),
)
REFUSED, WAITING = Words("rechazada", "refused"), Words("pendiente", "pending")
APPROVED, SYNCED = Words("tema aprobado", "topic approved"), Words("catálogo corregido", "catalogue corrected")
_OTHERWISE = "|".join(f"{event.es}|{event.en}" for event in (REFUSED, WAITING, APPROVED, WITHDRAWN))
_NOT_A_RESULT = re.compile(rf"^- [\d :-]+ · (?:{_OTHERWISE}) · .*", re.MULTILINE)
_SUBJECT = re.compile(r"^- [\d :-]+ · ([^·\n]+) · `(.*?)` · ", re.MULTILINE)
_WORD = re.compile(r"[\w-]+")


def line(library: Library, event: Words, subject: str, detail: Words) -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S")
    return flat(f"- {when} · {library.say(event)} · `{subject}` · {library.say(detail)}")


def make_appendable(library: Library) -> None:
    """So that an append cannot fail or mix encodings. Call it, like `append`, with the library locked."""
    library.files.append(REGISTER, b"")
    try:
        library.files.read(REGISTER).decode()
    except UnicodeDecodeError:
        library.files.replace(REGISTER, library.text(REGISTER).encode(), through=f"{WORK}/part")


def append(library: Library, new: str) -> None:
    """Unless it is there already."""
    make_appendable(library)
    if new.encode() not in (present := library.files.read(REGISTER)):
        end = "\r\n" if b"\r\n" in present else "\n"
        gap = "" if not present or present.endswith(b"\n") else end
        library.files.append(REGISTER, f"{gap}{new}{end}".encode())


class Register:
    """What a register says, be it in our lines or in anyone's prose."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._ours = {(event, subject) for event, subject in _SUBJECT.findall(text)}

    def has(self, event: Words, subject: str) -> bool:
        return (event.es, subject) in self._ours or (event.en, subject) in self._ours

    def has_result(self, id: str, title: str) -> bool:
        return self.has(PROCESSED, id) or any(map(self._mentions, filter(None, (id, title))))

    def _mentions(self, name: str) -> bool:
        """In whole words. Only the lines that have its rarest word are searched."""
        lines = min((self._results[word] for word in ("", *_WORD.findall(name))), key=len)
        return any(name in line and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", line) for line in lines)

    @cached_property
    def _results(self) -> dict[str, list[str]]:
        """The lines that may record a result, by each of their words. All of them are under the empty word."""
        found = defaultdict(list)
        for line in map(flat, _NOT_A_RESULT.sub("", self._text).split("\n")):
            for word in {"", *_WORD.findall(line)}:
                found[word].append(line)
        return found
