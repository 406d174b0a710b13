"""Which transcripts a search looks in."""

from __future__ import annotations

import re

from rienda.apps.library.dates import readings
from rienda.apps.library.facts import TYPES, read_type, type_name
from rienda.apps.library.library import Library
from rienda.apps.library.search.shelf import Summary
from rienda.apps.library.taxonomy import key
from rienda.core.errors import UsageError
from rienda.core.events import Value

_PERIOD = re.compile(r"\d{4}(?:-(?:0[1-9]|1[0-2]))?")


class Filters(Value):
    """As a person types them. `since` and `until` are included, and may be a day, a month (2025-03) or a year."""

    topic: str = ""
    type: str = ""
    since: str = ""
    until: str = ""

    def understood(self, library: Library) -> Filters:
        """Raises UsageError: a misspelt filter must not pass for a search that found nothing."""
        if self.topic and key(self.topic) not in map(key, topics := library.topics()):
            known = ", ".join(topics)
            es = f"«{self.topic}» no es un tema de la biblioteca. Sus temas: {known}."
            raise UsageError(library.say(es, f"“{self.topic}” is not one of the library's topics: {known}."))
        if (type := read_type(self.type) or "") == "" and self.type:
            known = ", ".join(library.say(type_name(each)) for each in TYPES)
            es = f"«{self.type}» no es un tipo. Los tipos: {known}."
            raise UsageError(library.say(es, f"“{self.type}” is not one of the types: {known}."))
        return Filters(key(self.topic), type, _period(library, self.since), _period(library, self.until))

    def admit(self, summary: Summary) -> bool:
        """For filters that are `understood`."""
        return (
            (not self.topic or self.topic in map(key, summary.topics))
            and (not self.type or self.type == read_type(summary.type))
            and (not (self.since or self.until) or _PERIOD.match(summary.date) is not None)
            and summary.date >= self.since
            and summary.date[: len(self.until)] <= self.until
        )


def _period(library: Library, text: str) -> str:
    if not (text := text.strip()) or _PERIOD.fullmatch(text):
        return text
    if len(days := readings(text)) == 1:
        return days[0]
    if days:
        es = f"«{text}» puede ser {days[0]} o {days[1]}. Escribe una de las dos."
        raise UsageError(library.say(es, f"“{text}” may be {days[0]} or {days[1]}. Write one of the two."))
    es = f"«{text}» no es una fecha. Escríbela como 2025-03-04, 2025-03 o 2025."
    raise UsageError(library.say(es, f"“{text}” is not a date. Write it as 2025-03-04, 2025-03 or 2025."))
