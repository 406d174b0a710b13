import os
import re

import pytest
from support.project import git, play_project, put

from rienda.harness.sessions import SessionChoice
from rienda.testing import call


def given(played):
    """The text of each context file in the last request, in order."""
    last = played.model.requests[-1]
    said = "\n".join([last.system, *(message.text for message in last.messages)])
    return re.findall(r'(?s)<instructions file="[^"]*">\n(.*?)\n</instructions>', said)


def left_out(played):
    """The cause for each file that a notice names, by the file's name."""
    found = (re.fullmatch(r"(.*) was not loaded: (.*)", notice) for notice in played.notices)
    return {os.path.basename(match[1]): match[2] for match in found if match}


async def test_the_users_file_comes_first_and_then_the_ancestors_down(home, workspace):
    put(home, {".rienda/AGENTS.md": "user", "AGENTS.md": "home"})
    put(workspace, {"AGENTS.md": "agents", "CLAUDE.md": "claude", "src/CLAUDE.md": "src", "docs/AGENTS.md": "docs"})
    assert given(await play_project(workspace / "src")) == ["user", "home", "agents", "claude", "src"]
    assert given(await play_project(workspace, context_files=False)) == []


async def test_deeper_files_arrive_once_when_their_folder_is_first_touched(workspace):
    put(workspace, {f"{name}/AGENTS.md": name for name in ("a", "a/b", "c", "d", "untouched")})
    put(workspace, {"a/b/one": "", "a/two": "", "d/three": ""})
    played = await play_project(
        workspace,
        call("read", path="a/b/one"),
        [call("read", path="a/two"), call("write", path="c/new/file", content="")],
        call("bash", command="cat d/three"),
    )
    assert given(played) == ["a", "a/b", "c", "d"]
    assert len({request.system for request in played.model.requests}) == 1


async def test_a_resumed_session_is_not_given_a_file_or_its_copy_again(workspace, tmp_path):
    put(workspace, {"a/AGENTS.md": "rules @more.md", "a/CLAUDE.md": "rules @more.md", "a/more.md": "more", "a/x": ""})
    for _ in range(2):
        session = SessionChoice(path=str(tmp_path / "session.jsonl"))
        played = await play_project(workspace, call("read", path="a/x"), session=session)
    assert len(played.model.requests[-1].results) == 2
    assert given(played) == ["rules @more.md", "more"]


async def test_nothing_is_loaded_twice(workspace):
    put(
        workspace,
        {"AGENTS.md": "rules\nhere\n", ".claude/CLAUDE.md": "\ufeffrules\r\nhere", "a/AGENTS.md": "rules\nhere"},
    )
    put(workspace, {"CLAUDE.local.md": "@AGENTS.md"})
    (workspace / "CLAUDE.md").symlink_to("AGENTS.md")
    played = await play_project(workspace, call("write", path="a/x", content=""))
    assert given(played) == ["rules\nhere", "@AGENTS.md"]


async def test_the_same_text_is_given_again_for_a_folder_that_it_did_not_cover(workspace):
    put(workspace, {"a/AGENTS.md": "generated", "b/AGENTS.md": "generated"})
    played = await play_project(workspace, [call("write", path=f"{name}/x", content="") for name in "ab"])
    assert given(played) == ["generated", "generated"]


async def test_imports_are_relative_to_their_file_and_cycles_end(workspace):
    put(workspace, {"AGENTS.md": "See @docs/a.md.", "docs/a.md": "@b.txt", "docs/b.txt": "@a.md @../AGENTS.md"})
    played = await play_project(workspace)
    assert (given(played), played.notices) == (["See @docs/a.md.", "@b.txt", "@a.md @../AGENTS.md"], [])


