"""Text written into Markdown or TOML so that it stays text, whatever it holds."""

import re


def code(text: str) -> str:
    """A span of Markdown, on one line."""
    line, fence = " ".join(text.splitlines()), _fence(text, 1)
    return f"{fence} {line} {fence}" if "`" in text else f"`{line}`"


def code_block(text: str, language: str = "text") -> str:
    """A block of Markdown, in a fence that the text cannot close."""
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def toml_string(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda control: f"\\u{ord(control[0]):04x}", escaped) + '"'


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
