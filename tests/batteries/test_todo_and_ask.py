from support.project import play, rienda
from support.provider import Say

from rienda.testing import call


async def test_a_batch_is_applied_whole_or_not_at_all():
    played = await play(
        None,
        call("todo", add=["Read\nit", "Fix it", "Test it"], start=[1]),
        call("todo", add=["Ship it"], done=[1, 9]),
        call("todo", add=["x"] * 50),
        call("todo", add=["Ship it"], done=[1], start=[2], drop=[3]),
        tools=["todo"],
    )
    assert played.texts[0] == "[>] 1. Read it\n[ ] 2. Fix it\n[ ] 3. Test it"
    assert [text.partition(":")[0] for text in played.texts[1:3]] == ["Nothing was changed"] * 2
    assert played.of("custom")[-1].data == {
        "version": 1,
        "items": (
            {"id": 1, "text": "Read it", "status": "completed"},
            {"id": 2, "text": "Fix it", "status": "in_progress"},
            {"id": 4, "text": "Ship it", "status": "pending"},
        ),
    }
    assert played.of("status")[-1].text == "to-do 1/3: Fix it"
    assert len(played.of("user")) == 1  # while the list is in sight, nothing is repeated


async def test_a_question_gets_an_option_other_words_or_no_answer():
    answers = iter(["Red", "Something else…", "Teal", None])
    question = call("ask", question="Which colour?", options=["Red", "Blue", "Red", " "])
    played = await play(
        None, *[question] * 3, call("ask", question=" "), tools=["ask"], questioner=lambda _: next(answers)
    )
    assert played.texts[:2] == ["The user answered: Red", "The user answered: Teal"]
    assert played.texts[2].startswith("The user gave no answer")
    assert played.results[3].error
    assert played.of("question")[0].options == ("Red", "Blue", "Something else…")
    assert (await play(None, question, tools=["ask"])).texts[0].startswith("Nobody is here")


def test_none_of_them_is_imported_until_it_is_used(workspace, provider, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    provider.play(Say("Hello."))
    imported = rienda(workspace, "-p", "Hello").stderr
    assert "rienda.engine.loop" in imported
    assert "rienda.batteries" not in imported
    assert "rienda.engine.until" not in imported
