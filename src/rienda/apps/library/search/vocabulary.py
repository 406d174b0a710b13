"""A model's tokenizer, without the second that loading its quarter of a million pieces takes.

The pieces are kept sorted in a file that is mapped, and each call builds a tokenizer of just those that its texts
could use. The tokens are the same.
"""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.models import Unigram

from rienda.apps.library.search.cache import Cache

START, END, _UNKNOWN = 0, 2, 3  # XLM-RoBERTa's, which multilingual models share
_LONGEST = 16


class _Rules(msgspec.Struct):
    tokenizer: str  # its JSON, without the pieces
    facts: bytes  # float64: the score and the id of each piece


class Vocabulary:
    def __init__(self, tokenizer_json: Path, cache: Cache, name: str) -> None:
        try:
            self._texts = np.load(cache.folder / f"{name}.pieces", mmap_mode="r")
            rules = cache.get(f"{name}.rules", _Rules)
        except (OSError, ValueError, EOFError):
            rules = None
        if rules is None:
            self._texts, rules = _sorted(msgspec.json.decode(tokenizer_json.read_bytes()))
            np.save(saved := io.BytesIO(), self._texts)
            cache.write(f"{name}.pieces", saved.getvalue())
            cache.put(f"{name}.rules", rules)
        self._rules, self._facts = Tokenizer.from_str(rules.tokenizer), np.frombuffer(rules.facts).reshape(-1, 2)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text's tokens, without those that mark a start and an end."""
        normalize, split = self._rules.normalizer.normalize_str, self._rules.pre_tokenizer.pre_tokenize_str
        worded = [[word for word, _ in split(normalize(text))] for text in texts]
        words = {word for each in worded for word in each}
        parts = {w[i:j] for w in words for i in range(len(w)) for j in range(i + 1, min(i + _LONGEST, len(w)) + 1)}
        wanted = np.array(sorted(parts), dtype=self._texts.dtype)
        places = np.searchsorted(self._texts, wanted).clip(max=len(self._texts) - 1)
        places = places[self._texts[places] == wanted]
        scores, ids = self._facts[places].T
        model = Unigram([("<unk>", 0.0), *zip(self._texts[places].tolist(), scores.tolist(), strict=True)], 0, False)
        known = [_UNKNOWN, *ids.astype(int).tolist()]
        tokens = {word: [known[token.id] for token in model.tokenize(word)] for word in words}
        return [[token for word in each for token in tokens[word]] for each in worded]


def _sorted(tokenizer: dict[str, Any]) -> tuple[NDArray[np.str_], _Rules]:
    if tokenizer["model"]["type"] != "Unigram":
        raise ValueError("its tokenizer is not XLM-RoBERTa's")
    vocabulary = tokenizer["model"]["vocab"]
    pieces = sorted((text, score, at) for at, (text, score) in enumerate(vocabulary) if at > _UNKNOWN and score)
    rules = {key: tokenizer[key] for key in ("normalizer", "pre_tokenizer")}
    rules["model"] = {**tokenizer["model"], "vocab": vocabulary[: _UNKNOWN + 1]}
    texts, facts = np.array([piece[0] for piece in pieces], f"U{_LONGEST}"), np.array([piece[1:] for piece in pieces])
    return texts, _Rules(msgspec.json.encode(rules).decode(), facts.tobytes())
