"""The files that judge a feature. Whoever may change them can pass without doing the work."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator, Sequence

from rienda.core.errors import UsageError
from rienda.environment.generated import GENERATED
from rienda.feedback.evidence import is_test
from rienda.repo.features.listing import Feature
from rienda.repo.files import read_text

_VERIFYING_SCRIPT = (
    r"(?i)(^|[/_.-])(verify|checks?|accept(ance)?|smoke|tests?)([/_.-].*)?\.(sh|bash|bats)$"
    r"|^(scripts/|tools/)?(verify|checks?)([_-]\w+)?(\.\w+)?$|^(verify|checks)/"
)
_SELECTED = r"""(?:::|\s(?:-k|-t|-run)[ =])['"]?(\w+)|\.(test_\w+)(?![\w.])"""
_RUNS_A_SUITE = (
    r"\b(pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest)\b"
    r"|\w (--)?(tests?|check)\b(?![./]| -[a-z] )"
)
_NAMES_A_TEST = r"(?i)(?<![\w-])[\w/*-]*(tests?|spec)[\w/*-]*\.\w"
_REFUSED_IN_A_PATTERN = r"[\\{]"
_NOT_THE_PROJECTS = (*GENERATED, "venv", "vendor", "target")
_MOST_REACHED = 500  # each is a mount of the sandbox's


def judges(root: str, features: Sequence[Feature], active: Feature) -> list[str]:
    """Patterns for every feature, so that the work on one cannot gut the test of another."""
    chosen = (pattern for feature in features for pattern in feature.protected or ())
    named = (name for feature in features if feature.protected is None for name in _named_tests(root, feature))
    still_to_write = {name for name in _named_tests(root, active) if _lacks_the_test(root, name, active)}
    if active.protected is not None:
        still_to_write = set(_named_tests(root, active))
    reached = _reached_tests(root, features) if active.protected is None else []
    found = (f"./{name}" for name in (*named, *reached) if name not in still_to_write)
    return list(dict.fromkeys([*chosen, *(re.sub(_REFUSED_IN_A_PATTERN, "?", name) for name in found)]))


def _reached_tests(root: str, features: Sequence[Feature]) -> list[str]:
    """A command such as `make test` names no file, so any test that exists may be the one that judges."""
    suites = [
        feature
        for feature in features
        if feature.protected is None
        and re.search(_RUNS_A_SUITE, feature.verify)
        and not re.search(_NAMES_A_TEST, feature.verify)
    ]
    tests = _existing_tests(root) if suites else ()
    reached = [name for name in tests if not all(_lacks_the_test(root, name, feature) for feature in suites)]
    if len(reached) > _MOST_REACHED:
        raise UsageError(
            f"the command of {suites[0].id} can reach more than {_MOST_REACHED} test files, too many to protect one by "
            'one. Name its tests in `verify`, or list them, as in protected = ["tests/coupons/**"]'
        )
    return reached


def _existing_tests(root: str) -> Iterator[str]:
    for folder, children, files in os.walk(root):
        children[:] = sorted(name for name in children if name[0] != "." and name not in _NOT_THE_PROJECTS)
        yield from filter(is_test, (os.path.relpath(f"{folder}/{name}", root) for name in sorted(files)))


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
        if selected := re.findall(_SELECTED, feature.verify):
            known = name + (read_text(root, name) or "")
            return any("".join(groups) not in known for groups in selected)
    return False
