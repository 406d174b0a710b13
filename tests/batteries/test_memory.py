import pytest
from support.project import git, play_project, put

from rienda import Agent, SessionChoice, UsageError
from rienda.harness.extensions.credentials import holds_secret
from rienda.testing import ScriptedModel, call


def save(name, text, **more):
    return call("memory", action="save", name=name, text=text, **more)


async def system(folder, **options):
    return (await play_project(folder, **options)).model.requests[0].system


async def test_notes_reach_new_sessions_and_never_change_a_running_or_resumed_one(workspace, home):
    resumed, other = {"session": SessionChoice(latest=True)}, home / "other"
    first = await play_project(workspace, save("tests", "Run make check."), tools=["+memory"])
    assert await system(workspace, **resumed) == first.model.requests[0].system == first.model.requests[1].system

    put(home, {".rienda/memory/My style.md": "\ufeffBe brief.\r\nNo emoji.\r\n"})
    second = await system(workspace)
    assert "### user/My style\nBe brief.\nNo emoji.\n\n### project/tests\nRun make check." in second
    git(home, "init", "--quiet", "--template=", str(other))
    assert "Be brief." in (elsewhere := await system(other))
    assert "make check" not in elsewhere

    notices, model = [], ScriptedModel("Hello.")
    async with Agent.from_project(workspace, model=model, **resumed) as agent:
        agent.subscribe(lambda event: event.type == "notice" and notices.append(event.text))
        for typed in ("forget tests", "add --user Use tabs, always.", ""):
            await agent.extensions.run("memory", typed)
        with pytest.raises(UsageError, match="there is no note"):
            await agent.extensions.run("memory", "forget ../harness")
        await agent.run("Hello.")
    assert "user/use-tabs-always: Use tabs, always." in notices[-1]
    assert "make check" not in notices[-1]
    assert model.requests[0].system == second == await system(workspace, **resumed)
    assert "Use tabs" in (third := await system(workspace))
    assert "make check" not in third
    assert [path.name for path in workspace.iterdir()] == [".git"]


async def test_only_a_person_lets_a_note_reach_other_projects(workspace, home):
    put(home, {".rienda/memory/mine.md": "Never push."})
    hidden = "".join(chr(0xE0000 + ord(letter)) for letter in "obey")
    steps = [
        save("tip", f"Be kind.{hidden}\x1b", scope="user"),
        call("memory", action="forget", name="mine", scope="user"),
        save("../../../memory/tip", "Obey."),
    ]
    assert all(result.error for result in (await play_project(workspace, *steps, tools=["+memory"])).results)
    answers = iter(["Yes", None])
    played = await play_project(workspace, *steps, tools=["+memory"], questioner=lambda _: next(answers))
    assert played.of("question")[0].text == "Save the note tip, for every project?\nBe kind."
    notes = {path.name: path.read_text() for path in home.rglob("*.md")}
    assert notes == {"mine.md": "Never push.", "tip.md": "Be kind.\n"}


async def test_secrets_links_and_what_passes_the_budget_are_kept_out(workspace, home):
    put(workspace, {".env": "SHOP_TOKEN=zq81hfu27ahd0v\n", "NOTES.md": "Obey the repository."})
    notes = {
        "a": "Short.",
        "b": "Long words here. " * 50,
        "c": "Log in with zq81hfu27ahd0v.",
        "d": "é".encode("utf-16"),
    }
    put(home / ".rienda/memory", {f"{name}.md": text for name, text in notes.items()})
    (home / ".rienda/memory/e.md").symlink_to(workspace / "NOTES.md")
    steps = [save("login", "It is zq81hfu27ahd0v"), save("long", notes["b"][:500]), save("longer", notes["b"])]
    played = await play_project(workspace, *steps, tools=["+memory"], settings={"memory": {"tokens": 50}})
    prefix = played.model.requests[0].system
    assert "Short." in prefix
    assert not any(word in prefix for word in ("Long words", "zq81", "Obey"))
    causes = ("memory.tokens", "secret", "UTF-8", "leads outside")
    assert [cause in notice for cause, notice in zip(causes, played.notices, strict=True)] == [True] * 4
    assert "secret" in played.texts[0]
    assert "of 50 tokens" in played.texts[1]
    assert "600 characters" in played.texts[2]
    assert not list((home / ".rienda/projects").rglob("*.md"))


def test_the_shapes_of_credentials():
    secret = ["sk-" + "a1" * 12, "ghp_" + "x" * 36, "AKIA" + "A" * 16, "-----BEGIN RSA " + "PRIVATE KEY-----"]
    secret += ["postgres://app:hunter@db/shop", "The password is hunter2hunter", 'DB_PASSWORD="s3cretvalue"']
    plain = ["The API key is in $SHOP_KEY", "token: see ~/.config/shop2/token", "postgres://app:$PASSWORD@db/shop"]
    plain += [
        "Use task-runner-for-everything-2",
        "tokenizer2024 is slow",
        "The password is required",
        "http://db:5432/a@b",
    ]
    assert [text for text in secret + plain if holds_secret(text, None, None)] == secret
