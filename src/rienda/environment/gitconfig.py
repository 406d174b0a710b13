"""The git configuration of commands: the user's identity and habits, and none of their credentials or programs."""

import contextlib
import os
import re
import subprocess
from collections.abc import Sequence

from rienda.environment.host import read_regular

_CARRIED = r"^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|excludesfile))$"


class GitConfig:
    """Its files go in `folder`."""

    def __init__(self, git: str | None, workspace: str, home: str, folder: str) -> None:
        self._settings: dict[str, str] = {}
        ignore_list = f"{home}/.config/git/ignore"
        for scope, key, value in _query(git, workspace) if git else ():
            if key != "core.excludesfile":
                self._settings[key] = value
            elif scope == "global":  # the repository's own setting could name any file
                ignore_list = os.path.expanduser(value)
        self._ignored = ""
        with contextlib.suppress(OSError):
            self._ignored = os.fsdecode(read_regular(os.path.realpath(ignore_list), 1 << 20))
        self._settings |= {
            "safe.directory": "*",
            "core.excludesFile": f"{folder}/gitignore",
            "core.attributesFile": f"{folder}/gitattributes",
            "filter.hidden.clean": "if test -w %f; then cat; else git cat-file blob :%f; fi",
            "filter.hidden.smudge": "cat",
            "filter.hidden.required": "true",
        }

    def files(self, hidden: Sequence[str], added: Sequence[str]) -> dict[str, str]:
        """By name. Git must never commit a placeholder: a `hidden` path is ignored, or reads as it was last added."""
        lines = ["[include]", "path = /etc/gitconfig"]
        for key, value in self._settings.items():
            section, _, name = key.rpartition(".")
            quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            lines += [f"[{section}]", f'{name} = "{quoted}"']
        patterns = ["/" + re.sub(r"[\s*[\\]", "?", path) for path in hidden]
        return {
            "gitconfig": "\n".join([*lines, *added, ""]),
            "gitignore": "\n".join([self._ignored, *patterns, ""]),
            "gitattributes": "".join(f"{p} filter=hidden\n{p}/** filter=hidden\n" for p in patterns),
        }


def _query(git: str, workspace: str) -> list[tuple[str, str, str]]:
    """The scope, key and value of each setting that is carried over."""
    command = [git, "config", "--null", "--show-scope", "--get-regexp", _CARRIED]
    try:
        found = subprocess.run(command, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    return re.findall(r"([^\0]*)\0([^\0\n]*)\n?([^\0]*)\0", os.fsdecode(found))
