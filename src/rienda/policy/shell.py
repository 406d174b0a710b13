"""Splits a shell line into the simple commands and redirections that it would run.

The line itself is never rewritten: this is only a reading of it, for the gate.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from rienda.core.events import Value

Word = str | None  # None: only the running shell knows it

_REDIRECT_WRITES = frozenset({">", ">>", ">|", "&>", "&>>", ">&", "<>"})
_DECLARATIONS = frozenset({"declaration_command", "unset_command"})


class Command(Value):
    text: str
    words: tuple[Word, ...]
    assigns: bool = False  # it sets variables, which can change what any program does


class Redirect(Value):
    path: Word
    writes: bool


class Script(Value):
    """`steps` are in the order written. A `plain` script has no background jobs, functions or assignments."""

    steps: tuple[Command | Redirect, ...]
    plain: bool


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def parse(line: str) -> Script:
    """A line that cannot be parsed gets one more command, of which nothing is known."""
    source = line.encode(errors="replace")
    root = _parser().parse(source).root_node
    steps: list[Command | Redirect] = []
    plain = True
    for node in _walk(root):
        kind = node.type
        if kind == "command":
            steps.append(_command(node))
        elif kind == "file_redirect":
            steps.extend(_redirect(node))
        elif kind in _DECLARATIONS:
            steps.append(Command(_text(node), (node.children[0].type, *map(_word, node.named_children)), True))
        elif kind == "heredoc_redirect" and "`" in _text(node) and not _quoted_heredoc(node):
            steps.append(Command("a command in backticks, in a here-document", (None,)))
        elif kind in ("&", "function_definition", "variable_assignment"):
            plain = False
    # The grammar splits a word at a line continuation, where the shell joins it.
    if root.has_error or re.search(r"\S\\\n\S", line):
        steps.append(Command(line, (None,)))
    return Script(tuple(steps), plain)


def _walk(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(node.children))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _quoted_heredoc(node: Node) -> bool:
    return any(child.type == "heredoc_start" and re.search(r"['\"\\]", _text(child)) for child in node.children)


def _command(node: Node) -> Command:
    parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    # The grammar hands the words after `> file` or `<<EOF` to the redirection; the shell, to the command.
    for redirect in _trailing_redirects(node):
        parts += redirect.children_by_field_name("destination")[1:] + redirect.children_by_field_name("argument")
    assigns = any(child.type == "variable_assignment" for child in node.children)
    return Command(_text(node), tuple(map(_word, parts)), assigns)


def _trailing_redirects(node: Node) -> Iterator[Node]:
    while (parent := node.parent) is not None:
        if parent.type == "redirected_statement":
            yield from parent.children_by_field_name("redirect")
        elif parent.type not in ("list", "pipeline", "negated_command") or parent.end_byte != node.end_byte:
            return
        node = parent


def _redirect(node: Node) -> Iterator[Redirect]:
    operator = next((child.type for child in node.children if not child.is_named), "")
    for target in node.children_by_field_name("destination")[:1]:
        path = _word(target)
        duplicates = operator in (">&", "<&") and path is not None and (path.isdigit() or path == "-")
        if not duplicates and target.type != "process_substitution":
            yield Redirect(path, operator in _REDIRECT_WRITES)


def _word(node: Node) -> Word:
    """The word after quote removal. A leading `~` stays, and `$HOME` becomes one."""
    kind, text = node.type, _text(node)
    if kind in ("word", "number", "variable_name"):
        expands = re.search(r"(?<!\\)(?:[*?`$]|\[.*]|\{.*(?:,|\.\.).*})", text)
        return None if expands else re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)
    if kind == "raw_string":
        return text[1:-1]
    if text in ("$HOME", "${HOME}"):
        return "~"
    if kind == "string":
        body = re.sub(r"^\$(?:HOME|\{HOME})(?=/|$)", "~", text[1:-1])
        if re.search(r"`|\$[^ ]", re.sub(r"\\.", "", body)):
            return None
        return re.sub(r'\\([$`"\\])|\\\n', r"\1", body)
    if kind in ("command_name", "concatenation"):
        pieces = [_word(child) for child in node.children]
        expands_together = kind == "concatenation" and re.search(r"\{.*(?:,|\.\.).*}|\[.*]", _unquoted(node))
        return None if None in pieces or expands_together else "".join(piece or "" for piece in pieces)
    return None


def _unquoted(node: Node) -> str:
    return "".join(_text(child) for child in node.children if child.type == "word")
