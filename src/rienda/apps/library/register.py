"""`registro.md`: a line for all that happens to a transcript, or is refused. Lines are only ever added."""

import re
import time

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
        self._results = _NOT_A_RESULT.sub("", text)
        self._ours = {(event, subject) for event, subject in _SUBJECT.findall(text)}

    def has(self, event: Words, subject: str) -> bool:
        return (event.es, subject) in self._ours or (event.en, subject) in self._ours

    def has_result(self, id: str, title: str) -> bool:
        names = (rf"(?<![\w-]){re.escape(name)}(?![\w-])" for name in (id, title) if name and name in self._results)
        return self.has(PROCESSED, id) or any(re.search(name, self._results) for name in names)
