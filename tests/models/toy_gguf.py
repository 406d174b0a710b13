"""A model of a few kilobytes that llama.cpp really loads. Whatever it is asked, it says "a" for ever."""

import struct

_WIDTH, _ALIGNMENT = 32, 32
_TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "a"]


def _string(text):
    return struct.pack("<Q", len(text)) + text.encode()


def _typed(value):
    """GGUF's code for the value's type, and its bytes."""
    if isinstance(value, list):
        items = [_typed(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    if isinstance(value, str):
        return 8, _string(value)
    return (6, struct.pack("<f", value)) if isinstance(value, float) else (4, struct.pack("<I", value))


def _padded(data):
    return data + bytes(-len(data) % _ALIGNMENT)


def toy_gguf():
    facts = {
        "general.architecture": "llama",
        "llama.context_length": 16_384,
        "llama.embedding_length": _WIDTH,
        "llama.feed_forward_length": _WIDTH,
        "llama.block_count": 1,
        "llama.attention.head_count": 1,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": _TOKENS,
    }
    zeros, ones = [0.0] * _WIDTH, [1.0] * _WIDTH
    squares = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    tensors = {
        "token_embd": [ones] * len(_TOKENS),
        "output": [*[zeros] * (len(_TOKENS) - 1), ones],
        **{f"{name}_norm": [ones] for name in ("output", "blk.0.attn", "blk.0.ffn")},
        **{f"blk.0.{name}": [zeros] * _WIDTH for name in squares},
    }
    head, weights = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(facts)), b""
    for name, value in facts.items():
        code, data = _typed(value)
        head += _string(name) + struct.pack("<I", code) + data
    for name, rows in tensors.items():
        head += _string(f"{name}.weight") + struct.pack("<IQQIQ", 2, _WIDTH, len(rows), 0, len(weights))
        weights += b"".join(struct.pack(f"<{_WIDTH}f", *row) for row in rows)
    return _padded(head) + weights
