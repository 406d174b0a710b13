"""What a change touches, judged from its diff alone. No model has a say."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

from rienda.core.events import Value
from rienda.core.globs import Glob
from rienda.feedback.evidence import is_test
from rienda.forge.hosting.local import ISSUES

LONGEST_PATCH = 200_000  # characters that a reviewer is shown
_LONGEST_SEARCHED = 10 * LONGEST_PATCH

CI_FILES = """
    .github/workflows .gitlab-ci.yml .circleci .buildkite .drone.yml .travis.yml azure-pipelines.yml
    bitbucket-pipelines.yml Jenkinsfile
""".split()
# What else tells the factory, its reviewers or a forge's automation what to do.
_LOCKED = f"""
    ./harness.toml ./factory.toml ./.rienda ./{ISSUES}/*.md ./AGENTS.md ./CLAUDE.md CODEOWNERS ./.github ./.gitea
    ./.forgejo ./.gitlab ./.ci ./.woodpecker* ./.pre-commit-config.yaml ./.husky ./.githooks
""".split()
_INTERPRETER = re.compile(r"(ba|da|z)?sh|source|\.|python[\d.]*|node|tsx|ruby|perl|php|pwsh")
# What decides how a check runs, whether or not its command names it.
_STEERING = re.compile(
    r"(?i)(^|/)((gnu)?makefile|justfile|rakefile|taskfile\.ya?ml|cmakelists\.txt|package\.json|pyproject\.toml"
    r"|setup\.(cfg|py)|\.?(tox|pytest|mypy|ruff)\.(ini|toml)|(noxfile|conftest|sitecustomize|usercustomize)\.py"
    r"|cargo\.toml|build\.(rs|gradle.*)|go\.mod|pom\.xml|tsconfig.*\.json|[^/]*\.(config\.\w+|pth|mk)|\.\w+rc(\.\w+)?"
    r"|\.git(attributes|modules))$|(^|/)(node_modules|\.venv|\.cargo)/"
)
_SENSITIVE = re.compile(
    r"\b(o?auth[nz2]?|(un)?authenticat\w*|(un)?authori[sz]\w*|log ?in|sign ?in|sso|saml|oidc|jwt|csrf|acl|rbac"
    r"|permissions?|passw(or)?ds?|passphrase|secrets?|credentials?|bearer|(api|private|signing|access) ?keys?"
    r"|(access|api|refresh|session|github) ?tokens?|(en|de)crypt\w*|(multi)?tenan(ts?|cy)|partners?"
    r"|contraseñas?|secretos?|credencial(es)?|autentica\w*|autoriza\w*|permisos?)\b"
)
_SECRET_FILE = re.compile(r"(?i)(^|/)(\.env(\.[^/]*)?|id_(rsa|ecdsa|ed25519))$|\.(pem|key|p12|pfx|jks)$")


class Touched(Value):
    """A file is `plain` unless it is, or was, a link or a submodule."""

    path: str
    added: bool = False
    plain: bool = True
    binary: bool = False
    new_mode: bool = False  # it has become executable, or has ceased to be


class Diff(Value):
    files: tuple[Touched, ...]
    patch: str


class Exposure(Value):
    """A `locked` file never leaves the factory. What is `sensitive` gets a security review and waits for a person.
    What is `noticed` may have swayed the checks or escaped the reviewers, so only a person's own label merges it."""

    locked: tuple[str, ...] = ()
    sensitive: tuple[str, ...] = ()
    noticed: tuple[str, ...] = ()


def programs_in(command: str) -> Iterator[str]:
    """The paths that a check may run as its program. A test file is not one: a builder has to add to those."""
    folder = ""
    for part in re.split(r"[;&|(\n]", command):
        words = [word for word in re.findall(r"[\w@+./=-]+", part) if "=" not in word and not word.startswith("-")]
        if words[:1] == ["cd"]:
            folder = posixpath.join(folder, *words[1:2])
        run = [word for word in words[:1] if "/" in word]
        run += [word for word in words if word.endswith((".sh", ".bash", ".bats"))]
        given = (word for before, word in pairwise(words) if _INTERPRETER.fullmatch(posixpath.basename(before)))
        run += [word for word in given if not is_test(word)]
        yield from (posixpath.normpath(posixpath.join(folder, word)) for word in run)


def locked_patterns(files: Sequence[str]) -> list[str]:
    """Those of every repository, and these `files`."""
    return [*_LOCKED, *(f"./{name}" for name in (*CI_FILES, *files))]


def judge(diff: Diff, commands: Sequence[str], locked: Sequence[str], sensitive: Sequence[str]) -> Exposure:
    """`commands` are those of the checks. `locked` and `sensitive` are patterns."""
    paths = [file.path for file in diff.files]
    by_name = (path for path in paths if _SECRET_FILE.search(path) or _SENSITIVE.search(_as_words(path)))
    return Exposure(
        locked=_matching(paths, locked),
        sensitive=tuple(dict.fromkeys((*_matching(paths, sensitive), *by_name, *_sensitive_words(diff.patch)))),
        noticed=tuple(_noticed(diff, {word for command in commands for word in _words(command)})),
    )


def _sensitive_words(patch: str) -> list[str]:
    """The lines around a change count too: `return True` says nothing until it follows `def check_password`."""
    if len(patch) > _LONGEST_SEARCHED:
        return ["more text than can be searched"]
    return sorted({f'the word "{found[0]}"' for found in _SENSITIVE.finditer(_as_words(patch))})


def _noticed(diff: Diff, named: set[str]) -> Iterator[str]:
    for file in diff.files:
        # A new `unittest.py` or `pytest/` would be imported in the place of the real one.
        stands_in = file.added and file.path.removesuffix("/__init__.py").removesuffix("/__main__.py") != file.path
        module = posixpath.dirname(file.path) if stands_in else posixpath.splitext(file.path)[0]
        if _STEERING.search(file.path) or not named.isdisjoint((file.path, module, module.replace("/", "."))):
            yield f"{file.path} has a say in the checks"
        elif is_test(file.path) and not file.added:
            yield f"{file.path} is an existing test"
        elif not file.plain:
            yield f"{file.path} is a link or a submodule"
        elif file.binary:
            yield f"{file.path} is binary, so no reviewer has read it"
        elif file.new_mode:
            yield f"{file.path} has gained or lost the right to be run"
    if len(diff.patch) > LONGEST_PATCH:
        yield "the diff is too long to be shown to a reviewer whole"


def _matching(paths: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
    """Whatever the case, since the file system on which the change lands may ignore it."""
    globs = list(map(_glob, patterns))
    return tuple(path for path in paths if any(glob.matches(f"/{path.lower()}") for glob in globs))


@cache
def _glob(pattern: str) -> Glob:
    return Glob.parse(pattern.lower(), "/")


def _words(command: str) -> list[str]:
    return [posixpath.normpath(word) for word in re.findall(r"[\w@+./-]+", command)]


def _as_words(text: str) -> str:
    """`checkAPIKey` and `check_api_key` both become `check api key`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_-]", " ", text).lower()
