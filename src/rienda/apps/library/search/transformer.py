"""BERT's forward pass on numpy, over weights that are mapped from their file, so that a model opens at once."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_BATCH = 512  # tokens: enough to fill the processor, few enough to stay in its cache


class _Config(msgspec.Struct):
    model_type: str
    num_hidden_layers: int
    num_attention_heads: int
    layer_norm_eps: float


class Transformer:
    def __init__(self, folder: Path, needed: str) -> None:
        """`needed` names a layer that tells a fit model from another kind."""
        self._config = msgspec.json.decode((folder / "config.json").read_bytes(), type=_Config)
        self._weights = _mapped(folder / "model.safetensors")
        if f"{needed}.weight" not in self._weights:
            raise ValueError(f"it has no {needed} in 32-bit floats")
        self._first_position = 2 if "roberta" in self._config.model_type else 0

    def states(self, texts: Sequence[Sequence[int]]) -> Iterator[Floats]:
        """The last layer's state of each token, text by text."""
        batch: list[Sequence[int]] = []
        for text in texts:
            batch.append(text)
            if sum(map(len, batch)) >= _BATCH:
                yield from self._forward(batch)
                batch = []
        if batch:
            yield from self._forward(batch)

    def linear(self, name: str, x: Floats) -> Floats:
        y = x @ self._weights[f"{name}.weight"].T
        y += self._weights[f"{name}.bias"]
        return y

    def _forward(self, texts: list[Sequence[int]]) -> list[Floats]:
        """The texts lie end to end, so nothing is spent on padding. Only attention takes them apart."""
        rows = [slice(*ends) for ends in pairwise(accumulate(map(len, texts), initial=0))]
        positions = np.concatenate([np.arange(len(text)) for text in texts]) + self._first_position
        x = self._weights["embeddings.word_embeddings.weight"][np.concatenate(texts)]
        x += self._weights["embeddings.position_embeddings.weight"][positions]
        x = self._normed("embeddings", x + self._weights["embeddings.token_type_embeddings.weight"][0])
        for layer in (f"encoder.layer.{number}" for number in range(self._config.num_hidden_layers)):
            q, k, v = (self.linear(f"{layer}.attention.self.{part}", x) for part in ("query", "key", "value"))
            attended = np.concatenate([self._attention(q[row], k[row], v[row]) for row in rows])
            x = self._normed(f"{layer}.attention.output", x + self.linear(f"{layer}.attention.output.dense", attended))
            hidden = _gelu(self.linear(f"{layer}.intermediate.dense", x))
            x = self._normed(f"{layer}.output", x + self.linear(f"{layer}.output.dense", hidden))
        return [x[row] for row in rows]

    def _attention(self, *parts: Floats) -> Floats:
        q, k, v = (part.reshape(len(part), self._config.num_attention_heads, -1).swapaxes(0, 1) for part in parts)
        weights = k @ (q / math.sqrt(q.shape[-1])).swapaxes(1, 2)  # a column for each query: quicker to reduce
        weights -= weights.max(axis=1, keepdims=True)
        np.exp(weights.clip(min=-60, out=weights), out=weights)  # smaller values would be denormal, and slow
        mixed: Floats = weights.swapaxes(1, 2) @ v / weights.sum(axis=1)[:, :, None]
        return mixed.swapaxes(0, 1).reshape(len(parts[0]), -1)

    def _normed(self, name: str, x: Floats) -> Floats:
        x -= x.mean(axis=1, keepdims=True)
        x /= np.sqrt(np.einsum("ij,ij->i", x, x) / x.shape[1] + self._config.layer_norm_eps)[:, None]
        x *= self._weights[f"{name}.LayerNorm.weight"]
        x += self._weights[f"{name}.LayerNorm.bias"]
        return x


def _gelu(x: Floats) -> Floats:
    """The usual approximation by tanh, as a logistic function and in place."""
    gate = x * x
    gate *= -0.0713548163
    gate -= 1.5957691216
    gate *= x
    np.exp(gate.clip(-60, 60, out=gate), out=gate)
    gate += 1
    x /= gate
    return x


def _mapped(path: Path) -> dict[str, Floats]:
    """A safetensors file is the length of a table, the table in JSON, and the numbers."""
    data = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    tensors = {}
    for name, facts in msgspec.json.decode(data[8:start].data).items():
        if facts.get("dtype") == "F32":
            numbers = data[start:][slice(*facts["data_offsets"])].view(np.float32).reshape(facts["shape"])
            tensors[name.removeprefix("roberta.").removeprefix("bert.")] = numbers
    return tensors
