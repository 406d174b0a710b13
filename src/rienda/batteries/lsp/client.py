"""The conversation with one process of a language server. What it asks for, it gets only if that is harmless."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from rienda import ToolError
from rienda.batteries.lsp.protocol import (
    CAPABILITIES,
    Abilities,
    Greeting,
    Progress,
    Published,
    Sections,
    path_of,
    uri_of,
)
from rienda.batteries.lsp.source import Source
from rienda.batteries.lsp.table import Choice, language
from rienda.batteries.servers.channel import Channel, Message

if TYPE_CHECKING:
    from rienda import Piped

T = TypeVar("T")

_MOST_OPEN = _MOST_TASKS = 32
_NO_SUCH_METHOD = -32601
_ASK_AGAIN = (-32801, -32802)  # the content has changed, or the server cancelled the request
_ACKNOWLEDGED = ("client/registerCapability", "client/unregisterCapability", "window/workDoneProgress/create")


class Client:
    """`shown` are the open documents, the latest last. `published` holds only what was pushed since each was sent."""

    def __init__(self, choice: Choice, program: AbstractAsyncContextManager[Piped]) -> None:
        self._choice = choice
        self._folders = [{"uri": uri_of(choice.root), "name": os.path.basename(choice.root)}]
        self._versions: dict[str, int] = {}
        self._outdated: set[str] = set()
        self._gives_versions = False
        self._busy_with: set[int | str] = set()
        self.channel = Channel(choice.name, program, self._receive)
        self.abilities = Abilities()
        self.shown: dict[str, Source] = {}
        self.published: dict[str, Published] = {}

    async def initialize(self) -> None:
        entry = self._choice.entry
        hello = {
            "processId": None,
            "clientInfo": {"name": "rienda"},
            "rootUri": self._folders[0]["uri"],
            "workspaceFolders": self._folders,
            "capabilities": CAPABILITIES,
            "initializationOptions": entry.options,
        }
        self.abilities = (await self.request("initialize", hello, Greeting)).capabilities
        self.notify("initialized", {})
        self.notify("workspace/didChangeConfiguration", {"settings": entry.settings})

    async def request(self, method: str, params: Message, shape: type[T] | Any) -> T:
        """Raises ToolError for a refusal, and for an answer of another shape."""
        while True:
            number = next(self.channel.numbers)
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            reply = await self.channel.exchange(number, request)
            if not isinstance(error := reply.get("error"), dict):
                return self.channel.shaped(reply.get("result"), shape)
            if error.get("code") not in _ASK_AGAIN:
                raise ToolError(f"{self.channel.name} refused: {error.get('message')}")
            await asyncio.sleep(0.05)

    async def ask(self, method: str, params: Message, shape: type[T] | Any) -> T:
        """A request about the whole project, of which a server that is loading or indexing knows only a part."""
        while True:
            await self.channel.until(lambda: not self._busy_with)
            answer: T = await self.request(method, params, shape)
            if not self._busy_with:
                return answer

    def notify(self, method: str, params: Message) -> None:
        self.channel.send({"jsonrpc": "2.0", "method": method, "params": params})

    def source(self, data: bytes) -> Source:
        return Source(data, self.abilities.position_encoding)

    def show(self, path: str, data: bytes) -> Source:
        """Has the server take `data` for that file's content."""
        old = self.shown.pop(path, None)
        self.shown[path] = source = old if old and old.data == data else self.source(data)
        if source is not old:
            self._outdated = set(self.shown)
            self._send_text(path, is_open=old is not None)
        return source

    def have_checked_again(self, paths: Collection[str]) -> None:
        """What was pushed for a file may predate a change to another. Opening it again is what every server answers."""
        for path in self._outdated.intersection(paths):
            self.notify("textDocument/didClose", {"textDocument": {"uri": uri_of(path)}})
            self._send_text(path, is_open=False)

    def forget(self, path: str) -> None:
        """The server goes back to what is on disk."""
        del self.shown[path], self._versions[path]
        self.published.pop(path, None)
        self.notify("textDocument/didClose", {"textDocument": {"uri": uri_of(path)}})

    def forget_the_oldest(self) -> None:
        for path in list(self.shown)[:-_MOST_OPEN]:
            self.forget(path)

    def _send_text(self, path: str, *, is_open: bool) -> None:
        self._versions[path] = next(self.channel.numbers)
        self._outdated.discard(path)
        self.published.pop(path, None)
        document, text = {"uri": uri_of(path), "version": self._versions[path]}, self.shown[path].text
        if is_open:
            self.notify("textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})
        else:
            document |= {"languageId": language(self._choice.entry, path) or "", "text": text}
            self.notify("textDocument/didOpen", {"textDocument": document})

    def _keep(self, pushed: Published) -> None:
        """From a server that gives versions, a list without one only clears a file that was closed."""
        self._gives_versions |= pushed.version is not None
        path = path_of(pushed.uri) or ""
        if path in self.shown and (pushed.version == self._versions[path] or not self._gives_versions):
            self.published[path] = pushed

    def _receive(self, message: Message) -> None:
        method, params = message.get("method"), message.get("params")
        if method is None:
            self.channel.answer(message.get("id"), message)
        elif "id" in message:
            self.channel.send({"jsonrpc": "2.0", "id": message["id"], **self._reply(method, params)})
        elif method == "$/progress":
            progress = msgspec.convert(params, Progress)
            if progress.value.kind == "begin" and len(self._busy_with) < _MOST_TASKS:
                self._busy_with.add(progress.token)
            elif progress.value.kind == "end":
                self._busy_with.discard(progress.token)
        elif method == "textDocument/publishDiagnostics":
            self._keep(msgspec.convert(params, Published))

    def _reply(self, method: object, params: object) -> Message:
        if method == "workspace/configuration":
            return {"result": [self._setting(item.section) for item in msgspec.convert(params, Sections).items]}
        if method == "workspace/workspaceFolders":
            return {"result": self._folders}
        if method == "workspace/applyEdit":
            return {"result": {"applied": False, "failureReason": "only a rename that was asked for may write"}}
        if method in _ACKNOWLEDGED:
            return {"result": None}
        return {"error": {"code": _NO_SUCH_METHOD, "message": "not supported"}}

    def _setting(self, section: str | None) -> object:
        value: object = self._choice.entry.settings
        for key in section.split(".") if section else ():
            value = value.get(key) if isinstance(value, dict) else None
        return value
