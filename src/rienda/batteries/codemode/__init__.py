"""`codemode`: a Python script that can do nothing but call tools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rienda import Arguments, Opaque, Output, Tool, require_extra

if TYPE_CHECKING:
    from rienda import CallContext, ExtensionAPI


class Code(Arguments):
    code: str


class Codemode(Tool[Code]):
    name = "codemode"
    description = (
        "Run a Python script. Each tool is an async function that takes keywords, returns its whole text, and raises "
        'RuntimeError if it fails: print(await bash(command="ls")). asyncio.gather runs calls together. You see only '
        "what is printed. Nothing is kept between scripts. It has json, re, math, datetime, collections and itertools, "
        "but no files, network, packages, yield, del or subclasses of built-ins."
    )
    arguments = Code
    needs_workspace = False
    forwards = True

    def __init__(self, api: ExtensionAPI) -> None:
        self._api = api

    def subject(self, args: Code) -> str:
        return args.code

    def effects(self, args: Code, place: object) -> Sequence[Opaque]:
        """None of its own: the gate judges each call that it makes."""
        return [Opaque(read_only=True, granted=True)]

    async def run(self, args: Code, call: CallContext) -> Output:
        from rienda.batteries.codemode.script import Script

        return await Script(self._api, call.output.feed).run(args.code)


def setup(api: ExtensionAPI) -> None:
    require_extra("codemode", "codemode")
    api.add_tool(Codemode(api))
