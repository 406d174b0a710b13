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
