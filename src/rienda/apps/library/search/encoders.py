"""The two small models that read for meaning, and where they come from."""

import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from rienda.apps.library.search.cache import Cache
from rienda.apps.library.search.download import Downloading, Unavailable, fetched
from rienda.apps.library.search.transformer import Floats, Transformer
from rienda.apps.library.search.vocabulary import END, START, Vocabulary
from rienda.apps.library.words import Words


class _Encoder:
    """`VARIABLE` may name another model of the same family: a folder, or a repository on Hugging Face."""

    VARIABLE: ClassVar[str]
    DEFAULT: ClassVar[str]
    NEEDED: ClassVar[str]

    def __init__(self, folder: Path, cache: Cache) -> None:
        self._network = Transformer(folder, self.NEEDED)
        with open(folder / "model.safetensors", "rb") as weights:
            weights.seek(max(weights.seek(0, os.SEEK_END) - 65_536, 0))
            self.key = sha256(weights.read()).hexdigest()[:12]  # tells models apart, wherever they are kept
        self._vocabulary = Vocabulary(folder / "tokenizer.json", cache, self.key)

    @classmethod
    def open(cls, cache: Cache, downloading: Downloading) -> Self:
        """Fetches the model if this is its first use. Raises Unavailable."""
        name = os.environ.get(cls.VARIABLE) or cls.DEFAULT
        is_folder = name.startswith(("/", ".", "~")) or os.path.isdir(name)
        folder = Path(name).expanduser() if is_folder else fetched(name, cache, downloading)
        try:
            return cls(folder, cache)
        except (OSError, ValueError, KeyError) as error:
            es = f"el modelo de {folder} no se puede abrir ({error})."
            raise Unavailable(Words(es, f"the model in {folder} cannot be opened ({error}).")) from None


class Embedder(_Encoder):
    """Gives texts that mean the same, in any of fifty languages, vectors that point the same way."""

    VARIABLE, DEFAULT = "RIENDA_EMBEDDER", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    NEEDED = "encoder.layer.0.output.dense"

    def embed(self, texts: Sequence[str]) -> Floats:
        """A unit vector for each."""
        tokens = [[START, *each[:126], END] for each in self._vocabulary.encode(texts)]
        vectors = np.array([states.mean(axis=0) for states in self._network.states(tokens)])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


class Reranker(_Encoder):
    """Reads a question and a passage together, which is far slower than comparing vectors, and more exact."""

    VARIABLE, DEFAULT = "RIENDA_RERANKER", "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    NEEDED = "classifier.out_proj"

    def judge(self, query: str, passages: Sequence[str]) -> Floats:
        """For each, the log-odds that it answers `query`."""
        asked, *read = self._vocabulary.encode([query, *passages])
        pairs = [[START, *asked[:64], END, END, *each[:320], END] for each in read]
        summaries = np.array([states[0] for states in self._network.states(pairs)])
        hidden = np.tanh(self._network.linear("classifier.dense", summaries))
        return self._network.linear("classifier.out_proj", hidden)[:, 0]
