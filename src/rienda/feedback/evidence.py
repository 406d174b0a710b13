"""What a person should look at before they trust a green run."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from rienda.core.entries import FileChange

_TEST_FILE = (
    r"(^|/)(tests?|__tests__|specs?|e2e|testdata|__snapshots__)/"
    r"|(^|/)(test_[^/]*|tests?\.\w+|conftest\.py|pytest\.ini)$"
    r"|[._-](test|spec)s?\.\w+$|[a-z](Test|Tests|Spec)\.\w+$"
)


def is_test(path: str) -> bool:
    return re.search(_TEST_FILE, path) is not None


def mark_tests(changes: Sequence[FileChange]) -> list[FileChange]:
    """Marks the test files that existed before the run: changing them is the easy way to pass a check."""
    return [replace(c, test=True) if c.kind != "added" and is_test(c.path) else c for c in changes]


def warnings(changes: Sequence[FileChange], blind: str | None) -> list[str]:
    found = []
    if tests := [change.path for change in changes if change.test]:
        found.append(f"Existing tests were changed, so review them before you trust a check: {', '.join(tests)}")
    if blind:
        found.append(f"Changes made by commands could not be listed: {blind}")
    return found
