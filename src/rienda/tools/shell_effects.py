"""The effects of a shell line: each command in it, and the paths that it visibly reads and writes."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from msgspec.structs import replace

from rienda.core.effects import ANY_TEXT, ANY_WORDS, Effect, Execute, Read, Words, Write, is_known
from rienda.core.globs import is_under
from rienda.environment.host import first_link
from rienda.environment.repository import find_repository, find_root
from rienda.policy import git, programs, shell
from rienda.tools.contract import Place

_DEEPEST_SCRIPT = 5
_MOST_WRAPPERS = 8
_LONGEST_PATH = 4096
_STREAM = re.compile(r"/dev/(null|zero|tty|std(in|out|err)|fd/(\d|63))")
# By convention a variable in lower case is the script's own, and steers no program.
_OWN_VARIABLE = re.compile(r"(?![a-z]+_proxy=|npm_)[a-z_][a-z\d_]*\+?=")
_TO_THE_TOP = re.compile(r'cd ("?)\$\(git rev-parse --show-toplevel\)\1')


def effects_of(line: str, place: Place) -> list[Effect]:
    return list(_Reading(place).script(line, 0)) or [Execute(line, ("true",))]


class _Reading:
    """Follows `cd` as if it succeeded. Where the folder is unknown, relative paths are left to the sandbox."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._cwd: str | None = place.cwd
        self._moved = False
        self._plain = True

    def script(self, line: str, depth: int) -> Iterator[Effect]:
        script = shell.parse(line)
        self._plain &= script.plain
        yield from self._steps(script.steps, depth)

    def _steps(self, steps: Iterable[shell.Step], depth: int) -> Iterator[Effect]:
        for step in steps:
            if isinstance(step, shell.Subshell):
                yield from self._apart(self._steps(step.steps, depth))
            elif isinstance(step, shell.Redirect):
                yield from self._redirect(step)
            elif step.words or not all(map(_OWN_VARIABLE.match, step.assignments)):
                yield from self._command(step, depth)

    def _apart(self, effects: Iterator[Effect]) -> Iterator[Effect]:
        """A `cd` among `effects` ends with them."""
        before = self._cwd, self._moved
        yield from effects
        self._cwd, self._moved = before

    def _redirect(self, redirect: shell.Redirect) -> Iterator[Effect]:
        found = list(self._paths([redirect.path], Write if redirect.writes else Read, implied=not redirect.writes))
        yield from found
        certain = found and (not self._moved or redirect.path.startswith(("/", "~")))
        if redirect.writes and not certain and not _STREAM.fullmatch(redirect.path):
            yield Execute("a redirection to a path that only the shell knows", (ANY_TEXT,))

    def _command(self, command: shell.Command, depth: int) -> Iterator[Effect]:
        """An `allow` rule must name the first command that is more than a transparent wrapper; any layer can deny."""
        text, judged, assignments = command.text, command.words, command.assignments
        layers, transparent = [judged], True
        while (unwrapped := programs.unwrap(layers[-1]))[0]:
            inner = unwrapped[0] if len(layers) < _MOST_WRAPPERS else (ANY_WORDS,)
            variables = tuple(takewhile(shell.ASSIGNMENT.match, inner))
            layers.append(inner[len(variables) :])
            if transparent := transparent and unwrapped[1]:
                judged, assignments = layers[-1], (*assignments, *variables)
        words = layers[-1]
        spellings = (*layers, *(spelling for layer in layers for spelling in programs.other_spellings(layer)))
        read_only = self._plain and not assignments and programs.only_reads(judged)
        everyday = git.everyday_action(judged, assignments) if self._plain else None
        execute = Execute(text, judged, read_only, spellings, assignments=assignments, git=everyday)
        yield self._with_repository(execute, words)
        if not self._place.sandbox.boundary.enforced and (transfer := git.visible_transfer(words)):
            yield transfer
        name = programs.program(words)
        yield from self._paths(programs.files_read(words), Read)
        yield from self._paths(programs.files_written(words), Write, follow=name not in ("rm", "rmdir", "mv"))
        if depth < _DEEPEST_SCRIPT:
            yield from self._inner_commands(command, words, depth + 1)
        else:
            yield Execute(text, (ANY_WORDS,))
        if _TO_THE_TOP.fullmatch(text) and not self._place.sandbox.boundary.elsewhere:
            self._cwd, self._moved = self._cwd and find_root(self._cwd), True
        elif name in ("cd", "pushd", "popd"):
            self._cwd, self._moved = self._folder(words[-1]) if len(words) > 1 else None, True

    def _inner_commands(self, command: shell.Command, words: Words, depth: int) -> Iterator[Effect]:
        if programs.may_do_more(words):
            yield Execute(command.text, (ANY_TEXT,))
        for inner in filter(None, programs.commands_of_find(words)):
            yield from self._apart(self._command(shell.Command(command.text, inner), depth))
        if script := programs.inline_script(words, command.input):
            effects = self.script(script.replace(ANY_TEXT, ANY_WORDS), depth)
            yield from effects if words[0] == "eval" else self._apart(effects)
            if not is_known(script):  # what is filled in is read as code
                yield Execute(command.text, (ANY_TEXT,))

    def _locates(self, word: str) -> bool:
        if not 0 < len(word) < _LONGEST_PATH or not is_known(word) or word == "-":
            return False
        if word.startswith("/"):
            return not os.path.normpath(word).startswith(("/dev/", "/proc/"))  # the sandbox has its own
        return word.partition("/")[0] == "~" or (self._cwd is not None and not word.startswith("~"))

    def _folder(self, word: str) -> str | None:
        folder = self._place.target(word, start=self._cwd).path if self._locates(word) else None
        return folder if folder and len(folder) < _LONGEST_PATH else None

    def _paths(
        self, words: list[str], kind: type[Read | Write], *, implied: bool = True, follow: bool = True
    ) -> Iterator[Effect]:
        for word in filter(self._locates, dict.fromkeys(words)):
            yield kind(self._place.target(word, start=self._cwd, follow=follow), implied)

    def _with_repository(self, command: Execute, words: Words) -> Execute:
        """Adds the least that `words` must write of a repository in the workspace."""
        if not (folders := self._git_folders(words)):
            return command
        tracking = (f"{folders[0]}/refs/remotes", f"{folders[0]}/logs/refs/remotes")
        if git.is_plain_push(words) and all(os.path.isdir(path) and not first_link(path) for path in tracking):
            return replace(command, tracking=tracking)
        return replace(command, repository=folders, upstreams=git.may_set_upstream(words))

    def _git_folders(self, words: Words) -> tuple[str, ...]:
        """The protected git folders that the command writes to: the workspace's, or those of a clone inside it."""
        if not programs.writes_to_git(words):
            return ()
        sandbox, options = self._place.sandbox, words[1 : len(words) - len(programs.git_action(words))]
        folder = self._folder(options[options.index("-C") + 1]) if "-C" in options[:-1] else self._cwd
        if folder is None or not is_under(folder, sandbox.boundary.workspace) or not os.path.isdir(folder):
            return ()
        if (repository := find_repository(folder)) is None:
            return ()
        if any(is_under(repository.git_dir, own) for own in sandbox.recipe.git_folders):
            return tuple(sandbox.recipe.git_folders)
        nested = any(hit.path == repository.git_dir and hit.is_git_folder for hit in sandbox.hits())
        return (repository.git_dir,) if nested and not sandbox.boundary.shield(repository.root) else ()
