"""The git configuration of commands: the user's identity, habits, filters and hooks, and none of their credentials."""

import contextlib
import os
import re
import subprocess
from collections.abc import Mapping, Sequence

from rienda.core.boundary import Boundary
from rienda.core.globs import is_under
from rienda.environment.host import leads_through, read_regular, writable_folders

# What decides the commits that git makes. Without a filter such as that of Git LFS, it would store the wrong content.
_CARRIED = "|".join(
    r"""
    user\.(name|email) init\.defaultbranch core\.(autocrlf|eol|commentchar|excludesfile|hookspath)
    pull\.(rebase|ff) push\.(default|followtags) fetch\.prune rebase\.(autostash|autosquash|updaterefs)
    merge\.(ff|conflictstyle) branch\.autosetup(merge|rebase) filter\..+\.(clean|smudge|process|required)
""".split()
)
# Git LFS stores every file that it looks at, even for `git status`.
_LFS_WHILE_READ_ONLY = (
    'test -w "$(git rev-parse --git-path objects)" || '
    'export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=lfs.storage GIT_CONFIG_VALUE_0="$TMPDIR/lfs"; '
)
_HOOK = re.compile(r"(pre|post|prepare|commit)-[a-z-]+")


class GitConfig:
    """Its files go in `folder`. `readable` is what commands must see in order to run the user's own hooks."""

    def __init__(self, git: str | None, boundary: Boundary, folder: str) -> None:
        self._settings: dict[str, str] = {}
        for scope, key, value in _query(git, boundary.workspace) if git else ():
            if scope not in ("local", "worktree") or key.startswith("user."):  # the repository could name any file
                self._settings[key] = value
        ignore_list = os.path.expanduser(self._settings.pop("core.excludesfile", f"{boundary.home}/.config/git/ignore"))
        self.readable: list[str] = []
        if os.path.isabs(hooks := os.path.expanduser(self._settings.get("core.hookspath", ""))):
            self._settings["core.hookspath"] = os.path.realpath(hooks)
            self.readable = _hooks_to_show(hooks, boundary)
        for key in self._settings.keys() & {"filter.lfs.clean", "filter.lfs.process"}:
            self._settings[key] = _LFS_WHILE_READ_ONLY + self._settings[key]
        self._ignored = ""
        with contextlib.suppress(OSError):
            self._ignored = os.fsdecode(read_regular(os.path.realpath(ignore_list), 1 << 20))
        self._settings |= {
            "safe.directory": "*",
            # A grant ends with its command, and would cut short whatever git left running.
            "gc.autoDetach": "false",
            "maintenance.autoDetach": "false",
            "core.excludesFile": f"{folder}/gitignore",
            "core.attributesFile": f"{folder}/gitattributes",
            "filter.hidden.clean": "if test -w %f; then cat; else git cat-file blob :%f; fi",
            "filter.hidden.smudge": "cat",
            "filter.hidden.required": "true",
        }

    def files(self, hidden: Sequence[str], added: Mapping[str, str]) -> dict[str, str]:
        """By name. Git must never commit a placeholder: a `hidden` path is ignored, or reads as it was last added."""
        patterns = ["/" + re.sub(r"[\s*[\\]", "?", path) for path in hidden]
        return {
            "gitconfig": config_text({"include.path": "/etc/gitconfig", **self._settings, **added}),
            "gitignore": "\n".join([self._ignored, *patterns, ""]),
            "gitattributes": "".join(f"{p} filter=hidden\n{p}/** filter=hidden\n" for p in patterns),
        }


def config_text(settings: Mapping[str, str]) -> str:
    """A configuration file that holds these settings."""
    text = ""
    for key, value in settings.items():
        heading, _, name = key.rpartition(".")
        section, *subsection = heading.split(".", 1)
        text += f"[{' '.join([section, *map(_quoted, subsection)])}]\n\t{name} = {_quoted(value)}\n"
    return text


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _hooks_to_show(folder: str, boundary: Boundary) -> list[str]:
    """The folder, and what its hooks link to. Nothing if it holds none, or if a command could have chosen it."""
    try:
        hooks = [f"{folder}/{name}" for name in filter(_HOOK.fullmatch, os.listdir(folder))]
    except OSError:
        return []
    hooks = [hook for hook in hooks if os.path.isfile(hook) and os.access(hook, os.X_OK)]
    if not hooks or leads_through(folder, writable_folders(boundary)):
        return []
    paths = map(os.path.realpath, (folder, *hooks))
    return [path for path in paths if boundary.access(path) == "none" and not is_under(boundary.home, path)]


def _query(git: str, workspace: str) -> list[tuple[str, str, str]]:
    """The scope, key and value of each setting that is carried over."""
    command = [git, "config", "--null", "--show-scope", "--get-regexp", f"^({_CARRIED})$"]
    try:
        found = subprocess.run(command, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    rows = re.findall(r"([^\0]*)\0([^\0\n]*)(\n?)([^\0]*)\0", os.fsdecode(found))
    return [(scope, key, value if given else "true") for scope, key, given, value in rows]
