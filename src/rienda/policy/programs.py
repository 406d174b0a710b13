"""What well-known programs do with their arguments.

This knowledge orders calls, matches rules and words refusals. It confines nothing: that is the sandbox's job.
"""

import posixpath
import re
from itertools import takewhile

from rienda.core.effects import ANY_TEXT, ANY_WORDS, Words, is_known


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PRINT_FILES = _names("cat head tail wc nl tac od strings cmp diff cut md5sum sha1sum sha256sum")
_PATTERN_FIRST = _names("grep egrep fgrep rg jq sed awk")
NEVER_WRITE = _PRINT_FILES | _names(
    "grep egrep fgrep jq : basename cd comm df dirname du echo false id ls paste printenv pwd readlink realpath rev "
    "seq sleep stat tr true type uname which whoami"
)
# Programs that only read, unless an argument starts like this. Long options can be cut short.
_WRITE_OPTIONS = {
    "find": r"-(delete|exec|ok|fprint|fls)",
    "git": r"--(ou|op|ext)|-\w*O",
    "rg": r"--(pre|hostname-bin)",
    "sort": r"-\w*[oT]|--(o|co|te)",
    "test": r"-v",
    "[": r"-v",
}
_GREP_VALUES = (
    "-e -f -A -B -C -m --regexp --file --include --exclude --exclude-dir --context --after-context --before-context "
    "--max-count"
)
_LAUNCHER_VALUES = "-p -w --package --python --with --from --project --directory --extra --group --env-file"
# The options whose value is the next word.
_VALUE_OPTIONS = {
    name: _names(options)
    for names, options in {
        "grep egrep fgrep": _GREP_VALUES,
        "rg": f"{_GREP_VALUES} -g -t -T -r -M --glob --iglob --type --replace",
        "sed": "-e -f --expression --file",
        "awk": "-F -v -f",
        "jq": "-f --arg --argjson --indent",
        "cut": "-d -f -c -b --delimiter",
        "head tail": "-n -c",
        "diff": "-x -I -U --exclude --label",
        "sort": "-t -k -o -T",
        "touch": "-r -d -t",
        "mkdir": "-m",
        "git": "-C -c --git-dir --work-tree --namespace --config-env --attr-source",
        "bash sh dash zsh ksh": "-o -O -eo -euo -euxo --rcfile --init-file",
        "env": "-u -C --unset --chdir",
        "exec": "-a",
        "ionice": "-c -n",
        "nice watch": "-n --adjustment --interval",
        "stdbuf": "-i -o -e",
        "sudo doas": "-u -g -C -D -h -p -R -T -U --user --group --chdir",
        "time": "-f -o --format --output",
        "timeout": "-s -k --signal --kill-after",
        "xargs": "-I -n -P -L -d -a -s -E --max-args --max-procs --delimiter --arg-file",
        "npx uvx uv poetry pipenv bundle npm pnpm": _LAUNCHER_VALUES,
    }.items()
    for name in names.split()
}
_GIT_READS = _names(
    "blame cat-file check-ignore cherry describe diff diff-tree for-each-ref grep log ls-files ls-tree merge-base "
    "name-rev range-diff rev-list rev-parse shortlog show show-ref status"
)
_GIT_WRITES = _names(
    "add am bisect checkout cherry-pick commit commit-tree fetch gc merge merge-tree mv pack-refs prune pull push "
    "read-tree rebase repack reset restore revert rm stage switch update-index update-ref write-tree"
)
# These write only with such an argument.
_GIT_WRITES_WITH = {
    "apply": r"--(index|cached|3way)|-3",
    "branch": r"--(un)?set-upstream|--delete|-[arv]*[dD]",
    "hash-object": r"-w$",
    "notes": r"(add|append|copy|edit|merge|prune|remove)$",
    "reflog": r"(delete|expire)$",
    "remote": r"(prune|set-head|update)$",
    "submodule": r"update$",
}
# These write if they are given a name, unless an option makes it a pattern, or its value.
_GIT_FILTERS = r"--(list|(no-)?contains|(no-)?merged|points-at|sort|format)"
_GIT_LISTS_WITH = {
    "branch": rf"{_GIT_FILTERS}|--(all|remotes)|-[arv]*l|-v*[ar][arv]*$",
    "tag": rf"{_GIT_FILTERS}|--verify|-l|-v$|-n\d*$",
}
# Wrappers that change nothing about what a command may do, as long as their options look like this.
_TRANSPARENT = _names("builtin command env exec nice nohup stdbuf time timeout xargs")
_TRANSPARENT_OPTION = r"-(-|[0iprtuv]+|[InPLdske].*|\d+|oL|o0|-(null|no-run-if-empty|foreground|signal|kill-after).*)"
_WRAPPERS = _TRANSPARENT | _names("busybox coproc doas ionice npx setsid sudo uvx watch")
LAUNCHERS = {"uv": "run", "poetry": "run", "pipenv": "run", "bundle": "exec", "npm": "exec", "pnpm": "exec"}
SHELLS = _names("bash sh dash zsh ksh")
_CHANGE_OPERANDS = _names("mkdir mv rm rmdir tee touch")


def program(words: Words) -> str:
    return posixpath.basename(words[0]) if words else ""


def _after_options(words: Words, start: int = 1) -> int:
    """The index of the first operand."""
    at, valued = start, _VALUE_OPTIONS.get(program(words), ())
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in valued else 1
    return at


def _operands(words: Words) -> list[str]:
    operands, at = [], 0
    while (at := _after_options(words, at + 1)) < len(words):
        operands.append(words[at])
    return operands


def _has(words: Words, option: str) -> bool:
    return any(map(re.compile(option).match, words[1:]))


