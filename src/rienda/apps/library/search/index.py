"""What is kept of one transcript: where its passages lie, their terms and their vectors. It holds none of its text."""

from collections.abc import Callable
from itertools import accumulate

import msgspec
import numpy as np

from rienda.apps.library.reading import Span, Transcript
from rienda.apps.library.search.encoders import Embedder
from rienda.apps.library.search.passages import passages, windows
from rienda.apps.library.search.terms import language_of, terms, words

_STEP = 32  # windows between two reports of progress


class Worded(msgspec.Struct, array_like=True, frozen=True):
    spans: bytes  # int32: a start and an end for each passage
    lengths: bytes  # int32: how many terms each has
    terms: bytes  # uint32

    def span(self, passage: int) -> Span:
        return Span(*np.frombuffer(self.spans, np.int32, 2, passage * 8).tolist())


class Embedded(msgspec.Struct, array_like=True, frozen=True):
    counts: bytes  # int32: how many windows each passage has
    vectors: bytes  # int8, a row for each window: a quarter of the size, and the same ranking
    scales: bytes  # float32: what makes each row a unit vector again
    shares: bytes  # float32: each window's weight in its passage's own unit vector


def worded(transcript: Transcript) -> Worded:
    spans = passages(transcript)
    found = [words(f"{_unnamed_speaker(transcript, start)} {transcript.text[start:end]}") for start, end in spans]
    language = language_of([word for each in found[:20] for word in each])
    hashed = [terms(each, language) for each in found]
    return Worded(
        np.array(spans, np.int32).tobytes(),
        np.array([len(each) for each in hashed], np.int32).tobytes(),
        np.array([term for each in hashed for term in each], np.uint32).tobytes(),
    )


def _unnamed_speaker(transcript: Transcript, start: int) -> str:
    """A passage from the middle of a long turn is found by its speaker's name too."""
    mark = transcript.mark_at(start)
    return "" if mark.speaker in transcript.text[start : mark.words] else mark.speaker


def embedded(transcript: Transcript, embedder: Embedder, progress: Callable[[float], None]) -> Embedded:
    grouped = [windows(transcript, passage) for passage in passages(transcript)]
    texts, counts = [text for group in grouped for text in group], [len(group) for group in grouped]
    steps = []
    for at in range(0, len(texts), _STEP):
        progress(at / len(texts))
        steps.append(embedder.embed(texts[at : at + _STEP]))
    vectors, sizes = np.concatenate(steps), np.array([len(text) + 1 for text in texts], np.float32)
    wholes = np.add.reduceat(vectors * sizes[:, None], list(accumulate(counts[:-1], initial=0)))
    shares = sizes / np.linalg.norm(wholes, axis=1).repeat(counts)
    scales = np.abs(vectors).max(axis=1) / 127
    rounded = np.rint(vectors / scales[:, None]).astype(np.int8)
    return Embedded(np.array(counts, np.int32).tobytes(), rounded.tobytes(), scales.tobytes(), shares.tobytes())
