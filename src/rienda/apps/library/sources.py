"""A source's address, and when two addresses name the same source."""

import re
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import parse_qsl, unquote, urlsplit

_ADDRESS = re.compile(r"https?://[^\s<>\"“”«»`]+|^(?:[\w-]+\.)+[a-z]{2,}/[^\s<>\"]*$|^www\.\S+$", re.IGNORECASE)
_YOUTUBE_HOST = re.compile(r"(?:(?:www|m|music)\.)?(?:youtube(?:-nocookie)?\.com|youtu\.be)")
_YOUTUBE_PATH = re.compile(r"/(?:(?:shorts|live|embed|v)/)?([\w-]+)/?")
_TRACKING = re.compile(r"utm_.*|fbclid|gclid|igshid|mc_[ce]id", re.IGNORECASE)
_SHARING = {"open.spotify.com": ("si", "t", "nd", "dlsi", "context"), "vimeo.com": ("share", "fl", "fe")}


def read_url(text: str) -> str | None:
    """The web address in `text`, which may be a Markdown link or lack its scheme."""
    if not (found := _ADDRESS.search(re.sub(r"^.*\]\(", "", text.strip()))):
        return None
    url = found[0].rstrip(".,;*'")
    unopened = url.count(")") + url.count("]") - url.count("(") - url.count("[")
    while url.endswith((")", "]")) and unopened > 0:
        url, unopened = url[:-1].rstrip(".,;"), unopened - 1
    url = url if re.match("https?://", url, re.IGNORECASE) else f"https://{url}"
    try:
        return url if re.search(r"\w", urlsplit(url).hostname or "") else None
    except ValueError:
        return None


def youtube_id(url: str) -> str | None:
    parts = urlsplit(read_url(url) or "")
    if not _YOUTUBE_HOST.fullmatch(host := parts.hostname or ""):
        return None
    if parts.path.rstrip("/") == "/watch":
        return dict(parse_qsl(parts.query)).get("v")
    found = _YOUTUBE_PATH.fullmatch(parts.path)
    return found[1] if found and (host == "youtu.be" or parts.path.strip("/") != found[1]) else None


def same_source_as(url: str) -> Callable[[str], bool]:
    """A test for many addresses. One that lacks the last word of this one's key is ruled out without being parsed."""
    key = source_key(url)
    words = re.findall("[a-z0-9]+", key.removeprefix("youtube:").lower())
    last = words[-1] if words else ""
    return lambda other: bool(url) and (last in other.lower() or "%" in other) and source_key(other) == key


@lru_cache(maxsize=65_536)
def source_key(url: str) -> str:
    """Equal for the forms of one address. What may name an episode, such as an unknown parameter, is kept."""
    if (address := read_url(url)) is None:
        return url.strip()
    if "youtu" in address.lower() and (video := youtube_id(address)):
        return f"youtube:{video}"
    parts = urlsplit(address)
    host = re.sub(r"^(?:www|m)\.|:(?:80|443)$", "", parts.netloc.rpartition("@")[2].lower())
    path = unquote(parts.path).rstrip("/")
    if host == "open.spotify.com":
        path = re.sub(r"^/(?:intl-[\w-]+|embed)", "", path)
    query = [
        f"{name}={value}"
        for name, value in sorted(parse_qsl(parts.query, keep_blank_values=True))
        if not _TRACKING.fullmatch(name) and name not in _SHARING.get(host, ())
    ]
    route = parts.fragment if parts.fragment.startswith(("/", "!")) else ""  # a one-page site's own path
    return f"{host}{path}?{'&'.join(query)}#{route}"
