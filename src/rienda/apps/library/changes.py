"""A change to several of a library's files, which happens wholly or not at all.

Everything is first written to a stage, with a plan of the renames that publish it. Those are made back to back, and
the last, which replaces the catalogue, is the commit. Whoever next takes the lock settles a change that was cut short:
before the commit its renames are undone, and after it the register gets its line.
"""

import contextlib
from collections.abc import Callable, Iterator

import msgspec

from rienda.apps.library import register
from rienda.apps.library.catalogue import Catalogue
from rienda.apps.library.library import CARDS, CATALOGUE, INBOX, WITHDRAWN, WORK, Library
from rienda.apps.library.words import Damaged, Words
from rienda.core.events import Value

STAGE = f"{WORK}/change"
_PLAN, _NEW_CATALOGUE = f"{STAGE}/plan.json", f"{STAGE}/{CATALOGUE}"
_FORMAT = 1
_MOVABLE = tuple(f"{folder}/" for folder in (INBOX, CARDS, WITHDRAWN, STAGE))


class Change(Value):
    id: str
    moves: list[tuple[str, str]]
    line: str  # for the register
    version: int = _FORMAT


@contextlib.contextmanager
def changing(library: Library) -> Iterator[None]:
    """Holds the library alone, with nothing half done, and leaves it so however the block ends."""
    with library.files.locked():
        _settle(library)
        try:
            yield
        finally:
            _settle(library)


def recover(library: Library) -> None:
    """Costs one `stat`, unless a change was cut short."""
    if library.files.stat(STAGE):
        with changing(library):
            pass


def commit(
    library: Library, change: Change, catalogue: Catalogue, last_look: Callable[[], None] = lambda: None
) -> None:
    """Call it within `changing`. `last_look` runs between the moves and the commit, and may raise to undo them."""
    files = library.files
    register.make_appendable(library)
    files.write(_NEW_CATALOGUE, catalogue.encode(), mode=files.stat(CATALOGUE))
    files.replace(_PLAN, msgspec.json.encode(change), through=f"{_PLAN}.part")
    files.sync(STAGE)
    for source, target in change.moves:
        files.move(source, target)
    last_look()
    files.move(_NEW_CATALOGUE, CATALOGUE)
    register.append(library, change.line)


def interrupted(library: Library) -> Change | None:
    """The plan of a change that was cut short. The folder may come from anywhere, so it is not taken on trust."""
    if not library.files.stat(_PLAN):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        change = msgspec.json.decode(library.files.read(_PLAN), type=Change)
        if change.version == _FORMAT and all(path.startswith(_MOVABLE) for move in change.moves for path in move):
            return change
    es = f"{_PLAN} está dañado o es de una versión más nueva de rienda. Revisa {STAGE} y sácala de la biblioteca."
    raise Damaged(Words(es, f"{_PLAN} is damaged or from a newer rienda. Look through {STAGE}, and move it away."))


def _settle(library: Library) -> None:
    files = library.files
    if change := interrupted(library):
        committed = not files.stat(_NEW_CATALOGUE)
        if committed:
            register.append(library, change.line)
        for source, target in () if committed else reversed(change.moves):
            _undo(library, source, target)
        files.sync(INBOX, CARDS, ".")
        files.remove(_PLAN)  # first: without the staged catalogue, it would read as committed
    files.remove(STAGE)


def _undo(library: Library, source: str, target: str) -> None:
    files = library.files
    if files.stat(target) and source.startswith(f"{INBOX}/"):  # another file may have taken its name since
        files.move(target, f"{INBOX}/{library.free_name(source.removeprefix(f'{INBOX}/'))}")
    elif files.stat(target) and not files.stat(source):
        files.move(target, source)
