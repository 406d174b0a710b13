"""`taxonomia.md`: a topic a bullet, as `- tema` or `- tema: description`, and the library's language."""

import re
from functools import lru_cache

from rienda.apps.library.words import Language, flat
from rienda.apps.texts import fold

_BULLET = re.compile(r"^[ \t]*(?:[-*+•]|\d+[.)])[ \t\xa0]+(?:\[[ xX]\][ \t]+)?(\S.*)$", re.MULTILINE)
_DESCRIBED = re.compile(r":|\s[-\u2013\u2014]\s")
_UNSEEN = re.compile(r"<!--.*?-->|^```.*?^```", re.DOTALL | re.MULTILINE)
_ENGLISH = re.compile(
    r"^[*_ ]*(?:language|idioma)[*_ ]*:[*_ ]*(?:en|english|ingl[eé]s)\b", re.IGNORECASE | re.MULTILINE
)


def parse(text: str) -> dict[str, str]:
    """Each topic, as it is written, with its description."""
    topics: dict[str, str] = {}
    for bullet in _BULLET.findall(_UNSEEN.sub("", text)):
        name, *description = _DESCRIBED.split(bullet, maxsplit=1)
        if re.search(r"\w", name := bare(name)):
            topics.setdefault(name, flat("".join(description)).lstrip("*_ "))
    return topics


def language(text: str) -> Language:
    return "en" if _ENGLISH.search(text) else "es"


def bare(text: str) -> str:
    """`text` without Markdown's emphasis around it."""
    return flat(text).strip("*_` ")


@lru_cache(maxsize=1024)
def key(topic: str) -> str:
    """Equal for `Negocio local` and `negocio-local`. The ñ is a letter of its own: `año` is not `ano`."""
    return re.sub(r"[\s_-]+", "-", fold(re.sub("[ñÑ]|[nN]\u0303", "n~", bare(topic))))


def as_topic(text: str) -> str:
    """`text` as a name that a bullet, a card and the catalogue can all hold. Empty if nothing is left of it."""
    words = re.findall(r"[^\W_][\w+#.]*", flat(text).lower())
    return "-".join(word.rstrip("._") for word in words)[:60].rstrip("-")


def with_topic(text: str, name: str, description: str) -> str:
    gap = "" if text.endswith("\n") or not text else "\n"
    return f"{text}{gap}- {name}{f': {flat(description)}' if description.strip() else ''}\n"
