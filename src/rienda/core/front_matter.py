"""Front matter as people type it. Much of that is not YAML, and only its top-level text is needed."""

import re

_OPENING = re.compile(r"\s*-{3,}[^\S\n]*\n(?=(?:[^\S\n]*(?:#.*)?\n)*[^\S\n]*(?:[\"']?[\w-]+[\"']?[^\S\n]*:|---))")
_CLOSING = re.compile(r"^(?:-{3,}|\.{3})[^\S\n]*$", re.MULTILINE)
_FIELD = re.compile(r"([^\S\n]*)[\"']?([\w-]+)[\"']?\s*:(?!//)\s*(.*)")
_BLOCK = re.compile(r"[|>][\d+-]{0,2}\s*(?:#.*)?")
_QUOTED = re.compile(r"""(?:"((?:[^"\\]|\\.)*+)"|'((?:[^']|'')*+)'|“([^“”]*)”)\s*(?:#.*)?""")
_ESCAPE = re.compile(r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|U(000[\da-fA-F]{5})|([nt\"\\/ ]))")
_ONCE = ("name", "description", "pattern")
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def split(text: str) -> tuple[dict[str, str], str]:
    """The fields, each as one line of text, and the body. Keys come in lower case, with hyphens. Raises ValueError."""
    if not (opening := _OPENING.match(text)):
        return {}, text.strip()
    if not (closing := _CLOSING.search(text, opening.end())):
        raise ValueError("its front matter has no closing --- line")
    values: dict[str, list[str]] = {}
    lines: list[str] = []
    margin = None
    for line in text[opening.end() : closing.start()].split("\n"):
        if (field := _FIELD.fullmatch(line)) and (margin is None or len(field[1]) <= margin):
            key, margin = field[2].lower().replace("_", "-"), len(field[1])
            if key in _ONCE and key in values:
                raise ValueError(f"its front matter gives {key} twice")
            values[key] = lines = [field[3].strip()]
        elif not line.startswith("#"):
            lines.append(line.strip())
    fields = {key: _pattern(lines) if key == "pattern" else _words(lines) for key, lines in values.items()}
    return fields, text[closing.end() :].strip()


def flag(fields: dict[str, str], key: str, default: bool) -> bool:
    if not (value := fields.get(key)):
        return default
    if value.lower() not in _TRUTHS:
        raise ValueError(f"{key} is {value!r}, and must be true or false")
    return _TRUTHS[value.lower()]


def _words(lines: list[str]) -> str:
    return " ".join(_scalar(lines).split())


def _pattern(lines: list[str]) -> str:
    """In a regular expression every blank counts, and the escapes that double quotes know mean the same."""
    if (quoted := _QUOTED.fullmatch(" ".join(lines).strip())) and quoted[1] is not None:
        return quoted[1].replace("\\\\", "\\")
    return _scalar(lines) if quoted else _scalar(lines).strip()


def _scalar(lines: list[str]) -> str:
    if _BLOCK.fullmatch(lines[0]):
        return " ".join(lines[1:])
    if not (quoted := _QUOTED.fullmatch(" ".join(lines).strip())):
        # A comment has a blank after its sign, so that "fixes #12" stays whole.
        return " ".join(f" {line}".replace("\t", " ").partition(" # ")[0] for line in lines)
    if quoted[1] is None:
        return quoted[3] if quoted[2] is None else quoted[2].replace("''", "'")
    return _ESCAPE.sub(_unescape, quoted[1]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescape(escape: re.Match[str]) -> str:
    if escape[4]:
        return " " if escape[4] in "nt" else escape[4]
    return chr(int(escape[1] or escape[2] or escape[3], 16))
