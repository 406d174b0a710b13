"""From a model's Markdown to Slack's mrkdwn that cannot ping anyone or hide where a link leads."""

import re

from rienda.core.text import inert, scrub

LONGEST = 3900  # Slack asks for 4,000 characters at most
_FENCE = "```"
_CODE = re.compile(r"(```.*?(?:```|\Z)|`[^`\n]+`)", re.DOTALL)
_FOR_CODE = "\0"
_LANGUAGE = re.compile(r"(?<=\A```)[a-z][\w+#-]*(?=\n)")  # Slack would show it as the first line
_DIRECTION = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")  # these can make an address read backwards
_AUTHORITY = re.compile(r"://[^\s/?#]+")
_LINK = re.compile(rf"!?\[([^\[\]\n]*)\]\((\w+:[^\s\[{_FOR_CODE}]+)\)")
_REWRITES = [
    (_LINK, lambda m: m[2] if m[1] in ("", m[2]) else f"{m[1]} ({m[2]})"),
    (re.compile(r"<(https?://[^\s<>|]+)>"), lambda m: m[1]),
    (re.compile(r"(?<![^\s(])\*(?=\w)([^*\n]+)(?<!\s)\*(?![\w*])"), lambda m: f"_{m[1]}_"),
    (re.compile(r"^#{1,6} +(.+)", re.MULTILINE), lambda m: f"*{m[1].replace('**', '').strip()}*"),
    (re.compile(r"\*\*(?=\S)([^*\n]+)\*\*"), lambda m: f"*{m[1]}*"),
    (re.compile(r"~~(?=\S)([^~\n]+)~~"), lambda m: f"~{m[1]}~"),
    (re.compile(r"^( *)[*-] ", re.MULTILINE), lambda m: f"{m[1]}• "),
]


def escape(text: str) -> str:
    """Slack's pings and labelled links are all written between < and >."""
    text = _DIRECTION.sub("", inert(scrub(text)))
    text = _AUTHORITY.sub(lambda m: m[0].replace("@", "[at]"), text)  # https://ours.example@theirs.example
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def posts_of(markdown: str) -> list[str]:
    """A code block that is split is closed, and opened again."""
    rest, posts = escape(_as_mrkdwn(markdown)).strip(), []
    while len(rest) > LONGEST:
        cut = _cut(rest[: LONGEST - len(_FENCE) - 1])
        post, rest = rest[:cut].rstrip(), rest[cut:].lstrip("\n")
        if post.count(_FENCE) % 2:
            post, rest = f"{post}\n{_FENCE}", f"{_FENCE}\n{rest}"
        posts.append(post)
    return [post for post in (*posts, rest) if post.strip()]


def _as_mrkdwn(markdown: str) -> str:
    """A sign stands in for each piece of code, so that emphasis or a link may hold one."""
    pieces = _CODE.split(markdown.replace(_FOR_CODE, ""))
    prose, code = _FOR_CODE.join(pieces[::2]), (_LANGUAGE.sub("", piece) for piece in pieces[1::2])
    for pattern, replacement in _REWRITES:
        prose = pattern.sub(replacement, prose)
    return re.sub(_FOR_CODE, lambda _: next(code), prose)


def _cut(room: str) -> int:
    """After a paragraph, a line or a word, if that wastes less than half; and never inside an escape."""
    for gap in ("\n\n", "\n", " "):
        if (at := room.rfind(gap)) > len(room) // 2:
            return at + len(gap)
    return len(re.sub(r"&[a-z]{0,3}\Z", "", room))
