"""`grep`, `find` and `ls`, for rosters that do without a shell. They run in the sandbox, and skip hidden files."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from rienda.core.effects import Effect, Read
from rienda.core.globs import Glob
from rienda.core.text import inert, plural
from rienda.tools.contract import READS_FILES, Arguments, CallContext, Output, Place, Tool, ToolError
from rienda.tools.files import PATH_ALIASES, opened, visible_names

_LONGEST_MATCH = 500
_ROOM_FOR_NAMES = 16  # `find` picks from the names of all files, and 50,000 of them take 4 MB
_BINARY_REMARKS = r'(?:[^\0]*\(found "\\0" byte around offset \d+\)\n)?+'  # ripgrep prints them among the matches
_MATCH = re.compile(_BINARY_REMARKS + r"([^\0]*)\0(\d+)\0([^\n]*)\n?")  # a name may hold a line feed
# These flags make the two programs see the same files and print the same form, whatever their configuration says.
_RIPGREP = "--no-config --no-messages --hidden --no-ignore-dot --no-require-git -g '!.git' -E none -0"
_GIT = "-c core.fsmonitor=false -c grep.fullName=false -c grep.column=false"
_GIT_GREP = f"{_GIT} --literal-pathspecs grep --no-index --no-color -z"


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


async def _list(script: str, folder: str, call: CallContext, room: int = 1) -> tuple[str, int, str]:
    """What the script printed, its exit code, and a note if there was more. `room` multiplies what is kept."""
    listing = _Start(call.output.keep * room)
    outcome = await call.place.sandbox.run(script, folder, listing, call.boundary)
    note = "\n[The listing was cut short (limits.artifact_mb). Narrow the search.]" if listing.cut else ""
    return os.fsdecode(bytes(listing.data)), outcome.code, note


def _selector(glob: str | None, folder: str, call: CallContext) -> Callable[[str], str | None]:
    """From a name in a listing of `folder` to how it is shown, or None if it is left out."""
    patterns = [Glob.parse(pattern, folder) for pattern in _expand_braces(glob or "**")]

    def select(name: str) -> str | None:
        path = os.path.normpath(os.path.join(folder, name))
        wanted = any(pattern.matches(path) for pattern in patterns) and not call.boundary.hides(path)
        return _printable(call.place.show(path)) if wanted else None

    return select


def _printable(name: str) -> str:
    """A name with control characters is shown as JSON spells it, so it takes one line and can be sent back."""
    return re.sub(r"[\0-\x1f\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", name)


def _expand_braces(pattern: str) -> list[str]:
    head, opened, rest = pattern.partition("{")
    choices, closed, tail = rest.partition("}")
    if not (opened and closed and "," in choices) or pattern.count(",") > 24:
        return [pattern]
    return [head + choice + ending for choice in choices.split(",") for ending in _expand_braces(tail)]


async def _search(ripgrep: str, git: str, call: CallContext, room: int = 1) -> tuple[str, str, int, str]:
    """Runs either program, with its arguments, on the call's path. Returns the folder that it ran in, and `_list`."""
    async with opened(call) as (worker, folder):
        try:
            await worker.list_folder(folder)
            name = "."
        except NotADirectoryError:
            await worker.read(folder, 0)  # which refuses a pipe, where a search would wait
            folder, name = os.path.dirname(folder), "./" + os.path.basename(folder)
    # What the model names is searched even if it is ignored.
    everything = name != "." or await _is_ignored(folder, call)
    if program := _program("rg", call):
        command = f"{program} {_RIPGREP} {'--no-ignore' * everything} {ripgrep}"
    elif program := _program("git", call):
        command = f"{program} {_GIT_GREP} {'--exclude-standard' * (not everything)} {git}"
    else:
        raise ToolError("Searching needs ripgrep or git, and neither is installed.")
    # A warning in the listing would pass for the start of a name, so warnings are held until the end.
    run = f"LC_ALL=C.UTF-8 {command} -- {shlex.quote(name)}"
    script = f'{{ errors=$({run} 2>&1 >&3); code=$?; }} 3>&1; ((code > 1)) && printf %s "$errors"; exit $code'
    return folder, *await _list(script, folder, call, room)


async def _ignored(words: str, folder: str, call: CallContext) -> list[str]:
    """Those of the shell's `words` that are paths which git ignores."""
    if (git := _program("git", call)) is None:
        return []
    script = f"printf '%s\\0' {words} | {git} {_GIT} check-ignore --no-index -z --stdin 2>/dev/null"
    return (await _list(script, folder, call))[0].split("\0")[:-1]


