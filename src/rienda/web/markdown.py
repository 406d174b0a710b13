"""Untrusted text as HTML. Markup in it stays text, and nothing in it makes a browser load anything."""

from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore

from rienda.core.text import inert, scrub


def text_html(text: str) -> str:
    return escape(inert(scrub(text)))


def markdown_html(text: str) -> str:
    return str(_markdown.render(inert(scrub(text))))


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        """Any other address would run code, or lead into the page's own server."""
        return url.lower().startswith(("https://", "http://", "mailto:"))


def _set_attributes(state: StateCore) -> None:
    for block in state.tokens:
        if style := block.attrs.pop("style", None):  # a column's alignment; the pages allow no inline style
            block.attrSet("align", str(style).removeprefix("text-align:"))
        for token in block.children or ():
            if token.type == "link_open":
                token.attrs |= {"target": "_blank", "rel": "noopener noreferrer"}


# Without the image rule, an image is a link, which loads nothing until a person follows it.
_markdown = _Markdown("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
_markdown.core.ruler.push("attributes", _set_attributes)
