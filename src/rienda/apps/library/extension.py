"""The library's two tools inside rienda. They run on the host, behind the gate; their work is imported when called."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from rienda import (
    Arguments,
    Block,
    CallContext,
    Effect,
    ExtensionAPI,
    Opaque,
    Output,
    Place,
    Read,
    Tool,
    ToolCall,
    Write,
)
from rienda.harness.folders import Folders
from rienda.harness.workspaces import default_workspace
from rienda.tools.contract import rename
from rienda.tools.files import PATH_ALIASES

if TYPE_CHECKING:
    from rienda.apps.library.assisting import Assistant


class AddArguments(Arguments):
    """There is no argument for a fact or a topic: the tool asks the person itself."""

    path: str = ""
    pasted_from: Annotated[str, Meta(description="If the user pasted it: its first words, headings included")] = ""
    pasted_to: Annotated[str, Meta(description="and its last words")] = ""


class SearchArguments(Arguments):
    query: str
    count: Annotated[int, Meta(ge=1, le=20)] = 5
    topic: str = ""
    type: str = ""
    since: str = ""
    until: str = ""


class _Host:
    def __init__(self, api: ExtensionAPI, root: str) -> None:
        self._api, self._root, self._opened = api, root, time.time_ns()

    def _assistant(self, call: CallContext) -> Assistant:
        from rienda.core.extras import require_extra

        require_extra("library", "the library")
        from rienda.apps.library.assisting import Assistant

        return Assistant(self._api, self._root, call, self._opened)


class AddTool(_Host, Tool[AddArguments]):
    name = "library_add"
    description = (
        "Save a transcript in the library: the file at `path`, text that the user pasted, or with no arguments all of "
        "inbox/. It reads the transcript, drafts and checks the card, and asks the user for whatever is missing."
    )
    arguments = AddArguments
    aliases = PATH_ALIASES

    def effects(self, args: AddArguments, place: Place) -> Sequence[Effect]:
        """The write is to the library as a whole: the rules on its files are for the model's own hands."""
        source = place.target(args.path or f"{self._root}/inbox")
        return [Read(source), Write(place.target(self._root)), Opaque(read_only=False, granted=True)]

    async def run(self, args: AddArguments, call: CallContext) -> Output:
        return await self._assistant(call).add(args)


class SearchTool(_Host, Tool[SearchArguments]):
    name = "library_search"
    description = (
        "Find an idea in the library's transcripts, in any words or language. Each quote is cut from its checked "
        "original. since and until are dates."
    )
    arguments = SearchArguments
    read_only = True

    def subject(self, args: SearchArguments) -> str:
        return args.query

    def effects(self, args: SearchArguments, place: Place) -> Sequence[Effect]:
        return [Read(place.target(f"{self._root}/fichas")), Opaque(read_only=True, granted=True)]

    async def run(self, args: SearchArguments, call: CallContext) -> Output:
        return await self._assistant(call).search(args)


def _keep_originals(root: str, call: ToolCall) -> Block | None:
    """`fichas` is protected as a whole, so this only spares the person a question whose answer is always no.

    A rule for the originals alone would take two mounts each, and the sandbox would take a new one for planted.
    """
    if call.name in ("write", "edit"):
        path = os.path.realpath(os.path.join(root, rename(call.arguments, PATH_ALIASES)["path"]))
        if fnmatchcase(os.path.relpath(path, root), "fichas/*/original.*"):
            return Block("an original is never changed")
    return None


def _keep_rienda_in_reach() -> None:
    """The library's check is `rienda library check`, and rienda may have been started by its full path."""
    path, own = os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)
    if os.path.exists(f"{own}/rienda") and not any(os.path.exists(f"{folder}/rienda") for folder in path.split(":")):
        os.environ["PATH"] = f"{path}:{own}"


def library(api: ExtensionAPI) -> None:
    """The extension, for an agent whose working folder is a library."""
    if api.project and api.project.workspace:
        _keep_rienda_in_reach()
        api.on("tool_call", partial(_keep_originals, api.project.cwd))
        api.add_tool(AddTool(api, api.project.cwd))
        api.add_tool(SearchTool(api, api.project.cwd))


def in_library(arguments: dict[str, Any], root: str) -> dict[str, Any]:
    """The keywords of `Agent.from_project`, for a session in the library at `root`.

    One made by hand has no harness.toml, and that of one within a larger repository is not read. Both get the policy
    and the check that `init` writes.
    """
    workspace = root if arguments["workspace"] else default_workspace(root, Folders.of_user())
    settings = arguments["settings"]
    if workspace and not (workspace == root and os.path.lexists(f"{root}/harness.toml")):
        usual = _usual_settings(os.path.relpath(root, workspace))
        settings = settings | usual | {"policy": settings.get("policy", {}) | usual["policy"]}
    own = [] if arguments["no_extensions"] else [library]
    return arguments | {"settings": settings, "extensions": [*own, *arguments.get("extensions", ())]}


def _usual_settings(folder: str) -> dict[str, Any]:
    """`folder` is the library's path from the workspace."""
    import shlex
    import tomllib
    from importlib.resources import files

    usual = tomllib.loads(files(__package__).joinpath("texts/harness.toml").read_text("utf-8").format(heading=""))
    if folder != ".":
        for patterns in usual["policy"].values():
            patterns[:] = [pattern.replace("./", f"./{folder}/") for pattern in patterns]
        for check in usual["checks"]:
            check["run"] = f"cd {shlex.quote(f'./{folder}')} && {check['run']}"
    return usual
