"""Keeps known secrets out of text, also where they are cut short, broken over lines, or arrive in pieces."""

from collections.abc import Iterator, Mapping

from rienda.core.text import inert, scrub
from rienda.tools.files import REDACTED

_RUN = 12  # this many characters in a row of a secret count as the secret
_PROBE = _RUN // 2  # so each such run holds one of the probes that a secret is chopped into

_Span = tuple[int, int, str]  # start, end, and the secret's name


class Censor:
    """`secrets` has each value with its name. No value is shorter than a run."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._secrets: dict[str, str] = {}
        self.learn(secrets)

    def learn(self, more: Mapping[str, str]) -> None:
        secrets = self._secrets = {**self._secrets, **more}
        self._joined = "\0".join(secrets)
        self._probes = [
            (value[at : at + _PROBE], at, value)
            for value in secrets
            for at in range(0, len(value) - _PROBE + 1, _PROBE)
        ]

    def clean(self, text: str) -> str:
        """Control characters go first, or dropping them could put a secret together."""
        return self.mask(inert(scrub(text)))

    def mask(self, text: str) -> str:
        parts, done = [], 0
        for start, end, name in sorted(self._spans(text)):
            if start >= done:
                parts += [text[done:start], f"{REDACTED} {name}]"]
            done = max(done, end)
        return "".join(parts) + text[done:]

    def split(self, unfinished: str) -> tuple[str, str]:
        """The start of a text, clean, and the end that must wait, because what follows may make it a secret."""
        text = inert(scrub(unfinished))
        cut = len(text)
        while cut and text[cut - 1 :] in self._joined:
            cut -= 1
        for start, end, _ in sorted(self._spans(text), reverse=True):
            if start < cut < end:
                cut = start
        return self.mask(text[:cut]), text[cut:]

    def _spans(self, text: str) -> Iterator[_Span]:
        covered: dict[tuple[str, int], int] = {}  # for a secret laid over the text at a shift, how far it is matched
        for probe, offset, value in self._probes:
            found = -1
            while (found := text.find(probe, found + 1)) >= 0:
                shift = found - offset
                if covered.get((value, shift), 0) > found:
                    continue
                start, end = found, found + _PROBE
                while start > max(shift, 0) and text[start - 1] == value[start - 1 - shift]:
                    start -= 1
                while end < min(len(text), shift + len(value)) and text[end] == value[end - shift]:
                    end += 1
                covered[value, shift] = end
                if end - start >= _RUN:
                    yield start, end, self._secrets[value]
