"""The sections of a Markdown file of instructions."""

import re
from collections.abc import Iterator

from rienda.core.events import Value


class Section(Value):
    """Its lines are `start:end`, those of its subsections included."""

    heading: str
    start: int
    end: int


def sections(text: str) -> Iterator[Section]:
    """Those at the highest level that divides the text. So a lone title is no section."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().parse(text.removeprefix("\ufeff"))
    headings = [
        (token.tag, token.map[0], tokens[at + 1].content)
        for at, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    tags = [tag for tag, _, _ in headings]
    level = min((tag for tag in tags if tags.count(tag) > 1), default=max(tags, default=""))
    for tag, start, heading in headings:
        if tag == level:
            end = next((line for other, line, _ in headings if line > start and other <= level), len(_lines(text)))
            yield Section(heading, start, end)


def without_section(text: str, heading: str) -> str:
    gone = [range(section.start, section.end) for section in sections(text) if section.heading == heading]
    return "".join(line for at, line in enumerate(_lines(text)) if not any(at in lines for lines in gone))


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)
