"""HTML as Markdown, without what only a browser has use for."""

import contextlib
import re
import warnings
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

_UNSEEN = frozenset({"script", "style", "template", "svg", "title"})
_LANGUAGE = re.compile(r"\b(?:language|lang|highlight)-([\w+#]+)")


def markdown(html: str, url: str) -> str:
    """Menus come last, so that they are what a cut for length takes. Links are whole URLs."""
    with warnings.catch_warnings(action="ignore"):  # of markup that looks like XML, or like a file's name
        page = BeautifulSoup(html, "lxml")  # the standard library's parser knows no implied end tags
    title = page.title.get_text(" ", strip=True) if page.title else ""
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
    for menu in menus:
        page.append(menu.extract())
    converter = MarkdownConverter(
        heading_style="atx",
        bullets="-",
        escape_underscores=False,
        table_infer_header=True,
        code_language_callback=_language,
    )
    try:
        text = converter.convert_soup(page).strip()
    except RecursionError:  # thousands of tags that are never closed
        text = page.get_text("\n", strip=True)
    if scripted and not text:
        text = "[The page has no text until its scripts run, which takes a browser.]"
    return text if not title or text.startswith(f"# {title}\n") else f"Title: {title}\n\n{text}"


def _whole(base: str, link: object) -> str:
    """Empty if it leads nowhere that could be fetched or written to, as with inline data."""
    with contextlib.suppress(ValueError):
        if isinstance(link, str) and (url := urljoin(base, link.strip())).startswith(("http:", "https:", "mailto:")):
            return url.replace(" ", "%20")
    return ""


def _language(block: Tag) -> str:
    classes = (name for tag in (block.code, block) if tag for name in tag.get_attribute_list("class"))
    return found[1] if (found := _LANGUAGE.search(" ".join(classes))) else ""