async def _is_ignored(folder: str, call: CallContext) -> bool:
    return folder != call.boundary.workspace and bool(await _ignored(shlex.quote(folder), folder, call))


def _program(name: str, call: CallContext) -> str | None:
    """Quoted for the shell. One from the workspace could be anything, and is not used."""
    return (path := call.place.sandbox.program(name)) and shlex.quote(path)


class _SearchArguments(Arguments):
    pattern: str
    path: str = "."


class GrepArguments(_SearchArguments):
    glob: str | None = None
    ignore_case: bool = False


_Query = TypeVar("_Query", bound=_SearchArguments)


class _SearchTool(Tool[_Query]):
    read_only = True
    labels = READS_FILES

    def subject(self, args: _Query) -> str:
        return f"{args.pattern} in {args.path}"

    def effects(self, args: _Query, place: Place) -> Sequence[Effect]:
        return [Read(place.target(args.path))]


class GrepTool(_SearchTool[GrepArguments]):
    name = "grep"
    description = "Search file contents for a regular expression, skipping ignored files. glob selects files."
    arguments = GrepArguments
    aliases = {**PATH_ALIASES, "ignoreCase": "ignore_case", "include": "glob"}  # noqa: RUF012

    async def run(self, args: GrepArguments, call: CallContext) -> Output:
        if "\0" in args.pattern or "\n" in args.pattern:
            raise ToolError("A pattern matches within one line, so it cannot hold a line feed or a NUL character.")
        # A line starts after a byte-order mark, and ends before its CR unless the pattern is about that.
        pattern = re.sub(r"^\^(?![*+?{])", "^(?:\ufeff)?", args.pattern)
        crlf = "$" in pattern and not re.search(r"\r|\\r|\\x\{?0?[dD]", pattern)
        flags = f"-n -H {'-i' * args.ignore_case}"
        ripgrep = f"{flags} {'--crlf' * crlf} --engine auto --field-match-separator '\\x00' -e {shlex.quote(pattern)}"
        git = f"{flags} -I -P -e {shlex.quote('(*ANYCRLF)' * crlf + pattern)}"
        folder, output, code, note = await _search(ripgrep, git, call)
        if code > 1 and "\0" not in output and output.strip():
            raise ToolError(f"The search failed: {inert(output).strip()}")
        select, rows, at = cache(_selector(args.glob, folder, call)), [], 0
        while match := _MATCH.match(output, at):
            (file, number, line), at = match.groups(), match.end()
            if shown := select(file):
                text = inert(line[:_LONGEST_MATCH].removeprefix("\ufeff").rstrip("\r").replace("\r", " "))
                rows.append((shown, int(number), text + "…" * (len(line) > _LONGEST_MATCH)))
        return Output(("\n".join(f"{file}:{n}:{line}" for file, n, line in sorted(rows)) or "No matches.") + note)


class FindTool(_SearchTool[_SearchArguments]):
    name = "find"
    description = "Find files by a glob such as *.py or src/**/*.ts, skipping ignored files."
    arguments = _SearchArguments
    aliases = PATH_ALIASES

    async def run(self, args: _SearchArguments, call: CallContext) -> Output:
        # With -L and a pattern that nothing matches, git lists every file that is not ignored, in a repository or not.
        folder, output, _, note = await _search("--files", f"-L -F -e {os.urandom(16).hex()}", call, _ROOM_FOR_NAMES)
        found = filter(None, map(_selector(args.pattern, folder, call), output.split("\0")[:-1]))
        return Output(("\n".join(sorted(found)) or "No files match.") + note)


class ListArguments(Arguments):
    path: str = "."


class ListTool(Tool[ListArguments]):
    name = "ls"
    description = "List a folder, skipping ignored files."
    arguments = ListArguments
    aliases = PATH_ALIASES
    read_only = True
    labels = READS_FILES

    def effects(self, args: ListArguments, place: Place) -> Sequence[Effect]:
        return [Read(place.target(args.path))]

    async def run(self, args: ListArguments, call: CallContext) -> Output:
        async with opened(call) as (worker, path):
            names = await visible_names(worker, path, call)
        ignored = set() if await _is_ignored(path, call) else set(await _ignored("./* ./.[!.]* ./..?*", path, call))
        shown = [_printable(name) for name in names if f"./{name.removesuffix('/')}" not in ignored]
        if len(shown) < len(names):
            shown.append(f"[And {plural(len(names) - len(shown), 'name')} that git ignores]")
        return Output("\n".join(shown) or "The folder is empty.")
