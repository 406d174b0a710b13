"""HTML as Markdown, without what only a browser has use for."""

import contextlib
import re
import warnings
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from bs4.element import NavigableString
from markdownify import MarkdownConverter

_UNSEEN = frozenset({"script", "style", "template", "title"})
_BLOCKS = frozenset({"address", "aside", "details", "fieldset", "figure", "footer", "header", "main", "summary"})
_TABLE_PARTS = frozenset({"table", "thead", "tbody", "tfoot", "tr", "th", "td"})
_REFRESH = re.compile(r"""[\d.\s]*[;,]\s*(?:url\s*=\s*)?['"]?([^'"]+)""", re.IGNORECASE)
_WIDEST_TABLE = 100
_LANGUAGE = re.compile(r"\b(?:language|lang|highlight)-([\w+#]+)")


def markdown(html: str, url: str) -> str:
    """Menus come last, so that they are what a cut for length takes. Links are whole URLs."""
    with warnings.catch_warnings(action="ignore"):  # of markup that looks like XML, or like a file's name
        page = BeautifulSoup(html, "lxml")  # the standard library's parser knows no implied end tags
    heading = page.title
    title = heading.get_text(" ", strip=True) if heading and not heading.find_parent("svg") else ""
    base, menus, scripted = url, [], False
    for tag in page.find_all(True):
        if tag.name in _UNSEEN:
            scripted |= tag.name == "script"
            tag.clear()
        elif tag.name == "base":
            base = _whole(url, tag.get("href")) or url
        elif tag.name in ("a", "img"):
            attribute = "href" if tag.name == "a" else "src"
            tag[attribute] = _whole(base, tag.get(attribute))
        elif tag.name == "nav":
            menus.append(tag)
        elif onward := _onward(tag, base):
            tag.name, (tag.string, tag.attrs) = "a", onward
        else:
            _simplify(tag, page)
    for menu in menus:
        page.append(menu.extract())
    converter = _Converter(
        heading_style="atx",
        bullets="-",
        escape_underscores=False,
        table_infer_header=True,
    )
    try:
        text = converter.convert_soup(page).strip()
    except RecursionError:  # thousands of tags that are never closed
        text = page.get_text("\n", strip=True)
    if scripted and not text:
        text = "[The page has no text until its scripts run, which takes a browser.]"
    return text if not title or text.startswith(f"# {title}\n") else f"Title: {title}\n\n{text}"


class _Converter(MarkdownConverter):
    def convert_pre(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Code comes as it stands, whatever tags a highlighter has set its lines in."""
        code = "".join(_lines(el, [])).strip("\n")
        fence = "`" * max([2, *map(len, re.findall("`+", code))]) + "`"
        return f"\n\n{fence}{_language(el)}\n{code}\n{fence}\n\n" if code else ""

    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"^{text}" if text.strip() else text


def _lines(tag: Tag, pieces: list[str]) -> list[str]:
    """Adds the text of preformatted `tag` to `pieces`."""
    for child in tag.children:
        if isinstance(child, Tag):
            count = len(pieces)
            _lines(child, pieces)
            is_open_row = child.name == "div" and (len(pieces) == count or not pieces[-1].endswith("\n"))
            pieces += ["\n"] * (child.name == "br" or is_open_row)
        elif type(child) is NavigableString:
            is_between_rows = child.isspace() and getattr(child.previous_sibling, "name", "") == "div"
            pieces += [] if is_between_rows else [child]
    return pieces


def _onward(tag: Tag, base: str) -> tuple[str, dict[str, Any]] | None:
    """The text and attributes of a link to what a browser would load in that place."""
    if tag.name in ("frame", "iframe") and (link := _whole(base, tag.get("src"))):
        return "A frame", {"href": link}
    is_refresh = tag.name == "meta" and str(tag.get("http-equiv")).lower() == "refresh"
    if is_refresh and (found := _REFRESH.match(str(tag.get("content")))):
        return "The page leads on to this", {"href": _whole(base, found[1])}
    return None


def _simplify(tag: Tag, page: BeautifulSoup) -> None:
    """Rewrites what the converter would drop, run together or put in the wrong column."""
    if tag.name in _BLOCKS:
        tag.name = "div"
    elif tag.name == "svg":
        tag.string = str(tag.get("aria-label") or (tag.title.get_text() if tag.title else ""))
    elif tag.name == "input" and tag.get("type") == "checkbox" and tag.find_parent(("li", "td")):
        tag.string = "[x]" if tag.has_attr("checked") else "[ ]"
    elif tag.name == "table" and tag.pre:  # a cell is one line
        for part in (tag, *tag.find_all(_TABLE_PARTS)):
            part.name = "div"
    elif tag.name == "table" and not tag.find_parent(("table", "pre")):
        for text in tag.find_all(string=re.compile(r"\|")):
            text.replace_with(type(text)(text.replace("|", r"\|")))
        if tag.find(rowspan=True):
            _fill_spanned_rows(tag, page)


def _fill_spanned_rows(table: Tag, page: BeautifulSoup) -> None:
    """Gives a row an empty cell wherever one from above reaches into it."""
    free_from: dict[int, int] = {}  # the first such row, for each column
    for number, row in enumerate(row for row in table.find_all("tr") if row.find_parent("table") is table):
        column = 0
        for cell in row.find_all(("td", "th"), recursive=False):
            while free_from.get(column, 0) > number:
                cell.insert_before(page.new_tag("td"))
                column += 1
            end = min(column + _span(cell, "colspan"), _WIDEST_TABLE)
            free_from |= dict.fromkeys(range(column, end), number + _span(cell, "rowspan"))
            column = end


def _span(cell: Tag, attribute: str) -> int:
    return int(found[0]) if (found := re.match(r"[1-9]\d{0,4}", str(cell.get(attribute)))) else 1


def _whole(base: str, link: object) -> str:
    """Empty if it leads nowhere that could be fetched or written to, as with inline data."""
    with contextlib.suppress(ValueError):
        if isinstance(link, str) and (url := urljoin(base, link.strip())).startswith(("http:", "https:", "mailto:")):
            return url.replace(" ", "%20")
    return ""


def _language(block: Tag) -> str:
    classes = (name for tag in (block.code, block) if tag for name in tag.get_attribute_list("class"))
    return found[1] if (found := _LANGUAGE.search(" ".join(classes))) else ""
