"""Turns the fuzzer's bytes into inputs. It cannot see into a regular expression, so a byte stands for a whole word."""

import random
import zlib
from itertools import pairwise

_END, _LITERAL = 0xFF, 0xFE


class Source:
    """Each call takes the next part of `data`. `given` has what it has handed out."""

    def __init__(self, data, words):
        self._data, self._words, self._chance = iter(data), words, random.Random(zlib.crc32(data))
        self.given = []

    def pick(self, choices):
        return choices[next(self._data, 0) % len(choices)]

    def text(self, words=None, most=400):
        words, parts = words or self._words, []
        while len(parts) < most and (byte := next(self._data, _END)) != _END:
            parts.append(chr(next(self._data, 0)) if byte == _LITERAL else words[byte % len(words)])
        return self.give("".join(parts))

    def bytes(self):
        """The words are Latin-1, so that they can spell any bytes."""
        return self.text().encode("latin-1")

    def value(self, depth=4):
        """JSON, whose keys and strings are words."""
        match self.pick(["word", "word", "other", *["object", "object", "list"] * bool(depth)]):
            case "word":
                return self.pick(self._words)
            case "object":
                return {self.pick(self._words): self.value(depth - 1) for _ in range(self.pick(range(5)))}
            case "list":
                return [self.value(depth - 1) for _ in range(self.pick(range(3)))]
        return self.pick([None, True, False, 0, 1, -1, 2.5, 1e308, 10**30, "", "\ud83d"])

    def spoiled(self, valid):
        """The JSON `valid`, with some of its parts left out or replaced."""
        if self.pick(range(16)) == 15:
            return self.value()
        if isinstance(valid, dict):
            return {key: self.spoiled(part) for key, part in valid.items() if self.pick(range(16)) != 15}
        return [*map(self.spoiled, valid)] if isinstance(valid, list) else valid

    def split(self, whole):
        """Into pieces, none of them empty."""
        share = self._chance.choice([0.05, 0.3, 1])
        cuts = [0, *(at for at in range(1, len(whole)) if self._chance.random() < share), len(whole)]
        return self.give([whole[start:end] for start, end in pairwise(cuts) if start < end])

    def give(self, made):
        self.given.append(made)
        return made
