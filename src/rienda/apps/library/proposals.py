"""Drafts that wait for the person to decide on a topic, so that deciding costs no second draft. They are a cache."""

import contextlib
from collections.abc import Sequence

import msgspec

from rienda.apps.library import taxonomy
from rienda.apps.library.cards import Draft
from rienda.apps.library.facts import Facts
from rienda.apps.library.library import WORK, Library
from rienda.apps.library.words import Damaged
from rienda.core.events import Value

_FORMAT = 1


class Held(Value):
    draft: Draft
    given: Facts
    topics: list[str]  # the taxonomy that the draft was made under
    version: int = _FORMAT


def sort_topics(library: Library, names: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that the taxonomy has, as it writes them, and those that it lacks."""
    known = {taxonomy.key(spell(topic)): topic for spell in (taxonomy.as_topic, str) for topic in library.topics()}
    found = {name: known.get(taxonomy.key(name)) or known.get(taxonomy.key(taxonomy.as_topic(name))) for name in names}
    lacking = (taxonomy.as_topic(name) or name for name, topic in found.items() if not topic)
    return tuple(dict.fromkeys(filter(None, found.values()))), tuple(dict.fromkeys(lacking))


def hold(library: Library, digest: str, draft: Draft, given: Facts) -> None:
    """`digest` is the transcript's SHA-256. Call it with the library locked."""
    held = msgspec.json.encode(Held(draft, given, list(library.topics())))
    library.files.replace(_path(digest), held, through=f"{WORK}/part")


def held(library: Library, digest: str) -> Held | None:
    with contextlib.suppress(Damaged, ValueError, RecursionError):
        found = msgspec.json.decode(library.files.read(_path(digest)), type=Held)
        return found if found.version == _FORMAT else None
    return None


def is_current(library: Library, waiting: Held) -> bool:
    """False once the taxonomy has a topic that the model neither saw nor proposed: it may be the one that fits."""
    added = set(library.topics()) - set(waiting.topics)
    accepted, proposed = sort_topics(library, waiting.draft.temas)
    return not proposed or added <= set(accepted)


def release(library: Library, digest: str) -> None:
    library.files.remove(_path(digest))


def _path(digest: str) -> str:
    return f"{WORK}/drafts/{digest}.json"
