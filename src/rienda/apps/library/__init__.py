"""A library of transcripts in plain files. A model drafts each card; code does the rest."""

from importlib.util import find_spec

from rienda.core.errors import UsageError


def require_extra() -> None:
    if not all(map(find_spec, ("charset_normalizer", "Stemmer"))):
        raise UsageError("the library needs rienda's `library` extra: install rienda again as `rienda[library]`")
