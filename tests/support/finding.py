"""A library made by hand, and search models small enough to make in a test."""

import csv
import hashlib
import json
import os
import string

from rienda.apps.library.library import Library

WIDTH = 32
# The tiny model gives the words of a group one vector, and knows no other word.
MEANINGS = ["pan hogaza bread loaf", "olvida memoria forget memory", "dinero precio money cost", "certeza"]


def library_at(folder, topics=("oficios", "agentes"), language="es"):
    (folder / "inbox").mkdir(parents=True)
    heading = "Language: English" if language == "en" else "# Taxonomía"
    (folder / "taxonomia.md").write_text(f"{heading}\n\n" + "".join(f"- {topic}\n" for topic in topics))
    (folder / "catalogo.csv").write_text("id,titulo,tipo,fecha,fuente,temas,ficha,original,estado\n")
    (folder / "registro.md").write_text("# Registro\n")
    return Library(folder)


def shelve(library, id, text, *, title="Sin más", type="entrevista", date="2025-03-04", url="", topic="oficios"):
    """Returns the original's path."""
    url, paths = url or f"https://example.com/{id}", [f"fichas/{id}/ficha.md", f"fichas/{id}/original.md"]
    card, original = (os.path.join(library.root, path) for path in paths)
    os.makedirs(os.path.dirname(card))
    with open(original, "w") as file:
        file.write(text)
    with open(card, "w") as file:
        file.write(
            f"# {title}\n\n- Tipo: {type}\n- Fuente: {url}\n- Fecha: {date}\n- Temas: {topic}\n- Original: {paths[1]}\n"
            f"- Estado: procesada\n- SHA-256: {hashlib.sha256(text.encode()).hexdigest()}\n\n"
            f"## Idea principal\n\nLa idea.\n\n## Fragmentos verificables\n\n> {' '.join(text.split()[-4:])}\n"
        )
    with open(f"{library.root}/catalogo.csv", "a") as file:
        csv.writer(file).writerow([id, title, type, date, url, topic, *paths, "procesada"])
    return original


def tiny_model(folder, noise=0.0):
    """Serves as an embedder, and as a reranker that likes the word `certeza`. `noise` stirs every weight."""
    import numpy as np

    meant = [(word, at) for at, group in enumerate(MEANINGS) for word in group.split()]
    pieces = [[name, 0.0] for name in ("<s>", "<pad>", "</s>", "<unk>")] + [[f"▁{word}", -1.0] for word, _ in meant]
    pieces += [[piece, -9.0] for piece in ("▁", "an", "▁pa", *string.ascii_lowercase, ".")]
    axes = np.kron(np.eye(WIDTH // 2), [1, -1])  # each with a mean of zero, which a layer norm keeps
    words = np.zeros((len(pieces), WIDTH))
    words[4 : 4 + len(meant)], words[[0, 2]] = axes[[at for _, at in meant]], axes[-1] * 1e-3
    zero, same, layer = np.zeros((WIDTH, WIDTH)), np.eye(WIDTH), "encoder.layer.0"
    weights = {
        "embeddings.word_embeddings": words,
        "embeddings.position_embeddings": np.zeros((514, WIDTH)),
        "embeddings.token_type_embeddings": zero[:1],
        **{f"{layer}.{name}": zero for name in ("attention.self.query", "attention.self.key")},
        **{f"{layer}.{name}": same for name in ("attention.self.value", "attention.output.dense")},
        **{f"{layer}.{name}.dense": zero for name in ("intermediate", "output")},
        **{f"{at}.LayerNorm": np.ones(WIDTH) for at in ("embeddings", f"{layer}.attention.output", f"{layer}.output")},
        "classifier.dense": same,
        "classifier.out_proj": axes[3:4] * 9,
    }
    tensors = {f"{name}.weight": weight for name, weight in weights.items()}
    tensors |= {f"{name}.bias": np.zeros(len(weight)) for name, weight in weights.items()}
    table, data, random = {}, b"", np.random.default_rng(0)
    for name, tensor in tensors.items():
        tensors[name] = tensor = (tensor + noise * random.normal(size=tensor.shape)).astype("f4")
        table[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [len(data), len(data) + tensor.nbytes]}
        data += tensor.tobytes()
    head = json.dumps(table).encode()
    head += b" " * (-len(head) % 8)
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + data)
    config = {"model_type": "bert", "num_hidden_layers": 1, "num_attention_heads": 2, "layer_norm_eps": 1e-2}
    (folder / "config.json").write_text(json.dumps(config))
    splitters = [{"type": "Whitespace"}, {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}]
    tokenizer = {
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "model": {"type": "Unigram", "unk_id": 3, "vocab": pieces},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return tensors


def use_tiny_models(folder, monkeypatch):
    tiny_model(folder)
    monkeypatch.setenv("RIENDA_EMBEDDER", str(folder))
    monkeypatch.setenv("RIENDA_RERANKER", str(folder))