@pytest.mark.parametrize(
    ("text", "imports"),
    [
        ("`see @a.md` and ``x ` @a.md``", False),
        ("```\n@a.md\n```", False),
        ("- item\n\t~~~sh\n\t@a.md\n\t~~~", False),
        ("````\n```\n@a.md\n```\n````", False),
        ("me@a.md, `x`@a.md and @someone", False),
        ("```\ncode\n```\n@a.md", True),
        ("```code``` and then\n@a.md", True),
        ("x " + "`" * 100_000 + " @a.md", True),
    ],
    ids=range(8),
)
async def test_code_and_addresses_are_not_imports(workspace, text, imports):
    put(workspace, {"AGENTS.md": text, "a.md": "imported"})
    assert ("imported" in given(await play_project(workspace))) == imports


@pytest.mark.parametrize("tier", ["bubblewrap", "off"])
async def test_a_projects_files_stay_inside_the_boundary(home, workspace, tier):
    put(home, {name: f"SECRET {name}" for name in ("a.md", "b.md", "c.md", "d.md", "out/e.md")})
    put(workspace, {".env": "SECRET=1", "vault/f.md": "SECRET f"})
    put(workspace, {"AGENTS.md": f"@~/a.md @../b.md @{home}/c.md @out/e.md @.env @env.md @vault/f.md"})
    for name, target in {"CLAUDE.md": home / "d.md", "out": home / "out", "env.md": ".env"}.items():
        (workspace / name).symlink_to(target)
    played = await play_project(workspace, settings={"sandbox": {"tier": tier}, "policy": {"deny": ["read(vault)"]}})
    assert "SECRET" not in played.model.requests[0].system
    assert set(left_out(played)) == {"a.md", "b.md", "c.md", "CLAUDE.md", "e.md", ".env", "env.md", "f.md"}


@pytest.mark.parametrize("importer", [".rienda/AGENTS.md", "AGENTS.md"])
async def test_a_project_file_gains_no_reach_from_who_imports_it(home, workspace, importer):
    put(home, {importer: "@~/mine.md @~/shop/notes.md", "mine.md": "mine", "diary.md": "SECRET", "key": "SECRET"})
    put(workspace, {"notes.md": "@~/diary.md @~/key"})
    played = await play_project(workspace)
    assert given(played)[1:] == ["mine", "@~/diary.md @~/key"]
    assert set(left_out(played)) == {"diary.md", "key"}


async def test_a_project_may_import_what_the_user_made_readable(home, workspace):
    put(home, {"team/style.md": "style", "shop/AGENTS.md": "@~/team/style.md"})
    assert "style" in given(await play_project(workspace, settings={"sandbox": {"readable": ["~/team"]}}))


async def test_a_file_that_is_left_out_is_named_with_the_cause(workspace):
    put(workspace, {f"{n}.md": f"@{n + 1}.md" for n in range(1, 7)})
    put(workspace, {"latin.md": b"caf\xe9", "wide.md": "hi".encode("utf-16-le"), "big.md": "x" * 300_000})
    put(workspace, {"AGENTS.md": "@1.md @latin.md @wide.md @big.md @pipe.md @gone.md"})
    os.mkfifo(workspace / "pipe.md")
    (workspace / "CLAUDE.md").symlink_to("nowhere")
    played = await play_project(workspace)
    assert left_out(played) == {
        "6.md": "imports are nested more than 5 deep",
        "latin.md": "it is not UTF-8 text; save it as UTF-8",
        "wide.md": "it is not UTF-8 text; save it as UTF-8",
        "big.md": "it is larger than 256 KB",
        "pipe.md": "it is not a regular file",
        "CLAUDE.md": "No such file or directory",
    }
    assert f"{workspace}/AGENTS.md imports gone.md, which does not exist" in played.notices


async def test_an_import_brings_no_secret_to_the_model(workspace):
    git(workspace, "remote", "add", "origin", "https://me:t0ken0123456789@example.com/shop.git")
    put(workspace, {"AGENTS.md": "@.git/config"})
    system = (await play_project(workspace)).model.requests[0].system
    assert ("example.com/shop.git" in system, "t0ken" in system) == (True, False)
