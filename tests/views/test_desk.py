import asyncio

import pytest

from rienda import Answer, ApprovalRequest, Question, UsageError
from rienda.views.desk import Desk

REQUEST = ApprovalRequest(id="a", tool="bash", subject="make", rule="ask", reason="it asks")
QUESTION = Question(id="q", extension="e", text="Which?", options=("red", "blue"))


class Dialog:
    def __init__(self):
        self.shown, self.gone, self.answer = asyncio.Event(), asyncio.Event(), asyncio.Future()

    async def __call__(self, _):
        self.shown.set()
        try:
            return await self.answer
        finally:
            self.gone.set()


@pytest.mark.parametrize("first", ["dialog", "message"])
async def test_the_first_answer_wins_and_the_other_views_are_taken_down(first):
    desk, early, late = Desk(), Dialog(), Dialog()
    desk.attach(early)
    asking = asyncio.create_task(desk.approver(REQUEST))
    await early.shown.wait()
    desk.attach(late)
    await late.shown.wait()
    assert desk.waiting == [REQUEST]
    late.answer.set_result(Answer(True)) if first == "dialog" else desk.answer("a", Answer(True))
    assert await asking == Answer(True)
    await early.gone.wait()
    with pytest.raises(UsageError, match="not waiting"):
        desk.answer("a", Answer(False))


async def test_a_view_that_leaves_or_an_answer_that_does_not_fit_settles_nothing():
    desk, dialog = Desk(), Dialog()
    detach = desk.attach(questioner=dialog)
    asking = asyncio.create_task(desk.questioner(QUESTION))
    await dialog.shown.wait()
    detach()
    await dialog.gone.wait()
    for wrong, cause in ((Answer(True), "takes the command 'answer'"), ("green", "one of: red, blue")):
        with pytest.raises(UsageError, match=cause):
            desk.answer("q", wrong)
    desk.answer("q", "blue")
    assert await asking == "blue"


async def test_a_closed_desk_declines_what_is_open_and_what_follows():
    desk = Desk()
    asking = asyncio.create_task(desk.approver(REQUEST))
    await asyncio.sleep(0)
    desk.close()
    assert await asking == await desk.approver(REQUEST) == Answer(False, unattended=True)
    assert await desk.questioner(QUESTION) is None
