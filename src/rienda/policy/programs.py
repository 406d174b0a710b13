"""What well-known programs do with their arguments.

This knowledge orders calls, matches rules and words refusals. It confines nothing: that is the sandbox's job.
"""

import os
import re
from collections.abc import Iterator, Sequence

from rienda.policy.shell import Word

Words = tuple[Word, ...]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PRINT_FILES = _names("cat head tail wc nl tac od strings base64 cmp diff cut md5sum sha1sum sha256sum less more")
_PATTERN_FIRST = _names("grep egrep fgrep rg jq sed awk")
_NEVER_WRITE = (_PRINT_FILES - {"less", "more"}) | _names(
    "grep egrep fgrep jq : [ basename cd comm df dirname du echo false id ls paste printenv printf pwd readlink "
    "realpath rev seq sleep stat test tr true type uname which whoami yes"
)
# Programs that only read, unless an argument starts with one of these.
_WRITE_OPTIONS = {
    "find": ("-delete", "-exec", "-ok", "-fprint", "-fls"),
    "rg": ("--pre", "--hostname-bin"),
    "sort": ("-o", "--output", "--compress-program"),
}
_GIT_READS = _names(
    "blame cat-file describe diff grep log ls-files ls-tree merge-base rev-list rev-parse shortlog show status"
)
_GIT_WRITES = _names("add am cherry-pick commit gc merge mv pull rebase reset revert rm switch checkout update-ref")
_GIT_WRITES_UNLESS_LISTING = {
    "stash": _names("list show"),
    "branch": _names("-l --list -a --all -r -v -vv --show-current --contains --merged --no-merged"),
    "tag": _names("-l --list -n --contains --points-at"),
}
_GIT_VALUE_OPTIONS = _names("-C -c --git-dir --work-tree --namespace --config-env")
_WRAPPERS = _names(
    "builtin busybox command doas env exec ionice nice nohup setsid stdbuf sudo time timeout watch xargs"
)
_RUNNERS = {"uv": "run", "poetry": "run", "pipenv": "run", "bundle": "exec", "npm": "exec", "pnpm": "exec"}
_SHELLS = _names("bash sh dash zsh ksh")
_CHANGE_OPERANDS = _names("mkdir mv rm rmdir tee touch")
_MOST_WRAPPER_WORDS = 12


def program(words: Words) -> str:
    return os.path.basename(words[0] or "") if words else ""


def only_reads(words: Words) -> bool:
    name, arguments = words[0] if words else None, words[1:]
    if name in _NEVER_WRITE:
        return True
    if None in arguments:
        return False
    if name == "git":
        unsafe = any(word and word.startswith(("--output", "--ext-diff", "-O", "--open")) for word in arguments)
        action = [word for word in arguments if word != "--no-pager"]
        return bool(action) and action[0] in _GIT_READS and not unsafe
    if name == "sed":
        return (
            len(words) >= 3 and words[1] == "-n" and _prints_lines(words[2]) and len(_operands(words)) == len(words) - 2
        )
    if name == "sort" and any(word and re.match(r"-\w*o", word) for word in arguments):
        return False
    options = _WRITE_OPTIONS.get(name or "")
    return options is not None and not any(word and word.startswith(options) for word in arguments)


def _prints_lines(script: Word) -> bool:
    return bool(re.fullmatch(r"\d+(,(\d+|\$))?p", script or ""))


def _operands(words: Words) -> list[Word]:
    return [word for word in words[1:] if word is None or not word.startswith("-")]


def files_read(words: Words) -> list[str]:
    """The operands that may name a file whose content the command shows or copies."""
    name, operands = program(words), _operands(words)
    if name in _PATTERN_FIRST:
        operands = operands[1:]
    elif name == "cp":
        operands = operands[:-1]
    elif name not in _PRINT_FILES and name not in ("source", "."):
        return []
    return list(filter(None, operands))


def files_written(words: Words) -> list[str]:
    """The operands that name a file which the command makes, changes or removes."""
    name, operands = program(words), _operands(words)
    if name == "cp" and not any(word and word.startswith(("-t", "--target")) for word in words):
        return list(filter(None, operands[1:][-1:]))
    return list(filter(None, operands)) if name in _CHANGE_OPERANDS else []


def git_action(words: Words) -> Words:
    """`git -C x push origin` without its global options: `push origin`."""
    at = 1
    while at < len(words) and (word := words[at]) and word.startswith("-"):
        at += 2 if word in _GIT_VALUE_OPTIONS else 1
    return words[at:]


def writes_to_git(words: Words) -> bool:
    action = git_action(words) if program(words) == "git" else ()
    if not action or "--help" in action or "--dry-run" in action:
        return False
    if (listing := _GIT_WRITES_UNLESS_LISTING.get(action[0] or "")) is not None:
        return listing.isdisjoint(action[1:]) and (len(action) > 1 or action[0] == "stash")
    return action[0] in _GIT_WRITES or (action[0] == "restore" and not {"--staged", "-S"}.isdisjoint(action))


def wrapped(words: Words) -> Iterator[Words]:
    """The other commands that `words` may amount to. A wrapper's options are not parsed: each tail is tried."""
    for tail in (words, *_tails(words)):
        if tail is not words:
            yield tail
        if program(tail) == "git" and len(action := git_action(tail)) < len(tail) - 1:
            yield ("git", *action)


def _tails(words: Words) -> Iterator[Words]:
    name = program(words)
    starts: Sequence[int] = ()
    if name in _WRAPPERS or name == "npx" or (name in _RUNNERS and _RUNNERS[name] in words[1:2]):
        starts = range(1, min(len(words), _MOST_WRAPPER_WORDS))
    elif name == "find":
        starts = [at + 1 for at, word in enumerate(words) if word in ("-exec", "-execdir", "-ok", "-okdir")]
    for at in starts:
        # An unknown word is a likely command only if no plain word has come before it.
        settled = any(word and word[0].isalpha() and "=" not in word and word not in _WRAPPERS for word in words[1:at])
        if words[at:] and (words[at] is not None or not settled):
            yield (*words[at:], None) if "xargs" in words[:at] else words[at:]


def inline_script(words: Words) -> Word | bool:
    """The script that `bash -c` or `eval` is given: its text, None if unknown, or False if there is none."""
    name = program(words)
    if name == "eval":
        return None if None in words else " ".join(word or "" for word in words[1:])
    if name == "trap" and len(words) > 2:
        return words[1]
    if name not in _SHELLS:
        return False
    for at, word in enumerate(words[:-1]):
        if word and re.fullmatch(r"-[a-z]*c[a-z]*", word):
            return words[at + 1]
    return False if _operands(words) or "--version" in words else None  # with no operand, it runs its input
