"""The effects of a shell line: each command in it, and the paths that it visibly reads and writes."""

import os
from collections.abc import Iterator

from rienda.core.effects import Effect, Execute, Read, Write
from rienda.core.globs import is_under
from rienda.environment.repository import find_repository
from rienda.policy import programs, shell
from rienda.tools.contract import Place

_DEEPEST_SCRIPT = 5
_STREAMS = ("/dev/", "/proc/self/")


def effects_of(line: str, place: Place) -> list[Effect]:
    return list(_Reading(place).script(line, 0)) or [Execute(line, ("true",))]


class _Reading:
    """Follows `cd` as long as that is certain. From then on, relative paths are left to the sandbox."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._cwd: str | None = place.cwd

    def script(self, line: str, depth: int) -> Iterator[Effect]:
        script = shell.parse(line)
        for step in script.steps:
            if isinstance(step, shell.Redirect):
                yield from self._redirect(step)
            else:
                yield from self._command(step, script.plain, "(" not in line, depth)

    def _redirect(self, redirect: shell.Redirect) -> Iterator[Effect]:
        if redirect.path is not None and redirect.path.startswith(_STREAMS) and ".." not in redirect.path:
            return
        found = list(
            self._paths([redirect.path or ""], Write if redirect.writes else Read, implied=not redirect.writes)
        )
        yield from found
        if redirect.writes and not found:
            yield Execute("a redirection to a path that only the shell knows", (">", redirect.path or "?"))

    def _command(self, command: shell.Command, plain: bool, linear: bool, depth: int) -> Iterator[Effect]:
        words = command.words
        wrapped = tuple(programs.wrapped(words))
        read_only = plain and not command.assigns and programs.only_reads(words)
        yield Execute(command.text, words, read_only, wrapped, self._git_folders(words))
        yield from self._paths(programs.files_read(words), Read, implied=True)
        follow = programs.program(words) not in ("rm", "rmdir", "mv")
        yield from self._paths(programs.files_written(words), Write, implied=True, follow=follow)
        for spelling in (words, *wrapped):
            inner = programs.inline_script(spelling)
            if isinstance(inner, str) and depth < _DEEPEST_SCRIPT:
                yield from self.script(inner, depth + 1)
            elif inner is not False:
                yield Execute(command.text, (None,))
        if programs.program(words) in ("cd", "pushd", "popd"):
            certain = linear and depth == 0 and words[0] == "cd" and len(words) == 2
            self._cwd = self._folder(words[1]) if certain else None

    def _folder(self, word: shell.Word) -> str | None:
        if word is None or word == "-" or not (self._cwd or word.startswith(("/", "~"))):
            return None
        return self._place.target(word, start=self._cwd).path

    def _paths(
        self, words: list[str], kind: type[Read | Write], *, implied: bool, follow: bool = True
    ) -> Iterator[Effect]:
        for word in words:
            located = word.startswith(("/", "~/")) or (self._cwd and word and not word.startswith("~"))
            if located and not word.startswith(_STREAMS):
                yield kind(self._place.target(word, start=self._cwd, follow=follow), implied)

    def _git_folders(self, words: programs.Words) -> tuple[str, ...]:
        """The workspace's git folders, if the command writes to them and not to some other repository."""
        folders = tuple(self._place.sandbox.git_folders)
        if not folders or not programs.writes_to_git(words):
            return ()
        options = words[1 : len(words) - len(programs.git_action(words))]
        folder = self._folder(options[options.index("-C") + 1]) if "-C" in options[:-1] else self._cwd
        if folder is None or not is_under(folder, self._place.sandbox.boundary.workspace) or not os.path.isdir(folder):
            return ()
        repository = find_repository(folder)
        return folders if repository and any(is_under(repository.git_dir, own) for own in folders) else ()
