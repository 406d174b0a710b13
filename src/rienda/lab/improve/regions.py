"""The parts of a prompt that a person has opened to change. Every other byte stays as it is."""

import re
from collections.abc import Mapping

from rienda.core.errors import UsageError

MARKER = re.compile(r"<!--\s*/?\s*improve\b")
_REGION = re.compile(
    r"(?P<opening><!-- *improve: *(?P<name>[\w-]+) *-->[ \t]*(?P<newline>\r?\n))"
    r"(?P<text>.*?)(?P<closing>^[ \t]*<!-- */improve *-->)",
    re.DOTALL | re.MULTILINE,
)
_FORM = "put `<!-- improve: NAME -->` on a line before each part that may change, and `<!-- /improve -->` on one after"


def regions(prompt: str) -> dict[str, str]:
    found = {region["name"]: region["text"] for region in _REGION.finditer(prompt)}
    if not found:
        raise UsageError(f"the prompt has no marked region; {_FORM}")
    if len(MARKER.findall(prompt)) != 2 * len(found):
        raise UsageError(f"a region of the prompt is unclosed, nested or named twice; {_FORM}")
    return found


def edited(prompt: str, texts: Mapping[str, str]) -> str:
    """With new `texts` in the regions that they name, in the file's own line endings."""

    def replacement(region: re.Match[str]) -> str:
        if (text := texts.get(region["name"])) is None:
            return region[0]
        lines = (line + region["newline"] for line in text.strip("\r\n").splitlines())
        return "".join([region["opening"], *lines, region["closing"]])

    return _REGION.sub(replacement, prompt)
