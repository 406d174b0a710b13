"""Tells the model at once when a change stops a file from parsing. Nothing in the file is run."""

import os
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module

from rienda.core.nesting import TooDeep, from_toml

_LARGEST = 256 << 10  # recovering from errors makes a parser slow
_JSON_WITH_COMMENTS = r"/([jt]sconfig[^/]*|\.eslintrc|\.?devcontainer|\.vscode/[^/]+)\.json$"


def regression(path: str, before: bytes | None, after: bytes) -> str | None:
    """A warning, if the file does not parse now, and it did before or is new."""
    check = _CHECKS.get(os.path.splitext(path)[1])
    if check is None or max(len(after), len(before or b"")) > _LARGEST or re.search(_JSON_WITH_COMMENTS, path):
        return None
    if (problem := check(after)) is None or (before and check(before) is not None):
        return None
    return f"Warning: the file was saved, but it has a syntax error: {problem}"


def _python(source: bytes) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "<file>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return f"{error.msg} (line {error.lineno}, as Python 3.{sys.version_info.minor} reads it)"
    except (ValueError, RecursionError, MemoryError):
        pass
    return None


def _data(parse: Callable[[str], object], source: bytes) -> str | None:
    try:
        parse(source.decode("utf-8-sig", errors="replace"))
    except (TooDeep, RecursionError):
        pass
    except ValueError as error:
        return str(error)
    return None


def _grammar(module: str, function: str, source: bytes) -> str | None:
    from tree_sitter import Language, Parser

    node = Parser(Language(getattr(import_module(f"tree_sitter_{module}"), function)())).parse(source).root_node
    if not node.has_error:
        return None
    while not node.is_error and (broken := next((child for child in node.children if child.has_error), None)):
        node = broken
    return f"{f'missing {node.type}' if node.is_missing else 'unexpected text'} (line {node.start_point.row + 1})"


_CHECKS: dict[str, Callable[[bytes], str | None]] = {
    **dict.fromkeys((".py", ".pyi"), _python),
    ".json": partial(_data, lambda text: import_module("json").loads(text)),
    ".toml": partial(_data, from_toml),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), partial(_grammar, "javascript", "language")),
    **dict.fromkeys((".ts", ".mts", ".cts"), partial(_grammar, "typescript", "language_typescript")),
    ".tsx": partial(_grammar, "typescript", "language_tsx"),
    ".go": partial(_grammar, "go", "language"),
    ".rs": partial(_grammar, "rust", "language"),
    **dict.fromkeys((".sh", ".bash"), partial(_grammar, "bash", "language")),
}