def only_reads(words: Words) -> bool:
    name = words[0] if words else ""
    if name in NEVER_WRITE:
        return True
    if name == "printf":
        return len(words) > 1 and is_known(words[1]) and not words[1].startswith("-")
    if not all(map(is_known, words)):
        return False
    if name == "sed":
        prints_lines = words[1:2] == ("-n",) and re.fullmatch(r"\d+(,(\d+|\$))?p", "".join(words[2:3]))
        return bool(prints_lines) and not _has(words[2:], "-")
    if name == "git":
        action = git_action(words)
        options = {word for word in words[1 : len(words) - len(action)] if word.startswith("-")}
        if not action or action[0] not in _GIT_READS or options - {"-C", "--no-pager"}:
            return False
    return name in _WRITE_OPTIONS and not _has(words, _WRITE_OPTIONS[name])


def may_do_more(words: Words) -> bool:
    """Whether a harmless-looking command can set a variable or run another that its words do not show."""
    name = program(words)
    if name == "find":
        return any(ANY_WORDS in word for word in words)
    return name in ("printf", "test", "[") and _has(words, "-v")


def files_read(words: Words) -> list[str]:
    """The operands that name a file whose content the command shows or copies."""
    name, operands = program(words), _operands(words)
    if name in _PATTERN_FIRST:
        if name == "jq" and _has(words, "--arg"):  # it takes two values
            return operands[-1:] if len(operands) > sum(word.startswith("--arg") for word in words) + 1 else []
        return operands if name != "jq" and _has(words, r"-[ef]$|--(regexp|expression|file)\b") else operands[1:]
    if name in ("source", "."):
        return operands[:1]
    if name == "cp":
        return operands[:-1]
    return operands if name in _PRINT_FILES or name in ("base64", "less", "more", "sort") else []


def files_written(words: Words) -> list[str]:
    """The operands that name a file which the command makes, changes or removes."""
    name = program(words)
    if name == "cp":
        return [] if _has(words, r"-\w*t$|--target") else _operands(words)[1:][-1:]
    if name == "sed":
        return files_read(words) if _has(words, r"-[Enrsz]*i|--in-place") else []
    return _operands(words) if name in _CHANGE_OPERANDS else []


def git_action(words: Words) -> Words:
    """`git -C x push origin` without its global options: `push origin`."""
    return words[_after_options(words) :]


def writes_to_git(words: Words) -> bool:
    action = git_action(words) if program(words) == "git" else ()
    if not action or action[1:2] in (("--help",), ("-h",)):
        return False
    if (verb := action[0]) in _GIT_WRITES_WITH and _has(action, _GIT_WRITES_WITH[verb]):
        return True
    if verb in _GIT_LISTS_WITH:
        return bool(_operands(action)) and not _has(action, _GIT_LISTS_WITH[verb])
    if verb == "stash":
        return action[1:2] not in (("list",), ("show",))
    if verb == "symbolic-ref":
        return len(_operands(action)) > 1
    return verb in _GIT_WRITES and not (verb == "push" and "--dry-run" in action)  # other dry runs take a lock


def unwrap(words: Words) -> tuple[Words, bool]:
    """The command that a wrapper such as `sudo` runs, if any, and whether the wrapper adds nothing to judge."""
    name = program(words)
    at = _after_options(words) if name in _WRAPPERS or name in LAUNCHERS else len(words)
    if name in LAUNCHERS:
        at = _after_options(words, at + 1) if words[at : at + 1] == (LAUNCHERS[name],) else len(words)
    at += name == "timeout"
    own, inner = words[:at], words[at:]
    if not inner or (name == "command" and _has(own, r"-\w*[vV]")):
        return (), False
    if name == "env" and _has(own, r"-\w*S|--split"):
        return ("eval", *(re.sub(r"^(-\w*S|--split[\w-]*=?)", "", word) for word in words[1:])), False
    if name == "watch":
        return ("eval", *inner), False
    if name == "xargs":
        placeholder = re.search(r"\0-I\0?([^\0]+)", "\0".join(own))
        inner = _filled(inner, placeholder[1]) if placeholder else (*inner, ANY_TEXT)
    plain = all(is_known(word) and (word[:1] != "-" or re.fullmatch(_TRANSPARENT_OPTION, word)) for word in own)
    return inner, plain and words[0] in _TRANSPARENT


def _filled(words: Words, placeholder: str) -> Words:
    return tuple(word.replace(placeholder, ANY_TEXT) for word in words)


def commands_of_find(words: Words) -> list[Words]:
    rest = iter(words if program(words) == "find" else ())
    return [
        _filled(tuple(takewhile(lambda word: word not in (";", "+"), rest)), "{}")
        for option in rest
        if option in ("-exec", "-execdir", "-ok", "-okdir")
    ]


def other_spellings(words: Words) -> list[Words]:
    """The command without its program's folder, and without git's global options."""
    name = program(words)
    spellings = [(name, *words[1:])] if words and name != words[0] else []
    if name == "git" and len(action := git_action(words)) < len(words) - 1:
        spellings.append(("git", ANY_WORDS) if _has(words, r"(?i)(--config-env=)?alias\.") else ("git", *action))
    return spellings


def inline_script(words: Words, input: list[str]) -> str | None:
    """The script that `eval`, `trap` or a shell is given, unless it is in a file."""
    name = program(words)
    if name in ("eval", "trap"):
        arguments = words[2:] if words[1:2] == ("--",) else words[1:]
        return " ".join(arguments if name == "eval" else arguments[:-1][:1])
    if name not in SHELLS or "--version" in words:
        return None
    at = _after_options(words)
    if _has(words[:at], r"-[a-zA-Z]*c"):
        return "".join(words[at : at + 1])
    if at < len(words) and not _has(words[:at], r"-[a-z]*s"):
        return None
    return "\n".join(input) if input else ANY_WORDS
