"""What the reports share: tables, in a terminal and on a page, and the page itself."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from wcwidth import wcswidth

from rienda.core.html_page import html_page
from rienda.core.text import inert, scrub

Rows = Sequence[Sequence[str]]  # the first is the header


def aligned(rows: Rows) -> str:
    rows = [[" ".join(inert(cell).split()) for cell in row] for row in rows]
    widths = [max(map(wcswidth, column)) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - wcswidth(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def html_table(rows: Rows) -> str:
    def cell(text: str, column: str) -> str:
        return f'<td class="{text}">{text}</td>' if column == "verdict" else f"<td>{html_text(text)}</td>"

    header, *rest = rows
    head = "".join(f"<th>{html_text(text)}</th>" for text in header)
    lines = [head, *("".join(map(cell, row, header)) for row in rest)]
    return f'<div class="table"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'


def html_text(text: str) -> str:
    return escape(inert(scrub(text)))


def report_page(title: str, body: Iterable[str]) -> str:
    """`body` is HTML."""
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return html_page(html_text(title), style, "\n".join(body))
