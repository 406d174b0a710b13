"""What the tools do for one call. They hold the host's rights, so they reach only what the model's boundary does, and
take no fact from a file that the model could have written."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rienda import Agent, CallContext, ExtensionAPI, Output, ToolError
from rienda.apps.library import changes, facts
from rienda.apps.library.adding import add, receive
from rienda.apps.library.asking import with_answers
from rienda.apps.library.checking import CONDITIONS
from rienda.apps.library.facts import NAMES, Facts
from rienda.apps.library.files import LARGEST, too_large
from rienda.apps.library.library import CATALOGUE, INBOX, TAXONOMY, Library
from rienda.apps.library.outcomes import Added, Outcome
from rienda.apps.library.reading import read
from rienda.apps.library.words import Damaged, Words, flat
from rienda.core.errors import UsageError
from rienda.core.messages import UserMessage
from rienda.tools.files import judged_path, opened

if TYPE_CHECKING:
    from rienda.apps.library.extension import AddArguments, SearchArguments

_FOR_THE_PERSON = (
    "What is not saved stays in inbox/. Tell the user why. Only they can give a missing fact or approve a topic: "
    "here when asked, or with `rienda library serve`. Do not work around it."
)


class Assistant:
    """`opened` is when the session began, in nanoseconds."""

    def __init__(self, api: ExtensionAPI, root: str, call: CallContext, opened: int) -> None:
        self._api, self._library, self._call, self._opened = api, Library(root), call, opened
        if call.boundary.elsewhere:
            raise ToolError("The library's tools do not work on another machine. Use `rienda library` there.")
        if hidden := next(filter(self._is_hidden, (CATALOGUE, TAXONOMY)), None):
            raise ToolError(f"{hidden} is hidden from the model, so the library's tools cannot be used.")

    async def add(self, args: AddArguments) -> Output:
        library = self._library
        with self._as_tool_errors():
            await asyncio.to_thread(changes.recover, library)
            outcomes = [await self._add(name) for name in await self._names(args)]
        lines = [f"{INBOX}/{outcome.file}: {library.say(outcome.reason)}" for outcome in outcomes]
        saved = [isinstance(outcome, Added) for outcome in outcomes]
        lines += [f"Checked: {'; '.join(map(library.say, CONDITIONS.values()))}."] * any(saved)
        lines += [_FOR_THE_PERSON] * (not all(saved))
        return Output("\n".join(lines) or "inbox/ is empty: nothing was saved.", error=not all(saved))

    async def search(self, args: SearchArguments) -> Output:
        from rienda.apps.library.search import Filters, Finder
        from rienda.apps.library.search.commands import render

        loop, ended = asyncio.get_running_loop(), threading.Event()

        def report(doing: Words, share: float | None) -> None:
            if ended.is_set():  # a thread cannot be cancelled, so it ends itself
                raise asyncio.CancelledError
            if share is None:
                loop.call_soon_threadsafe(self._api.notify, self._library.say(doing))
            else:
                loop.call_soon_threadsafe(self._api.set_status, f"{self._library.say(doing)} ({share:.0%})")

        def find() -> str:
            changes.recover(self._library)
            filters = Filters(args.topic, args.type, args.since, args.until)
            found = Finder(self._library, report=report).search(args.query, args.count, filters)
            visible = [hit for hit in found.hits if not (self._is_hidden(hit.card) or self._is_hidden(hit.original))]
            return render(self._library, replace(found, hits=visible))

        try:
            with self._as_tool_errors():
                return Output(await asyncio.to_thread(find))
        finally:
            ended.set()
            self._api.set_status("")

    async def _names(self, args: AddArguments) -> list[str]:
        """Those in the inbox to add. What is not there yet is put there."""
        library, inbox = self._library, f"{self._library.root}/{INBOX}"
        if args.pasted_from:
            text = self._pasted(args.pasted_from.strip(), args.pasted_to.strip()).encode()
            title = facts.settle(read(text), Facts())[0].title.replace("/", " ")
            return [await asyncio.to_thread(receive, library, f"{'-'.join(title.lower().split()[:8])}.md", text)]
        path = judged_path(self._call)
        if path == inbox:
            names = [name for name in library.pending() if not self._is_hidden(f"{INBOX}/{name}")]
        elif os.path.dirname(path) == inbox and library.files.stat(f"{INBOX}/{os.path.basename(path)}"):
            names = [os.path.basename(path)]
        else:
            return [await self._bring()]
        for name in filter(self._may_be_the_models, names):
            with contextlib.suppress(Damaged):  # the add will say why it cannot be read
                await self._confirm(f"{INBOX}/{name}", library.files.read(f"{INBOX}/{name}"))
        return names

    async def _add(self, name: str) -> Outcome:
        attempt = partial(add, self._library, name, agents=self._drafter)
        return await with_answers(self._library, attempt, self._api.ask, Facts())

    def _drafter(self, instructions: str) -> AbstractAsyncContextManager[Agent]:
        """A child, so that it has the session's model and spends within the run's limits."""
        return self._api.child("card", tools=[], read_only=True, instructions=instructions)

    async def _bring(self) -> str:
        """Copies a file to the inbox. The sandbox reads it, as it does for `read`."""
        async with opened(self._call) as (worker, path):
            if not (window := await worker.read(path, LARGEST)).reaches_end:
                raise too_large(path)
        await self._confirm(self._call.place.show(path), window.data)
        return await asyncio.to_thread(receive, self._library, path, window.data)

    def _pasted(self, first: str, last: str) -> str:
        """Cut from the person's own message, so the model can neither retype nor amend it."""
        stretch = re.compile(rf"(?m:^[#*\- ]*)?{re.escape(first)}.*{re.escape(last)}[^\n]*", re.DOTALL)
        said = [one.text for one in self._api.context if isinstance(one, UserMessage) and one.source == "person"]
        for text in reversed(said):
            if first in text and last in text and (found := stretch.search(text)):
                return f"{found[0]}\n"
        raise ToolError("No message of the user has those words. Copy a few of them exactly, from within one line.")

    def _may_be_the_models(self, name: str) -> bool:
        boundary, found = self._call.place.sandbox.boundary, self._library.files.stat(f"{INBOX}/{name}")
        protected = boundary.enforced and boundary.shield(f"{self._library.root}/{INBOX}/{name}")
        return bool(found and found.st_ctime_ns >= self._opened and not protected)

    async def _confirm(self, shown: str, data: bytes) -> None:
        say, (known, _) = self._library.say, facts.settle(read(data), Facts())
        stated = "".join(f"\n  {say(NAMES[field])}: {value}" for field in NAMES if (value := getattr(known, field)))
        es = f"¿Es {flat(shown)} una transcripción tuya que quieres guardar, con los datos que trae?{stated}"
        question = say(es, f"Is {flat(shown)} a transcript of yours to save, with the facts that it has?{stated}")
        if await self._api.ask(question, [yes := say("Sí", "Yes"), "No"]) != yes:
            raise ToolError(
                f"The user has not confirmed that {shown} is theirs, so nothing was saved. "
                "They can put it in inbox/ themselves, and run `rienda library add`."
            )

    def _is_hidden(self, path: str) -> bool:
        return self._call.boundary.hides(f"{self._library.root}/{path}")

    @contextlib.contextmanager
    def _as_tool_errors(self) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            raise ToolError(self._library.say(error.words)) from None
        except UsageError as error:
            raise ToolError(str(error)) from None
