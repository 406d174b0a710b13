"""Which mentioned commands are worth running, and what can be told of the others without running them."""

import os
import re
import shlex
from collections.abc import Iterator

from rienda import Execute
from rienda.core.effects import Words, is_known
from rienda.policy import programs
from rienda.repo.init.ecosystems import MAKEFILES
from rienda.repo.init.tree import Tree

_VERIFYING = (
    r"(?i)(^|[:_.-])(tests?|specs?|checks?|lint|typecheck|types|tsc|build|compile|vet|clippy|verify|fmt|format)"
    r"($|[:_.-])"
)
_RISKY = (
    r"(?i)(^|[:_./=-])(watch\w*|serve\w*|dev|start|deploy\w*|publish|release|push|install|uninstall|migrat\w+|db|drop|"
    r"reset|seed|destroy|prod\w*|docker|live|e2e|bench\w*|fuzz|pdb|ui|open)($|[:_.=-])"
)
_VERIFIERS = """
    pytest unittest mypy pyright ruff black flake8 lint-imports tsc eslint prettier jest vitest rspec rubocop phpunit
    gofmt golangci-lint ctest
""".split()
_RUNNERS = (
    "make just npm pnpm yarn bun deno go cargo mvn mvnw gradle gradlew rake composer dotnet mix swift sbt".split()
)
_INTERPRETERS = r"python[\d.]*|node|ruby|php|sh|bash"


def only_verifies(command: Execute) -> bool:
    """Whether it is of a kind that tests, lints or builds, and then ends. Anything unknown is not."""
    words = _innermost(command.words)
    if command.read_only or words[0] in ("export", "source", "."):
        return True
    if words[1:2] == ("-m",) and re.fullmatch(_INTERPRETERS, programs.program(words)):
        words = words[2:]
    elif words[1:2] != ("--test",) and re.fullmatch(_INTERPRETERS, programs.program(words)):
        words = words[1:]
    name, arguments = programs.program(words), words[1:]
    if not all(map(is_known, words)) or any(re.search(_RISKY, word) for word in (name, *arguments)):
        return False
    if name in _RUNNERS:
        jobs = [word for word in arguments if re.fullmatch(r"\w[\w:.-]*", word) and word != "run"]
        jobs = jobs if name in ("make", "just", "mvn", "gradle", "rake") else jobs[:1]
        return bool(jobs) and all(re.search(_VERIFYING, job) for job in jobs)
    return name in _VERIFIERS or "--test" in arguments or bool(re.search(_VERIFYING, name))


def existence_tests(command: Execute, tree: Tree) -> Iterator[tuple[str, str]]:
    """What the command needs in order to start: a harmless line of shell that passes if it is there, and the fault."""
    words = command.words
    name, operands = programs.program(words), [word for word in words[1:] if is_known(word)]
    if not is_known(words[0]):
        return
    missing = "does not exist" if "/" in words[0] else "is not installed, or the sandbox cannot see it"
    yield f"command -v -- {shlex.quote(words[0])}", f"{words[0]} {missing}"
    if not operands or any(word.startswith("-") for word in operands[:2]):
        return
    if re.fullmatch(_INTERPRETERS, name) or name == "cd":
        yield f"test -e {shlex.quote(operands[0])}", f"{operands[0]} does not exist"
    elif name == "make" and "=" not in operands[0] and _lacks_target(tree, operands[0]):
        yield "false", f"the Makefile has no target {operands[0]}"
    elif name in ("npm", "pnpm", "yarn") and operands[0] == "run":
        scripts = tree.value("package.json", "scripts") or ()
        yield from (("false", f"package.json has no script {job}") for job in operands[1:2] if job not in scripts)


def _lacks_target(tree: Tree, target: str) -> bool:
    """False if the Makefile could get it from an include, a pattern or a variable."""
    makefile = tree.text(*MAKEFILES)
    rules = " ".join(re.findall(r"(?m)^([^\s#:=][^#:=\n]*):(?!=)", makefile))
    open_ended = re.search(r"(?m)^-?include ", makefile) or re.search(r"(^| )(%( |$)|\$)", rules)
    return not (open_ended or target in rules.split() or os.path.splitext(target)[1])


def _innermost(words: Words) -> Words:
    """`pytest` of `uv run pytest`. `sudo` and `watch` are no mere launchers."""
    while programs.program(words) in (*programs.LAUNCHERS, "npx") and (inner := programs.unwrap(words)[0]):
        words = inner
    return words
