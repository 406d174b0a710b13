"""Which calls and files a watcher is not shown: those that may touch what is private, whoever allowed it."""

import os
import re
from collections.abc import Iterable
from functools import cache

from rienda.core.boundary import Boundary
from rienda.core.entries import ApprovalRequest
from rienda.core.globs import is_under

_PATH = re.compile(r"[^\s'\"`=<>|;&(),:]+")
# These work on the project, or on the open web. Any other tool, an MCP server's say, may bring anything from anywhere.
_OPEN_TOOLS = {
    *("read", "write", "edit", "grep", "find", "ls", "bash", "lsp", "debug", "fetch", "browser"),
    *("todo", "ask", "task", "toolbox", "codemode", "check", "Checking", "network"),
}
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)")


class Privacy:
    def __init__(self, boundary: Boundary | None, cwd: str) -> None:
        self._boundary, self._cwd = boundary, cwd
        self.hides = cache(self._hides)

    def _hides(self, path: str) -> bool:
        """What a rule hides, and the home folder beyond the workspace, even where the model may read it."""
        if (boundary := self._boundary) is None:
            return False
        path = os.path.normpath(os.path.join(self._cwd, _HOME.sub(lambda _: boundary.home, path)))
        shield = boundary.shield(path)
        personal = is_under(path, boundary.home) and not is_under(path, boundary.workspace)
        return personal or (shield is not None and shield.access == "none")

    def named_in(self, subjects: Iterable[str]) -> bool:
        """Whether one of these paths or command lines names something hidden."""
        words = (word for subject in subjects for word in (subject, *_PATH.findall(subject)))
        return any(self.hides(word) for word in words if "." in word or "/" in word or _HOME.match(word))

    def covers(self, tool: str, subjects: Iterable[str]) -> bool:
        return tool not in _OPEN_TOOLS or self.named_in(subjects)

    def opened_by(self, request: ApprovalRequest) -> bool:
        """Whether a yes lets the call see what the model otherwise cannot."""
        paths = (grant.partition(" ")[2] for grant in request.opens)
        return self._boundary is not None and any(map(self._boundary.hides, paths))
