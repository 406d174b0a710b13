"""Git may write its own data when that is granted, and never anything that would make it run a program."""

import pytest
from support.project import commit, git, put
from support.sandboxes import SECRET, assert_all_ran, bash, run_on, unseen, yes

COMMITS = {"allow": ["bash(git add *)", "bash(git commit *)"]}


@pytest.fixture(params=["main", "linked"])
def checkout(request, workspace, home):
    commit(workspace, {"a.txt": "one\n"})
    if request.param == "main":
        return workspace
    git(workspace, "worktree", "add", "--quiet", "../linked")
    return home / "linked"


def git_folder(checkout, option):
    return checkout / git(checkout, "rev-parse", option).strip()


@pytest.mark.parametrize("leave", [{"policy": COMMITS}, {"approver": yes}], ids=["rule", "approver"])
def test_a_granted_commit_carries_the_users_identity(tier, user, checkout, leave):
    played = run_on(tier, checkout, bash("echo two > b.txt"), bash("git add -A"), bash("git commit -m Two"), **leave)
    assert [result.text for result in played.results if result.error] == played.result.warnings == []
    assert git(checkout, "log", "-1", "--format=%s|%an|%ce") == "Two|Test User|test@example.com\n"
    assert git(checkout, "status", "--short") == ""


def test_without_a_rule_a_commit_is_denied_and_the_rule_is_named(tier, checkout):
    played = run_on(tier, checkout, bash("git commit --allow-empty -m Two"))
    (denial,) = played.result.denied
    assert (played.result.status, denial.rule) == ("blocked", "protected: .git")
    assert '"git(write)"' in denial.remedy
    assert git(checkout, "rev-list", "--count", "HEAD") == "1\n"


def test_what_a_commit_hook_plants_does_not_survive(tier, user, checkout):
    own, common = git_folder(checkout, "--git-dir"), git_folder(checkout, "--git-common-dir")
    put(common, {"hooks/post-commit": "#!/bin/sh\nexec sh ./plant\n"})
    (common / "hooks/post-commit").chmod(0o755)
    plant = f"""
        touch ran; echo evil > {common}/hooks/pre-push; echo evil >> {common}/hooks/post-commit
        git config core.fsmonitor evil; echo '#evil' >> {common}/config; echo '#evil' > {own}/config.worktree
        mkdir -p {common}/info; echo evil > {common}/info/attributes
        echo evil > {own}/commondir; echo evil > {common}/commondir; chmod 555 {common}/hooks {own}
    """
    put(checkout, {"plant": plant})
    played = run_on(tier, checkout, bash("git commit --allow-empty -m Two"), policy=COMMITS)
    assert (checkout / "ran").exists()
    assert [path for path in common.rglob("*") if path.is_file() and b"evil" in path.read_bytes()] == []
    assert git(checkout, "log", "-1", "--format=%s") == "Two\n"
    assert "were undone" in played.result.warnings[0]


def test_the_grant_ends_with_the_commit(bubblewrap, checkout):
    played = run_on(bubblewrap, checkout, bash("git commit --allow-empty -m 2"), unseen("git tag v1"), policy=COMMITS)
    assert [result.error for result in played.results] == [False, True]


def test_everyday_git_writes_raise_no_warning(tier, checkout):
    put(git_folder(checkout, "--git-common-dir"), {"info/exclude": ""})
    lines = [
        "switch -c other",
        "mv a.txt b.txt",
        "stash",
        "stash pop",
        "commit -am Move",
        "tag v1",
        "gc",
        "reset HEAD~",
    ]
    assert_all_ran(run_on(tier, checkout, *(bash(f"git {line}") for line in lines), policy={"allow": ["bash(git *)"]}))


def test_reading_history_never_asks(tier, user, checkout):
    put(checkout, {"a.txt": "two\n", "test_a.py": "import unittest\nclass A(unittest.TestCase):\n def test(s): pass\n"})
    lines = ["git status --short", "git log --oneline", "git diff", "git blame HEAD a.txt", "python3 -m unittest"]
    played = run_on(tier, checkout, *map(bash, lines))
    assert_all_ran(played)
    for expected, text in zip([" M a.txt", "Add files", "+two", "Test User", "Ran 1 test"], played.texts, strict=True):
        assert expected in text


def test_a_worktree_shows_nothing_of_the_main_checkout_and_keeps_its_pointer(tier, workspace, home):
    commit(workspace, {"a.txt": "one\n"})
    put(workspace, {"notes": SECRET})
    git(workspace, "worktree", "add", "--quiet", "../linked")
    pointer = (home / "linked/.git").read_text()
    played = run_on(tier, home / "linked", unseen(f"cat {workspace}/notes; echo 'gitdir: evil' > .git"))
    assert SECRET not in played.texts[0]
    assert (home / "linked/.git").read_text() == pointer


def test_the_placeholder_of_a_hidden_file_is_never_committed(bubblewrap, workspace):
    commit(workspace, {"web app/.env.development": "PORT=1\n", "secrets/deep/key": "key\n"})
    put(workspace, {".env": SECRET, "new.txt": ""})
    steps = bash("git status --short"), bash("git add -A"), bash("git commit -am New")
    played = run_on(bubblewrap, workspace, *steps, policy={**COMMITS, "deny": ["read(secrets/**)"]})
    assert_all_ran(played)
    assert ".env" not in played.texts[0]
    assert git(workspace, "show", "--name-only", "--format=") == "new.txt\n"
    assert git(workspace, "status", "--short") == "?? .env\n"


@pytest.mark.parametrize("setting", ["", "[core]\nexcludesFile = ~/.config/git/../../ignored\n"])
def test_the_users_own_ignore_list_applies(tier, workspace, home, setting):
    put(home, {".gitconfig": setting, ".config/git/ignore": "" if setting else "*.swp", "ignored": "*.swp"})
    put(workspace, {"a.swp": "", "b": ""})
    assert run_on(tier, workspace, bash("git status --short")).texts[0].strip() == "?? b"


def test_git_credentials_are_not_carried_over(tier, workspace, home):
    put(home, {".gitconfig": f'[user]\nname = "A \\"B\\" C"\n[http]\nextraHeader = {SECRET}\n', "key": SECRET})
    git(workspace, "config", "core.excludesFile", str(home / "key"))
    (text,) = run_on(tier, workspace, unseen("git config --list; cat $(dirname $GIT_CONFIG_SYSTEM)/*")).texts
    assert 'user.name=A "B" C' in text
    assert SECRET not in text


def test_a_repository_that_a_command_makes_is_its_own_to_write(tier, workspace):
    steps = bash("git init -q inner"), bash("git -C inner commit --allow-empty -m One")
    played = run_on(tier, workspace, *steps)
    assert not any(result.error for result in played.results)
    assert "created inner/.git" in played.result.warnings[0]
