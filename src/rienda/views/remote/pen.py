"""The one way in which a session's text becomes the page's HTML: censored first, and then escaped."""

import re
from collections.abc import Iterable
from html import escape

from rienda.core.text import scrub, visible
from rienda.views.remote.censor import Censor
from rienda.views.remote.privacy import Privacy
from rienda.web.markdown import markdown_html

WITHHELD = '<span class="withheld">not shown to watchers</span>'

_NUMBERED = re.compile(r"([-+])(\d+): ?")
_SIGNS = {"+": "added", "-": "removed", "@": "hunk"}


class Pen:
    """Writes for one kind of link. Only for a `trusted` one is anything written that `privacy` covers."""

    def __init__(self, censor: Censor, privacy: Privacy, *, trusted: bool) -> None:
        self.censor, self.privacy, self.trusted = censor, privacy, trusted

    def text(self, text: str, most: int | None = None) -> str:
        text = self.censor.clean(text)
        return escape(text if most is None or len(text) <= most else f"{text[:most]}…")

    def exact(self, text: str) -> str:
        """For what a person must judge: no character is dropped."""
        return escape(visible(self.censor.mask(scrub(text))))

    def prose(self, markdown: str) -> str:
        return tag("div", "prose", markdown_html(self.censor.clean(markdown)))

    def output(self, text: str, kind: str = "") -> str:
        return tag("pre", kind, self.text(text.strip("\n"))) if text.strip() else ""

    def diff(self, lines: Iterable[str], kind: str = "") -> str:
        """The lines of a unified diff, or of a numbered one."""
        rows = []
        for line in lines:
            numbered = _NUMBERED.match(line)
            gutter, rest = (f"{numbered[2]} {numbered[1]}", line[numbered.end() :]) if numbered else ("", line)
            if not numbered and line[:1] in "+- ":
                gutter, rest = line[:1], line[1:]
            cells = tag("i", "", gutter), tag("span", "", self.exact(rest.removesuffix("\r")))
            rows.append(tag("div", _SIGNS.get(line[:1], ""), *cells))
        return tag("div", f"diff {kind}".strip(), *rows) if rows else ""


def tag(name: str, kind: str, *html: str) -> str:
    """`kind` is the element's class, and never the session's text."""
    return f'<{name} class="{kind}">{"".join(html)}</{name}>' if kind else f"<{name}>{''.join(html)}</{name}>"


def folded(kind: str, summary: str, body: str, *, open: bool = False) -> str:
    return f'<details class="{kind}"{" open" * open}><summary>{summary}</summary>{body}</details>'
