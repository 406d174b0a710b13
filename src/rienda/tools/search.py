"""`grep`, `find` and `ls`, for rosters that do without a shell. They run in the sandbox, and skip hidden files."""

import os
import shlex
from collections.abc import Callable, Sequence

from rienda.core.effects import Effect, Read
from rienda.core.globs import Glob
from rienda.core.text import inert
from rienda.tools.contract import Arguments, CallContext, Output, Place, Tool, ToolError
from rienda.tools.files import PATH_ALIASES, opened

_LONGEST_MATCH = 500
_NO_MONITOR = "-c core.fsmonitor=false"


class _Start:
    """Keeps the start of a listing. Its end alone could begin in the middle of a hidden file's name."""

    tail = 1

    def __init__(self, keep: int) -> None:
        self.keep = keep
        self.data = bytearray()
        self.cut = False

    def feed(self, data: bytes) -> None:
        self.cut |= bool(data) and len(self.data) >= self.keep
        self.data += b"" if self.cut else data

    def skip(self, count: int) -> None:
        self.cut |= count > 0


async def _list(script: str, folder: str, call: CallContext) -> tuple[str, int, str]:
    """What the script printed, its exit code, and a note if there was more."""
    listing = _Start(call.output.keep)
    outcome = await call.place.sandbox.run(script, folder, listing, call.boundary)
    note = "\n[The listing was cut short (limits.artifact_mb). Narrow the search.]" if listing.cut else ""
    return listing.data.decode(errors="replace"), outcome.code, note


def _selector(glob: str | None, folder: str, call: CallContext) -> Callable[[str], str | None]:
    """From a name in a listing of `folder` to how it is shown, or None if it is left out."""
    patterns = [Glob.parse(pattern, folder) for pattern in _expand_braces(glob or "**")]

    def select(name: str) -> str | None:
        path = os.path.normpath(os.path.join(folder, name))
        wanted = any(pattern.matches(path) for pattern in patterns) and not call.boundary.hides(path)
        return call.place.show(path) if wanted else None

    return select


def _expand_braces(pattern: str) -> list[str]:
    head, opened, rest = pattern.partition("{")
    choices, closed, tail = rest.partition("}")
    if not (opened and closed and "," in choices) or pattern.count(",") > 24:
        return [pattern]
    return [head + choice + ending for choice in choices.split(",") for ending in _expand_braces(tail)]


async def _folder_and_name(call: CallContext) -> tuple[str, str]:
    async with opened(call) as (worker, path):
        try:
            await worker.list_folder(path)
        except NotADirectoryError:
            return os.path.dirname(path), "./" + os.path.basename(path)
    return path, "."


class _SearchArguments(Arguments):
    pattern: str
    path: str = "."


class GrepArguments(_SearchArguments):
    glob: str | None = None
    ignore_case: bool = False


class GrepTool(Tool[GrepArguments]):
    name = "grep"
    description = "Search file contents for a regular expression, skipping ignored files. glob selects files."
    arguments = GrepArguments
    aliases = {**PATH_ALIASES, "ignoreCase": "ignore_case", "include": "glob"}  # noqa: RUF012
    read_only = True

    def subject(self, args: GrepArguments) -> str:
        return f"{args.pattern} in {args.path}"

    def effects(self, args: GrepArguments, place: Place) -> Sequence[Effect]:
        return [Read(place.target(args.path))]

    async def run(self, args: GrepArguments, call: CallContext) -> Output:
        folder, name = await _folder_and_name(call)
        query = f"-n {'-i' * args.ignore_case} -e {shlex.quote(args.pattern)} -- {shlex.quote(name)}"
        ripgrep = f"rg --no-config --no-messages --hidden -g '!.git' -H -0 --field-match-separator '\\x00' {query}"
        git = f"git {_NO_MONITOR} grep --no-index {'--exclude-standard' * (name == '.')} -I -z -P {query}"
        output, code, note = await _list(_first_of(call, rg=ripgrep, git=git), folder, call)
        select, rows = _selector(args.glob, folder, call), []
        shown: dict[str, str | None] = {}
        for file, number, line in (row for text in output.split("\n") if len(row := text.split("\0", 2)) == 3):
            if file not in shown:
                shown[file] = select(file)
            if shown[file] and number.isdigit():
                rows.append((shown[file], int(number), line[:_LONGEST_MATCH] + "…" * (len(line) > _LONGEST_MATCH)))
        if code > 1 and "\0" not in output and output.strip():
            raise ToolError(f"The search failed: {output.strip()}")
        return Output(
            (inert("\n".join(f"{file}:{n}:{line}" for file, n, line in sorted(rows))) or "No matches.") + note
        )


class FindTool(Tool[_SearchArguments]):
    name = "find"
    description = "Find files by a glob such as *.py or src/**/*.ts, skipping ignored files."
    arguments = _SearchArguments
    aliases = PATH_ALIASES
    read_only = True

    def subject(self, args: _SearchArguments) -> str:
        return f"{args.pattern} in {args.path}"

    def effects(self, args: _SearchArguments, place: Place) -> Sequence[Effect]:
        return [Read(place.target(args.path))]

    async def run(self, args: _SearchArguments, call: CallContext) -> Output:
        folder, name = await _folder_and_name(call)
        ripgrep = f"rg --no-config --no-messages --hidden -g '!.git' -0 --files -- {shlex.quote(name)}"
        # With -L and a pattern that nothing matches, git lists every file that is not ignored, in a repository or not.
        absent = os.urandom(16).hex()
        git = f"git {_NO_MONITOR} grep --no-index --exclude-standard -z -L -F -e {absent} -- {shlex.quote(name)}"
        output, _, note = await _list(_first_of(call, rg=ripgrep, git=git), folder, call)
        found = filter(None, map(_selector(args.pattern, folder, call), output.split("\0")[:-1]))
        return Output((inert("\n".join(sorted(found))) or "No files match.") + note)


def _first_of(call: CallContext, **scripts: str) -> str:
    """The script for the first program that is installed. One from the workspace could be anything, and is not used."""
    from rienda.environment.host import find_program

    for program, script in scripts.items():
        if path := find_program(program, call.boundary):
            return f"exec {shlex.quote(path)}{script.removeprefix(program)}"
    raise ToolError("Searching needs ripgrep or git, and neither is installed.")


class ListArguments(Arguments):
    path: str = "."


class ListTool(Tool[ListArguments]):
    name = "ls"
    description = "List a folder."
    arguments = ListArguments
    aliases = PATH_ALIASES
    read_only = True

    def effects(self, args: ListArguments, place: Place) -> Sequence[Effect]:
        return [Read(place.target(args.path))]

    async def run(self, args: ListArguments, call: CallContext) -> Output:
        async with opened(call) as (worker, path):
            return Output(inert("\n".join(await worker.list_folder(path))) or "The folder is empty.")
