"""Finds passages by their words and by their meaning, and answers questions with them."""

from rienda.apps.library.search.filters import Filters
from rienda.apps.library.search.finder import Finder, Results
from rienda.apps.library.search.hits import Hit

__all__ = ["Filters", "Finder", "Hit", "Results"]
