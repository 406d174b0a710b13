"""`rienda install`, with real git."""

import json

import pytest
from support.project import commit, git, play_project, put, rienda, rienda_here


def version(number):
    return {"extensions/kit.py": f"def setup(api):\n    api.notify('version {number}')\n"}


@pytest.fixture
def kit(home):
    (folder := home / "my kit; $(x)").mkdir()
    git(folder, "init", "--quiet")
    commit(folder, version(1))
    return folder


@pytest.mark.parametrize("scheme", ["file://", ""])
async def test_a_package_stays_pinned_until_it_is_updated(workspace, kit, scheme):
    assert rienda(workspace, "install", f"{scheme}{kit}", "--name", "kit").code == 0
    commit(kit, version(2))
    assert (await play_project(workspace)).notices == ["version 1"]
    assert rienda(workspace, "install", "--update").stdout.startswith("Updated kit at ")
    assert (await play_project(workspace)).notices == ["version 2"]
    assert rienda(workspace, "install", "--remove", "kit").code == 0
    assert (await play_project(workspace)).notices == []


async def test_a_ref_is_followed_no_hook_runs_and_a_failed_update_loses_nothing(workspace, home, kit):
    git(kit, "tag", "v1")
    commit(kit, version(2))
    put(home, {"hooks/post-checkout": f"#!/bin/sh\ntouch {home}/hooked\n"})
    (home / "hooks/post-checkout").chmod(0o755)
    git(home, "config", "--global", "core.hooksPath", str(home / "hooks"))
    rienda(workspace, "install", f"file://{kit}", "--name", "kit", "--ref", "v1")
    (package,) = json.loads(rienda(workspace, "install", "--list", "--json").stdout)
    assert (package["pin"], package["holds"]) == (git(kit, "rev-parse", "v1").strip(), ["extensions/kit.py"])
    assert not (home / "hooked").exists()
    git(kit, "tag", "--delete", "v1")
    failed = rienda(workspace, "install", "--update", "kit")
    assert failed.code == 1
    assert "has no branch, tag or commit 'v1'" in failed.stderr
    assert (await play_project(workspace)).notices == ["version 1"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ext::sh -c true"], "neither a git URL nor a path"),
        (["."], "that is no package"),
        ([".", "--name", "../up"], "cannot name a package"),
        (["../linked"], "extensions/out.py is a link that leads out"),
        (["--remove", ".."], "there is no package named"),
    ],
)
def test_bad_input_is_refused_with_its_cause(workspace, home, arguments, cause):
    (home / "linked/extensions").mkdir(parents=True)
    (home / "linked/extensions/out.py").symlink_to(home / ".gitconfig")
    refused = rienda_here(workspace, "install", *arguments)
    assert refused.code == 2
    assert cause in refused.stderr
    assert not list(home.glob(".rienda/packages/*"))


@pytest.mark.parametrize("start", ["https://me:secret", "https://me:s@cret", "HTTPS://secret"])
def test_a_source_is_shown_without_its_password(workspace, home, kit, start):
    rienda_here(workspace, "install", str(kit), "--name", "kit")
    (record,) = home.glob(".rienda/**/packages.json")
    record.write_text(record.read_text().replace(str(kit), f"{start}@example.invalid/kit"))
    for listing in (["--list"], ["--list", "--json"]):
        assert "://example.invalid/kit" in rienda_here(workspace, "install", *listing).stdout


def test_a_plugin_comes_with_the_files_that_it_names_under_its_root(workspace, home, provider):
    command = "!`cat ${CLAUDE_PLUGIN_ROOT}/scripts/a.txt` @${CLAUDE_PLUGIN_ROOT}/form.md. ${CLAUDE_PLUGIN_ROOT}/../x"
    files = {"commands/go.md": command, "scripts/a.txt": "ran", "scripts/.env": "A=1", "form.md": "Dear", "notes": ""}
    put(home / "kit", files)
    assert rienda_here(workspace, "install", str(home / "kit")).code == 0
    (copy,) = home.glob(".rienda/**/packages/kit")
    assert sorted(path.name for path in copy.rglob("*")) == ["a.txt", "commands", "form.md", "go.md", "scripts"]
    provider.play("Done.")
    rienda_here(workspace, "-p", "/go")
    (sent,) = provider.requests[0].user_texts
    assert sent.startswith("ran @")
    assert sent.endswith("\nDear\n</file>")


def test_a_repository_that_is_one_skill_is_a_package(workspace, kit):
    git(kit, "rm", "-rq", "extensions")
    commit(kit, {"SKILL.md": "Run bin/a.sh.", "bin/a.sh": "true"})
    assert "skills/pdf" in rienda_here(workspace, "install", f"file://{kit}", "--name", "pdf").stdout
    (skill,) = kit.parent.glob(".rienda/**/packages/pdf/skills/pdf")
    assert (skill / "bin/a.sh").read_text() == "true"
    assert not (skill / ".git").exists()
