"""What a command may leave behind in a git folder: history, and nothing that makes git run or read something else."""

import contextlib
import os
import re
import subprocess
from collections.abc import Callable, Iterator

# What git's everyday commands write. A bare word in capitals is not among it: on macOS, CONFIG is config.
DATA = re.compile(
    r"objects|refs|reftable|logs|lfs|rr-cache|index|sharedindex\..*|packed-refs|shallow|rebase-merge|rebase-apply"
    r"|sequencer|gc\.(log|pid)|HEAD|[A-Z]+(_[A-Z]+)+|.*\.lock"
)
# Without these, git would pass over the folder and take for a repository whatever a command has laid out around it.
SKELETON = ("objects", "refs")
REDIRECTS = ("objects/info/alternates", "objects/info/http-alternates")

# From a file's content before and after a command, the content that may stay. A missing file is empty.
Vetting = Callable[[bytes, bytes], bytes]

_HEAD = re.compile(rb"(ref: refs/\S+|[\da-f]{40}|[\da-f]{64})\n?")
_BRANCH = re.compile(rb'\[branch "[^\s"\\]+"\]')
_UPSTREAM = re.compile(rb'\t(merge = (refs/[^\s"\\]+|"refs/[^\s"\\]+")|rebase = true|remote = (?P<remote>[^\s"\\]+))')
_ESCAPING_PATH = re.compile(rb"(?i)\0/|[\0/](\.\.|\.git)[\0/]")
_STRATEGY = rb"(ort|recursive|resolve|octopus|ours|subtree)"


def irregular_files(folder: str) -> Iterator[str]:
    """The links, pipes and the like among the data of a git folder."""
    pending = [folder]
    while pending:
        with contextlib.suppress(OSError):
            if not os.access(current := pending.pop(), os.R_OK | os.X_OK):
                os.chmod(current, 0o700)  # git needs no listing to follow a link
            for entry in list(os.scandir(current)):
                if current == folder and not DATA.fullmatch(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif not entry.is_file(follow_symlinks=False):
                    yield entry.path


def index_stamp(folder: str) -> set[tuple[str, int]]:
    """Changes whenever the index does."""
    with contextlib.suppress(OSError):
        parts = [entry for entry in os.scandir(folder) if entry.name.startswith(("index", "sharedindex."))]
        return {(part.name, part.stat(follow_symlinks=False).st_ctime_ns) for part in parts}
    return set()


def index_escapes(git: str, folder: str) -> bool:
    """Whether it lists a path such as `.git/hooks/pre-push` or `../x`, which `git restore .` would write unchecked."""
    command = [git, "-c", "core.fsmonitor=", f"--git-dir={folder}", "--work-tree=/", "ls-files", "-z"]
    env = {"GIT_ALLOW_PROTOCOL": "", "GIT_CONFIG_NOSYSTEM": "1"}
    try:
        listed = subprocess.run(command, cwd="/", env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return True
    return bool(_ESCAPING_PATH.search(b"\0" + listed.stdout))


def _valid_head(before: bytes, after: bytes) -> bytes:
    return after if _HEAD.fullmatch(after) else before


def _upstreams_only(before: bytes, after: bytes) -> bytes:
    """Branches may come, go, and follow a branch of a remote that is already there."""
    (settings, known), (new_settings, branch_lines) = _branches_apart(before), _branches_apart(after)

    def harmless(line: bytes) -> bool:
        if line in known:
            return not line.rstrip().endswith(b"\\")  # it would swallow the line that follows
        found = _UPSTREAM.fullmatch(line)
        return bool(found and (found["remote"] in (None, b".") or b'[remote "%s"]' % found["remote"] in settings))

    return after if new_settings == settings and all(map(harmless, branch_lines)) else before


def _branches_apart(config: bytes) -> tuple[list[bytes], set[bytes]]:
    """The lines outside the sections of branches, and those inside."""
    settings: list[bytes] = []
    branch_lines: set[bytes] = set()
    inside = False
    for line in filter(bytes.strip, config.split(b"\n")):
        if _BRANCH.fullmatch(line) and not (settings and settings[-1].rstrip().endswith(b"\\")):
            inside = True
        elif inside := inside and not line.lstrip().startswith(b"["):
            branch_lines.add(line)
        else:
            settings.append(line)
    return settings, branch_lines


def _lines_like(pattern: bytes) -> Vetting:
    """Keeps the lines that match, and those that the person's own git wrote earlier."""

    def vet(before: bytes, after: bytes) -> bytes:
        earlier = set(before.split(b"\n"))
        return b"\n".join(line for line in after.split(b"\n") if line in earlier or re.fullmatch(pattern, line))

    return vet


# `git rebase --continue` and its like carry out what the state files say, perhaps outside the sandbox.
VETTED: dict[str, Vetting] = {
    "HEAD": _valid_head,
    "config": _upstreams_only,
    "rebase-merge/git-rebase-todo": _lines_like(rb"(?!\s*(exec|x)\b).*"),
    "rebase-merge/strategy": _lines_like(_STRATEGY),
    "rebase-apply/apply-opt": _lines_like(rb"( '(-[Cp]\d+|--(whitespace=[\w-]+|ignore-[\w-]+|reject))')*"),
    "sequencer/opts": _lines_like(rb"\[options\]|\t(strategy = %s|(?!strategy )[a-z-]+ = [^\\]*)" % _STRATEGY),
}
