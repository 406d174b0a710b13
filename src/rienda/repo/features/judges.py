"""The files that judge a feature. Whoever may change them can pass without doing the work."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator, Sequence

from rienda.core.errors import UsageError
from rienda.feedback.evidence import is_test
from rienda.repo.features.listing import Feature
from rienda.repo.files import read_text

_VERIFYING_SCRIPT = (
    r"(?i)(^|[/_.-])(verify|checks?|accept(ance)?|smoke|tests?)([/_.-].*)?\.(sh|bash|bats)$"
    r"|^(scripts/|tools/)?(verify|checks?)([_-]\w+)?(\.\w+)?$|^(verify|checks)/"
)
_SELECTED = r"""(?:::|\s(?:-k|-t|-run)[ =])['"]?(\w+)|\.(test_\w+)(?![\w.])"""


def judges(root: str, features: Sequence[Feature], active: Feature) -> list[str]:
    """Patterns for every feature, so that the work on one cannot gut the test of another."""
    chosen = (pattern for feature in features for pattern in feature.protected or ())
    named = (name for feature in features if feature.protected is None for name in _named_tests(root, feature))
    still_to_write = {name for name in _named_tests(root, active) if _lacks_the_test(root, name, active)}
    if active.protected is not None:
        still_to_write = set(_named_tests(root, active))
    return list(dict.fromkeys([*chosen, *(f"./{name}" for name in named if name not in still_to_write)]))


def _named_tests(root: str, feature: Feature) -> Iterator[str]:
    """The tests and verifying scripts that exist, and that its command names as a path or as a Python module."""
    for word in re.findall(r"[\w@+./*-]+", feature.verify):
        parts = word.split(".")
        modules = ("/".join(parts[:length]) + ".py" for length in range(1, len(parts) + 1))
        for pattern in map(os.path.normpath, (word, *modules)):
            if not pattern.startswith(("/", "..")):
                for name in sorted(glob.glob(pattern, root_dir=root)):
                    if os.path.isfile(f"{root}/{name}") and (is_test(name) or re.search(_VERIFYING_SCRIPT, name)):
                        yield name


def _lacks_the_test(root: str, name: str, feature: Feature) -> bool:
    """Whether the command picks a test by a name that the file does not hold yet."""
    with contextlib.suppress(UsageError):
        known = name + (read_text(root, name) or "")
        return any("".join(groups) not in known for groups in re.findall(_SELECTED, feature.verify))
    return False
