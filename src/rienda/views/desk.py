"""Where an agent's approvals and questions wait for an answer, which any of its views may give."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, cast

from rienda import Answer
from rienda.core.entries import ApprovalRequest, Question
from rienda.core.errors import UsageError

Request = ApprovalRequest | Question
Reply = Answer | str | None
Asker = Callable[[Any], Awaitable[Reply]]

_NOBODY = Answer(False, unattended=True)


class _Waiting(NamedTuple):
    request: Request
    reply: asyncio.Future[Reply]
    asking: dict[asyncio.Future[Reply], "_View"]


class _View(NamedTuple):
    approver: Asker | None
    questioner: Asker | None


class Desk:
    """Give `approver` and `questioner` to the agent. The first answer wins, and the journal tells every view of it.

    A view that sends messages calls `answer`. One that shows a dialog is attached.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, _Waiting] = {}
        self._views: list[_View] = []
        self._closed = False

    @property
    def waiting(self) -> list[Request]:
        return [each.request for each in self._waiting.values() if not each.reply.done()]

    async def approver(self, request: ApprovalRequest) -> Answer:
        return cast("Answer", await self._wait(request))

    async def questioner(self, question: Question) -> str | None:
        return cast("str | None", await self._wait(question))

    def attach(
        self,
        approver: Callable[[ApprovalRequest], Awaitable[Answer]] | None = None,
        questioner: Callable[[Question], Awaitable[str | None]] | None = None,
    ) -> Callable[[], None]:
        """Until the returned function is called, these are asked as well, and cancelled if another view is first."""
        self._views.append(view := _View(approver, questioner))
        for waiting in self._waiting.values():
            self._ask(view, waiting)

        def detach() -> None:
            self._views = [other for other in self._views if other is not view]
            for waiting in self._waiting.values():
                for asking, asked in waiting.asking.items():
                    if asked is view:
                        asking.cancel()

        return detach

    def answer(self, request_id: str, reply: Reply) -> None:
        """An approval takes an `Answer`, and a question text or None. A reply that does not fit leaves it open."""
        if (waiting := self._waiting.get(request_id)) is None or waiting.reply.done():
            raise UsageError(f"{request_id!r} is not waiting for an answer; it may have been answered or withdrawn")
        request = waiting.request
        if isinstance(request, ApprovalRequest) != isinstance(reply, Answer):
            fitting = "approve" if isinstance(request, ApprovalRequest) else "answer"
            raise UsageError(f"{request_id!r} takes the command {fitting!r}")
        if isinstance(request, Question) and request.options and reply not in (None, *request.options):
            raise UsageError(f"the answer must be one of: {', '.join(request.options)}")
        waiting.reply.set_result(reply)

    def close(self) -> None:
        """Everyone has left: what is open, and all that follows, is declined."""
        self._closed = True
        for request in self.waiting:
            self.answer(request.id, _declined(request))

    async def _wait(self, request: Request) -> Reply:
        if self._closed:
            return _declined(request)
        waiting = self._waiting[request.id] = _Waiting(request, asyncio.get_running_loop().create_future(), {})
        try:
            for view in self._views:
                self._ask(view, waiting)
            return await waiting.reply
        finally:
            del self._waiting[request.id]
            for asking in waiting.asking:
                asking.cancel()

    def _ask(self, view: _View, waiting: _Waiting) -> None:
        def answered(asking: asyncio.Future[Reply]) -> None:
            error = None if asking.cancelled() else asking.exception()
            if asking.cancelled() or waiting.reply.done():
                return
            if error:  # for the agent, which counts it as no
                waiting.reply.set_exception(error)
            else:
                waiting.reply.set_result(asking.result())

        if asker := view.approver if isinstance(waiting.request, ApprovalRequest) else view.questioner:
            asking = asyncio.ensure_future(asker(waiting.request))
            asking.add_done_callback(answered)
            waiting.asking[asking] = view


def _declined(request: Request) -> Reply:
    return _NOBODY if isinstance(request, ApprovalRequest) else None
