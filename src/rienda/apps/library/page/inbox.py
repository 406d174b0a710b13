"""The files that wait, what each needs from the person, and the adds under way, which take turns."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from rienda.apps.library import adding, curating
from rienda.apps.library.drafting import Progress
from rienda.apps.library.facts import Facts
from rienda.apps.library.library import CARDS, CATALOGUE, INBOX, REGISTER, TAXONOMY, Library
from rienda.apps.library.outcomes import Added, Missing, Outcome, Refused, Unapproved
from rienda.apps.library.page.connection import Connection
from rienda.apps.library.words import Damaged
from rienda.core.errors import RiendaError
from rienda.core.events import Value

_REDONE = f"{CARDS}/"  # begins the name of a card that is being drafted again, as no name in the inbox can
_Stamp = tuple[object, ...]


class Answers(Value):
    """The person's own words about a file. A topic that the taxonomy lacks is thereby approved."""

    file: str
    given: Facts = Facts()
    topics: tuple[str, ...] = ()


class Inbox:
    def __init__(self, library: Library, connection: Connection) -> None:
        self._library, self._connection = library, connection
        self._turn, self._tasks = asyncio.Lock(), set[asyncio.Task[None]]()
        self._working: dict[str, tuple[int, int]] = {}  # the model's readings done, and in all; (0, 0) is queued
        self._given: dict[str, tuple[_Stamp, Facts]] = {}
        self._ended: dict[str, tuple[_Stamp, Outcome]] = {}  # what the disk cannot tell: successes and failed drafts
        self._examined: dict[str, tuple[_Stamp, Outcome | None]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._working)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def add(self, answers: Answers) -> None:
        library, file, agents = self._library, answers.file, self._connection.agents
        if file in self._working:
            return
        topics = [await asyncio.to_thread(curating.approve_topic, library, topic) for topic in answers.topics]
        if file.startswith(_REDONE):
            id = file.removeprefix(_REDONE)
            self._start(file, partial(curating.redo, library, id, topics=topics, agents=agents))
            return
        self._given[file] = self._stamp(file), (given := answers.given.over(self._told(file)))
        self._ended.pop(file, None)
        obstacle = await asyncio.to_thread(self._examine, file)
        work = partial(adding.add, library, file, given=given, topics=topics, agents=agents)
        if isinstance(obstacle, Missing | Refused):
            await work()  # needs no model, so it waits for no turn: it only writes the reason in the register
        elif topics or self._connection.model or await self._connection.look():
            self._start(file, work)

    async def redo(self, id: str) -> None:
        await self.add(Answers(_REDONE + id))

    async def set_aside(self, file: str) -> str:
        self._ended.pop(file, None)
        if file.startswith(_REDONE):
            return self._library.say("La ficha se queda como estaba.", "The card stays as it was.")
        path = await asyncio.to_thread(curating.set_aside, self._library, file)
        return self._library.say(f"El archivo no se ha borrado: está en {path}.", f"Not deleted: it is at {path}.")

    def forget(self, id: str) -> None:
        for file, (_, outcome) in list(self._ended.items()):
            if isinstance(outcome, Added) and outcome.entry.id == id:
                del self._ended[file]

    async def listed(self) -> list[dict[str, Any]]:
        working, ended = dict(self._working), dict(self._ended)

        def item(file: str) -> dict[str, Any]:
            if file in working:
                return {"status": "working", "part": working[file][0] + 1, "parts": working[file][1]}
            stamp, outcome = ended.get(file, (None, None))
            return self._shown(outcome if stamp == self._stamp(file) else self._examine(file))

        def items() -> list[dict[str, Any]]:
            kept = [file for file, (stamp, _) in ended.items() if stamp == self._stamp(file)]
            files = dict.fromkeys([*kept, *working, *self._library.pending()])
            return [{"file": file, "name": file.removeprefix(_REDONE), **item(file)} for file in files]

        return await asyncio.to_thread(items)

    def _start(self, file: str, work: Callable[..., Awaitable[Outcome]]) -> None:
        def progress(done: int, parts: int) -> None:
            self._working[file] = done, parts

        if file not in self._working:
            progress(0, 0)
            self._tasks.add(task := asyncio.create_task(self._run(file, work, progress)))
            task.add_done_callback(self._tasks.discard)

    async def _run(self, file: str, work: Callable[..., Awaitable[Outcome]], progress: Progress) -> None:
        try:
            async with self._turn:
                progress(0, 1)
                outcome = await work(progress=progress)
        except Damaged as error:
            outcome = Refused(file, "damaged", error.words)
        except RiendaError as error:
            outcome = Refused(file, "draft", self._connection.failed(error))
        finally:
            del self._working[file]
        self._ended.pop(file, None)
        if file.startswith(_REDONE) or not isinstance(outcome, Missing | Unapproved):
            self._ended[file] = self._stamp(file), outcome

    def _stamp(self, file: str, folder: str = f"{INBOX}/") -> _Stamp:
        found = self._library.files.stat(folder + file)
        return (found.st_ino, found.st_size, found.st_mtime_ns) if found else ()

    def _told(self, file: str) -> Facts:
        """What was said of one file does not hold for another that takes its name."""
        stamp, given = self._given.get(file, (None, Facts()))
        return given if stamp == self._stamp(file) else Facts()

    def _examine(self, file: str) -> Outcome | None:
        """Again only when something that the answer rests on has changed."""
        given, registers = self._told(file), (self._stamp(name, "") for name in (CATALOGUE, TAXONOMY, REGISTER))
        stamp = (self._stamp(file), given, *registers)
        if (known := self._examined.get(file)) is None or known[0] != stamp:
            self._examined[file] = known = stamp, adding.examine(self._library, file, given)
        return known[1]

    def _shown(self, outcome: Outcome | None) -> dict[str, Any]:
        say = self._library.say
        match outcome:
            case Added():
                return {"status": "added", "entry": outcome.entry}
            case Missing():
                gaps = {gap.field: {"reason": say(gap.reason), "options": gap.options} for gap in outcome.gaps}
                return {"status": "missing", "known": outcome.known, "gaps": gaps}
            case Unapproved(proposed=proposed, draft=draft):
                return {
                    "status": "unapproved",
                    "proposed": proposed,
                    "drafted": [*proposed, *draft.temas],
                    "idea": draft.idea,
                }
            case Refused(cause=cause):
                return {
                    "status": "refused",
                    "reason": say(outcome.reason),
                    "hopeless": cause in ("duplicate", "unreadable"),
                }
        return {"status": "ready"}
