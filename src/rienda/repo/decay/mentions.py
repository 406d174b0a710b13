"""The commands and paths that a page of instructions mentions. What may as well be something else is left out."""

import re
from collections.abc import Iterator
from typing import Literal
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from rienda.core.events import Value

_SHELLS = ("sh", "bash", "shell", "zsh", "console", "shell-session")
_TOOLS = """
    make just npm pnpm yarn bun npx node deno python python3 pytest tox nox uv poetry pipenv pip ruff mypy black flake8
    pyright go gofmt golangci-lint cargo mvn gradle bundle rake rspec rubocop ruby composer php dotnet mix swift sbt zig
    cmake ctest tsc eslint prettier jest vitest docker sh bash
""".split()
_WHOLE_COMMANDS = ("pytest", "mypy", "rspec", "rubocop", "tox", "ctest")  # without arguments
_EXTENSIONS = """
    py pyi js jsx mjs cjs ts tsx go rs java kt rb php cs c h cc cpp hpp swift ex exs sh sql proto html css vue
    md mdx rst txt toml json yaml yml ini cfg xml gradle lock
""".split()
_PLACEHOLDER = (
    r"<[\w -]+>|\{\w|\[\w|…|(?<!/)\.\.\.|\b(path/to|your|my|foo|bar|example)[-_/.]|[ /=]([A-Z]{3,}_?)+(\.\w+)?($|[ /])"
)
_WARNED_AGAINST = (
    r"(?i)\b(never|not|no|don['\u2019]t|avoid|instead of|rather than|removed|nunca|e\.g|such as|for example)\b"
)
_LONGEST_SENTENCE = 1_000  # characters; it is searched again at each piece of code in it
_TO_BE_MADE = r"(?i)\b(creat|generat|writ|nam|produc|output|sav)(e|es|ed|ten|s)?\b"


class Mention(Value):
    kind: Literal["command", "path"]
    text: str
    line: int
    setting: tuple[str, ...] = ()  # the lines of its block that go before it, such as `cd web`


def mentions(page: str) -> Iterator[Mention]:
    introduction = ""
    for token in MarkdownIt("commonmark").enable("table").parse(page):
        if token.type == "inline" and token.map:
            introduction = token.content
            yield from _in_prose(token, token.map[0] + 1)
        elif token.type == "fence" and token.map and not re.search(_WARNED_AGAINST, introduction.split(". ")[-1]):
            yield from _in_block(token, token.map[0] + 2)


def _in_prose(paragraph: Token, line: int) -> Iterator[Mention]:
    sentence = ""
    for token in paragraph.children or ():
        line += token.type in ("softbreak", "hardbreak")
        if token.type == "text":
            sentence = re.split(r"(?<!e\.g)[.;!?](?:\s|$)", f"{sentence} {token.content}")[-1][-_LONGEST_SENTENCE:]
        elif token.type == "link_open":
            target = unquote(re.split("[#?]", str(token.attrs["href"]))[0])
            if target and ":" not in target and not target.startswith("//"):
                yield Mention("path", target.lstrip("/"), line)
        elif token.type == "code_inline" and not re.search(_WARNED_AGAINST, sentence):
            if _is_command(text := token.content.strip()):
                yield Mention("command", text, line)
            elif _is_path(path := re.sub(r"::.*|:\d+$|#.*", "", text)) and not re.search(_TO_BE_MADE, sentence):
                yield Mention("path", path, line)


def _in_block(block: Token, first: int) -> Iterator[Mention]:
    if (language := block.info.strip().lower()) and language not in _SHELLS:
        return
    prompted, setting = re.search(r"(?m)^\$ ", block.content), list[str]()
    for found in re.finditer(r"(?:\\\n|.)+", block.content):
        if prompted and not found[0].startswith("$ "):
            continue
        text = re.sub(r"\s*\\\n\s*", " ", found[0]).removeprefix("$ ")
        text = re.sub(r"""\s+#[^'"]*$""", "", text).strip()
        if re.fullmatch(r"(cd|export|source|\.) [^&;|]+", text):
            setting.append(text)
        elif _is_command(text) and not re.search(_WARNED_AGAINST, found[0].partition(" # ")[2]):
            yield Mention("command", text, first + block.content.count("\n", 0, found.start()), tuple(setting))


def _is_command(text: str) -> bool:
    words = re.sub(r"^(cd \S+ && )?(\w+=\S* )*", "", text).split()
    if not words or re.search(_PLACEHOLDER, text):
        return False
    if re.match(r"\./[\w./-]*[\w]$|[\w.-]*/?bin/[\w.-]+$|[\w./-]+/[\w.-]+\.sh$", words[0]):
        return len(words) > 1
    return words[0] in (_TOOLS if len(words) > 1 else _WHOLE_COMMANDS)


def _is_path(text: str) -> bool:
    """`origin/main`, `text/html` and `Node.js` are none."""
    if not re.fullmatch(r"[\w.][\w./@+-]*", text) or re.search(_PLACEHOLDER, text) or re.match(r"[A-Z]\w*\.js$", text):
        return False
    if re.match(r"[\w-]+(\.[\w-]+)*\.(com|org|io|net|dev|in)/", text):
        return False
    stem, _, extension = text.rpartition("/")[2].rpartition(".")
    return text.endswith("/") or text.startswith("./") or (bool(stem) and extension in _EXTENSIONS)
