"""The narrow `allow` rule to offer for a call: the same command on other files, or else that call alone."""

import re
import shlex

from rienda.core.effects import Execute, Words, is_known
from rienda.policy.programs import LAUNCHERS, NEVER_WRITE, SHELLS, program

# Only these get a `*`. For `rm`, `curl` or `python -c`, other arguments make another command altogether.
_CHECKERS = re.compile(
    r"[\w.-]*(test|lint|spec)[\w.-]*|jest|mocha|ava|tox|nox|phpunit|mypy|pyright|ruff|black|isort|flake8|tsc|prettier"
)
_WITH_SUBCOMMANDS = frozenset("git npm pnpm yarn bun deno cargo go make just mvn gradle dotnet mix swift".split())
_RUN_ANYTHING = frozenset("exec x dlx eval config submodule bisect rebase".split())
_INTERPRETERS = re.compile(r"python[\d.]*|node|ruby|perl|php")


def rule_for_command(command: Execute) -> str:
    """Empty if no narrow rule can say it."""
    length = _stem_length(command.words[:12])
    words = (*command.assignments, *command.words[: length or None])
    if not all(is_known(word) and "*" not in word for word in words):
        return ""
    return f"bash({shlex.join(words)}{' *' if length else ''})"


def rule_for_path(tool: str, shown: str) -> str:
    return "" if re.search(r"[*?{\\]", shown) else f"{tool}({shown if shown.startswith('/') else './' + shown})"


def _stem_length(words: Words) -> int:
    """How many words say what the command does: 1 of `pytest a.py`, 3 of `npm run lint`. 0 if all of them matter."""
    name, second = program(words), "".join(words[1:2])
    interpreter = name in SHELLS or _INTERPRETERS.fullmatch(name)
    if name == "npx" or LAUNCHERS.get(name) == second or (interpreter and second == "-m"):
        start = 1 if name == "npx" else 2
        rest = _stem_length(words[start:])
        return rest and start + rest
    if name in NEVER_WRITE or (not name.startswith("-") and _CHECKERS.fullmatch(name)):
        return 1
    if interpreter:
        return 2 if second == "--test" or second[:1] not in ("", "-") else 0
    if name in _WITH_SUBCOMMANDS and second[:1].isalpha() and second not in _RUN_ANYTHING:
        return 2 if second != "run" else 3 if "".join(words[2:3])[:1].isalnum() else 0
    return 0
