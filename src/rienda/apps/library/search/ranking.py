"""Scores every passage for a query: by its words, by its meaning, and a little by what surrounds it.

The word scores are BM25 as a share of the query's own weight. So they do not grow with the library, and they fade by
themselves when the query is in another language than the text.
"""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rienda.apps.library.search.index import Embedded, Worded
from rienda.apps.library.search.transformer import Floats

Numbers = NDArray[Any]

# Each against a cosine of 1. docs/library-search.md says how they were chosen.
_WORDS, _PHRASES, _TRANSCRIPT, _CARD, _NEIGHBOURS = 0.6, 0.2, 0.2, 0.3, 0.2
_REACH = 2  # passages on either side that count as neighbours
_SAME_PLACE, _BESIDE = 0.06, 3
_CHOICE = 8  # candidates for each result
_UNRELATED = 0.2  # a cosine below which a passage is no result, unless it shares a word
_SATURATION, _LENGTH_PENALTY = 1.2, 0.75


class Document(NamedTuple):
    sha256: str
    card_terms: bytes
    worded: Worded
    embedded: Embedded | None


class Found(NamedTuple):
    document: int
    passage: int
    score: float


class _Texts:
    """Many texts' terms, end to end. Scanning them takes less time than an inverted index would take to load."""

    def __init__(self, terms: Sequence[bytes], lengths: Numbers) -> None:
        self._terms, self._ends = np.frombuffer(b"".join(terms), np.uint32), np.cumsum(lengths)

    def places(self, forms: frozenset[int]) -> Numbers:
        return np.concatenate([np.flatnonzero(self._terms == form) for form in forms])

    def counts(self, places: Numbers) -> Numbers:
        return np.bincount(np.searchsorted(self._ends, places, side="right"), minlength=len(self._ends))


class Corpus:
    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = documents
        lengths = [np.frombuffer(document.worded.lengths, np.int32) for document in documents]
        self._lengths, self._sizes = np.concatenate(lengths), np.array([len(each) for each in lengths])
        self._owners, self._firsts = np.arange(len(documents)).repeat(self._sizes), self._sizes.cumsum() - self._sizes
        self._passages = _Texts([document.worded.terms for document in documents], self._lengths)
        cards = [document.card_terms for document in documents]
        self._cards = _Texts(cards, np.array([len(card) // 4 for card in cards]))

    def best(self, terms: list[frozenset[int]], vector: Floats | None, count: int) -> list[Found]:
        """`count` passages at most, the best first."""
        scores, related = self._by_words(terms)
        if vector is not None:
            cosines = self._by_meaning(vector)
            related |= cosines >= _UNRELATED
            if (waiting := np.isnan(cosines)).any():  # for their vectors: they count as a middling result would
                cosines[waiting] = 0 if waiting.all() else np.nanpercentile(cosines, 90)
            scores += cosines
        scores += _NEIGHBOURS * self._around(scores)
        places = np.flatnonzero(related)
        places = self._varied(places[np.argsort(-scores[places], kind="stable")[: count * _CHOICE]], scores, count)
        owners = self._owners[places]
        return list(map(Found, owners.tolist(), (places - self._firsts[owners]).tolist(), scores[places].tolist()))

    def _varied(self, places: Numbers, scores: Numbers, count: int) -> Numbers:
        """Takes the best in turn. Those beside one that was taken lose a little: the reader is sent there already."""
        worth, owners, taken = scores[places], self._owners[places], []
        for _ in range(min(count, len(places))):
            taken.append(at := worth.argmax())
            worth -= _SAME_PLACE * ((owners == owners[at]) & (abs(places - places[at]) <= _BESIDE))
            worth[at] = -np.inf
        return places[np.array(taken, np.intp)]

    def _by_words(self, terms: list[frozenset[int]]) -> tuple[Numbers, Numbers]:
        """The scores, and which passages have one of the terms, themselves or on their card."""
        own, phrases = np.zeros((2, len(self._lengths)))
        wholes, cards = np.zeros((2, len(self._documents)))
        totals, weight = np.add.reduceat(self._lengths, self._firsts), 0.0
        before, rarity_before = np.empty(0, np.intp), 0.0
        for forms in terms:
            counts = self._passages.counts(places := self._passages.places(forms))
            weight += (rarity := _rarity(counts))
            own += rarity * _saturated(counts, self._lengths)
            close = places[np.isin(places, np.concatenate([before - 1, before + 1, before + 2]), kind="table")]
            phrases += min(rarity, rarity_before) * (self._passages.counts(close) > 0)
            before, rarity_before = places, rarity
            counts = np.add.reduceat(counts, self._firsts)
            wholes += _rarity(counts) * _saturated(counts, totals)
            counts = self._cards.counts(self._cards.places(forms))
            cards += _rarity(counts) * (counts > 0)
        scale = np.log1p(len(own)) / np.log1p(len(wholes))  # among fewer texts, no word can be as rare
        shared = scale * (_TRANSCRIPT * wholes + _CARD * cards)
        scores = (_WORDS * own + _PHRASES * phrases + shared[self._owners]) / (weight or 1)
        return scores, (own > 0) | (cards > 0)[self._owners]

    def _by_meaning(self, vector: Floats) -> Numbers:
        """The mean of a passage's own cosine and that of its best window. NaN where there are no vectors yet."""
        cosines = np.full(len(self._lengths), np.nan)
        if not (ready := [document.embedded for document in self._documents if document.embedded]):
            return cosines
        rows = (np.frombuffer(each.vectors, np.int8).reshape(-1, len(vector)) for each in ready)
        windows = np.concatenate([each.astype(np.float32) @ vector for each in rows])
        windows *= np.frombuffer(b"".join(each.scales for each in ready), np.float32)
        shares = np.frombuffer(b"".join(each.shares for each in ready), np.float32)
        counts = np.frombuffer(b"".join(each.counts for each in ready), np.int32)
        firsts = counts.cumsum() - counts
        present = np.array([document.embedded is not None for document in self._documents])[self._owners]
        cosines[present] = (np.maximum.reduceat(windows, firsts) + np.add.reduceat(windows * shares, firsts)) / 2
        return cosines

    def _around(self, scores: Numbers) -> Numbers:
        """The mean score of each passage's neighbours, the nearer counting for more. A talk stays on a subject."""
        total, weights = np.zeros((2, len(scores)))
        for step in range(1, _REACH + 1):
            weight = (self._owners[step:] == self._owners[:-step]) / step
            for here, there in permutations((slice(step, None), slice(-step))):
                total[here] += weight * scores[there]
                weights[here] += weight
        return np.where(weights > 0, total / weights.clip(min=1 / _REACH), scores)


def _rarity(counts: Numbers) -> float:
    holders = np.count_nonzero(counts)
    return float(np.log1p((len(counts) - holders + 0.5) / (holders + 0.5)))


def _saturated(counts: Numbers, lengths: Numbers) -> Numbers:
    penalty = 1 - _LENGTH_PENALTY + _LENGTH_PENALTY * lengths / (lengths.mean() or 1)
    saturated: Numbers = counts * (_SATURATION + 1) / (counts + _SATURATION * penalty)
    return saturated
