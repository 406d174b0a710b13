"""Finds most quotes without reading the whole file, so that a thousand originals are checked in a second."""

import re
from itertools import islice

from rienda.apps.library.reading.captions import read_captions

_PLACES, _ANCHORS = 3, 4
_BYTES_PER_CHARACTER = 16  # of YouTube's captions, which time every word and show each line three times


def plainly_holds(data: bytes, quote: str) -> bool:
    """False says nothing: only a full reading can tell that a quote is absent."""
    if not re.search(r"\w", quote := quote.strip()):
        return False
    if b"-->" not in data[:4000]:
        if (wanted := quote.encode(errors="replace")) not in data:
            data = b" ".join(data.split())
        at = data.find(wanted)
        return at > 0 and data[at - 1] in b' \n"' and data[at + len(wanted) : at + len(wanted) + 1] in b' \r\n.,;:?!"'
    words = [word.encode() for word in sorted(set(re.findall(r"\w+", quote)), key=len, reverse=True)]
    rarest = min(words[:_ANCHORS], key=data.count)
    reach = 200 + len(quote) * (_BYTES_PER_CHARACTER if b"<c>" in data[:4000] else 4)
    around = (data[max(hit.start() - reach, 0) : hit.start() + reach] for hit in re.finditer(rarest, data))
    for place in islice((place for place in around if all(word in place for word in words)), _PLACES):
        cues = place.decode(errors="replace").replace("\r\n", "\n").rpartition("\n")[0]
        if "-->" in cues and read_captions(cues, "vtt").locate(quote):
            return True
    return False
