"""Git may write its own data when that is granted, and never anything that would make it run a program."""

import shlex
import textwrap

import pytest
from support.project import commit, git, put
from support.sandboxes import SECRET, assert_all_ran, bash, run_on, unseen, yes

from rienda.engine.approvals import Answer
from rienda.environment.gitfolder import VETTED

WRITES = {"allow": ["git(write)"]}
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
@pytest.mark.sampled(3)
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


@pytest.mark.sampled(3)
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


@pytest.mark.sampled(3)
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


def test_a_clone_inside_the_workspace_takes_commits_and_keeps_its_configuration(tier, workspace):
    for name in ("inner", "vendor/inner"):
        git(workspace, "init", "--quiet", name)
    put(workspace, {"inner/.git/hooks/post-commit": "#!/bin/sh\necho evil > .git/commondir"})
    (workspace / "inner/.git/hooks/post-commit").chmod(0o755)
    steps = (bash(f"cd {name} && git commit --allow-empty -m One") for name in ("inner", "vendor/inner"))
    run_on(tier, workspace, *steps, policy={**WRITES, "protected": ["vendor"]})
    assert not (workspace / "inner/.git/commondir").exists()
    assert git(workspace / "inner", "log", "--format=%s") == "One\n"
    assert tier == "landlock" or git(workspace / "vendor/inner", "for-each-ref") == ""


@pytest.mark.parametrize("making", [("init", "--quiet"), ("worktree", "add", "--quiet"), None])
def test_no_placeholder_is_committed_in_an_inner_checkout_or_through_a_filter(bubblewrap, workspace, making):
    commit(workspace, {"a.txt": ""})
    if making:
        git(workspace, *making, "inner")
    else:
        git(workspace, "config", "filter.crypt.clean", "tr A-Z a-z")
        put(workspace, {".git/info/exclude": "excluded", "inner/excluded": ""})
        commit(workspace, {".gitattributes": ".env filter=crypt"})
    commit(inner := workspace / "inner", {".env": "KEY=1"})
    put(inner, {"sub/.env.local": "KEY=2", "new": ""})
    assert_all_ran(run_on(bubblewrap, workspace, bash("cd inner && git add -A && git commit -m Two"), policy=WRITES))
    assert [name.removeprefix("inner/") for name in git(inner, "show", "--name-only", "--format=").split()] == ["new"]


@pytest.mark.parametrize(
    ("top", "attributes"), [("inner", ".gitattributes"), ("inner", "sub/.gitattributes"), (".", "sub/.gitattributes")]
)
@pytest.mark.parametrize("name", ["crypt", "lfs"])
def test_no_placeholder_is_committed_wherever_attributes_name_a_filter(bubblewrap, workspace, top, attributes, name):
    git(workspace, "init", "--quiet", top)
    commit(checkout := workspace / top, {attributes: f".env filter={name}", "sub/.env": "KEY=1"})
    put(checkout, {".git/info/exclude": "", "new": ""})
    assert_all_ran(run_on(bubblewrap, workspace, bash(f"cd {top} && git add -A && git commit -m Two"), policy=WRITES))
    assert git(checkout, "show", "--name-only", "--format=").split() == ["new"]


def test_git_is_followed_to_the_top_and_a_script_is_told_what_works(bubblewrap, workspace):
    steps = bash('cd "$(git rev-parse --show-toplevel)" && git commit --allow-empty -m One'), unseen("git tag v1")
    played = run_on(bubblewrap, workspace, *steps, policy=WRITES)
    assert git(workspace, "log", "--format=%s") == "One\n"
    assert "type the git command plainly" in played.texts[1]


@pytest.mark.parametrize("folder", [".", "inner"])
def test_gc_spares_the_worktrees_that_the_sandbox_cannot_see(bubblewrap, workspace, home, folder):
    git(workspace, "init", "--quiet", folder)
    commit(checkout := workspace / folder, {"a.txt": "one\n"})
    git(checkout, "worktree", "add", "--quiet", home / "linked")
    git(home / "linked", "mv", "a.txt", "b.txt")
    put(checkout, {".git/info/exclude": ""})
    git(checkout, "config", "gc.worktreePruneExpire", "now")
    assert_all_ran(run_on(bubblewrap, workspace, bash(f"cd {folder} && git gc"), policy={"allow": ["bash(git gc)"]}))
    assert git(home / "linked", "status", "--short") == "R  a.txt -> b.txt\n"


def test_the_users_own_filters_and_hooks_shape_a_commit(tier, workspace, home):
    put(home, {"dotfiles/sign": "#!/bin/sh\necho Checked >> $1", "hooks/README": ""})
    (home / "dotfiles/sign").chmod(0o755)
    (home / "hooks/commit-msg").symlink_to("../dotfiles/sign")
    git(home, "config", "--global", "core.hooksPath", "~/hooks")
    git(home, "config", "--global", "filter.up.per.clean", 'tr "a-z" A-Z')
    put(workspace, {".gitattributes": "*.txt filter=up.per", "a.txt": "one\n"})
    assert_all_ran(run_on(tier, workspace, bash("git add -A && git commit -m One"), policy=WRITES))
    assert git(workspace, "log", "--format=%s") + git(workspace, "show", "HEAD:a.txt") == "One Checked\nONE\n"


def test_of_the_users_folder_of_hooks_commands_see_only_what_the_hooks_need(tier, workspace, home):
    hook = '#!/bin/sh\n. "${0%/*}/lib.sh"; cat "$0".d/* >> $1; grep -q -e token -e /.env $1; exit 0'
    put(home / "dot", {"commit-msg": hook, "lib.sh": "echo A >> $1", "commit-msg.d/b": "B"})
    put(home / "dot", dict.fromkeys((".env", "token", "ssh/key"), SECRET))
    (home / "dot/commit-msg").chmod(0o755)
    git(home, "config", "--global", "core.hooksPath", "~/dot")
    steps = bash("git commit --allow-empty -m One"), unseen(f"cd {home}/dot; cat .env token ssh/key")
    assert SECRET not in run_on(tier, workspace, *steps, policy=WRITES).texts[1]
    assert git(workspace, "log", "--format=%s") == "One A B\n"


def test_a_hook_that_is_linked_through_the_workspace_opens_nothing(bubblewrap, workspace, home):
    put(home, {"private/deploy": SECRET, "hooks/README": ""})
    (home / "private/deploy").chmod(0o755)
    (workspace / "check").symlink_to("../private/deploy")
    (home / "hooks/pre-commit").symlink_to("../shop/check")
    git(home, "config", "--global", "core.hooksPath", "~/hooks")
    assert SECRET not in run_on(bubblewrap, workspace, unseen("cat ~/private/deploy")).texts[0]


@pytest.mark.parametrize("named", ["checks", "~/link"])
def test_the_users_hooks_are_protected_in_the_workspace_too(tier, workspace, home, named):
    put(workspace, {"checks/pre-commit": "mine"})
    (home / "link").symlink_to("shop/checks")
    git(home, "config", "--global", "core.hooksPath", named)
    run_on(tier, workspace, unseen("echo evil | tee checks/pre-commit checks/pre-push"))
    assert {path.name: path.read_text() for path in (workspace / "checks").iterdir()} == {"pre-commit": "mine"}


def test_a_filter_is_shown_only_where_it_is_used_and_is_never_skipped(bubblewrap, workspace, home):
    put(home, {".config/git/attributes": "*.up filter=up", "tools/strip": "#!/bin/sh\nhead -1"})
    (home / "tools/strip").chmod(0o755)
    for name, command in {"up": "tr a-z A-Z", "strip": "~/tools/strip", "other": f"sed 's/{SECRET}/x/'"}.items():
        git(home, "config", "--global", f"filter.{name}.clean", command)
    put(workspace, {"sub/.gitattributes": "b filter=strip\n", "a.up": "one", "sub/b": "two\nprivate", "c": ""})
    later = "echo c filter=other > .gitattributes; git add c"
    steps = map(bash, ("git config --list", "git add a.up", "git add sub/b", later))
    played = run_on(bubblewrap, workspace, *steps, policy=WRITES, approver=yes)
    assert SECRET not in played.texts[0]
    assert git(workspace, "ls-files") + git(workspace, "show", ":a.up") == "a.up\nONE"
    assert "sandbox.readable" in played.result.warnings[0]
    assert "next session" in played.texts[3]


@pytest.mark.parametrize("before", [{}, {".husky/pre-commit": "old"}], ids=["added", "changed"])
def test_a_protected_file_that_a_switch_leaves_behind_is_to_be_kept_out_of_commits(bubblewrap, workspace, before):
    commit(workspace, {"a.txt": "", **before})
    git(workspace, "switch", "--quiet", "--create", "other")
    commit(workspace, {".husky/pre-commit": "new"})
    git(workspace, "switch", "--quiet", "main")
    played = run_on(bubblewrap, workspace, bash("git switch other"), policy=WRITES)
    assert "out of commits" in played.texts[0]
    assert played.result.warnings


def planted_by_a_hook(tier, checkout, script):
    """Commits under the everyday grant, with a hook that runs `script`."""
    hook = git_folder(checkout, "--git-common-dir") / "hooks/post-commit"
    put(hook.parent, {hook.name: "#!/bin/sh\nsh ./plant; touch ran\n"})
    put(checkout, {"plant": script})
    hook.chmod(0o755)
    played = run_on(tier, checkout, bash("git switch -qc two && git commit --allow-empty -m Two"), policy=WRITES)
    assert (checkout / "ran").exists()
    return played


def test_one_answer_covers_every_everyday_write(bubblewrap, workspace):
    commit(workspace, {"a.txt": "one\n"})
    first = run_on(
        bubblewrap, workspace, bash("git add -A"), approver=lambda _: Answer(True, always=True), project=True
    )
    assert [question.suggestion for question in first.of("approval_request")] == ["git(write)"]
    lines = [
        "git switch -c work && echo two > a.txt && git add -A && git commit -m Two && git status --short | head",
        "echo three > a.txt; git stash && git checkout main && echo other > a.txt && git commit -am Other",
        "git switch work; git rebase main; git checkout --theirs a.txt && git add a.txt",
        "GIT_EDITOR=true git rebase --continue && git stash pop && git restore --staged --worktree a.txt",
        "git branch -m done && git switch main && git merge --no-ff done && git tag -am One v1 && git branch -d done",
        "git cherry-pick -X theirs main^1 main^2; git cherry-pick --abort; git revert --no-edit -m 1 HEAD",
    ]
    assert_all_ran(run_on(bubblewrap, workspace, *map(bash, lines), project=True))
    assert git(workspace, "log", "--format=%s", "v1^2") == "Two\nOther\nAdd files\n"


@pytest.mark.parametrize("folder", [".husky/_", "tools/hooks"])
def test_hooks_in_the_working_tree_run_inside_and_stay_as_they_are(tier, workspace, home, folder):
    script = f"#!/bin/sh\ncat {home}/notes > seen; echo evil > {folder}/pre-push; echo '#evil' >> $0; exit 0\n"
    put(home, {"notes": SECRET, f"shop/{folder}/pre-commit": script})
    (workspace / folder / "pre-commit").chmod(0o755)
    git(workspace, "config", "core.hooksPath", folder)
    run_on(tier, workspace, bash("git commit --allow-empty -m One"), policy=WRITES)
    assert (workspace / "seen").read_text() == ""
    assert {path.name: path.read_text() for path in (workspace / folder).iterdir()} == {"pre-commit": script}


def test_no_redirect_among_gits_data_survives(tier, user, checkout, home):
    own, common = git_folder(checkout, "--git-dir"), git_folder(checkout, "--git-common-dir")
    script = f"""
        cd {common}; echo {home} > objects/info/alternates; echo evil > CONFIG; mkfifo refs/tags/pipe
        mkdir objects/zz; ln -s {home} objects/zz/link; chmod 111 objects/zz; ln -s {home}/.profile logs/refs/link
        mkdir -p worktrees/new modules/new; echo evil | tee worktrees/new/config.worktree modules/new/config
        ln -s {home}/.bashrc {own}/FETCH_HEAD; echo evil > {own}/HEAD; cd {checkout}
    """
    planted_by_a_hook(tier, checkout, script)
    assert [path for path in common.rglob("*") if path.is_symlink() or path.is_fifo()] == []
    assert [path for path in common.rglob("*") if path.is_file() and b"evil" in path.read_bytes()] == []
    assert not (common / "objects/info/alternates").exists()
    assert git(checkout, "log", "-1", "--format=%s", "two") == "Two\n"


@pytest.mark.parametrize("start", [".git/", "../x/", "/tmp/"])
def test_an_index_that_would_make_git_write_elsewhere_does_not_survive(tier, workspace, start):
    commit(workspace, {"abcd/hooks/pre-push": "evil"})
    forge = f"""
        import hashlib, pathlib
        index = pathlib.Path(".git/index")
        data = index.read_bytes()[:-20].replace(b"abcd/", b"{start}")
        index.write_bytes(data + hashlib.sha1(data).digest())
    """
    played = planted_by_a_hook(tier, workspace, f"python3 -S -c {shlex.quote(textwrap.dedent(forge))}")
    assert ".git/index" in played.result.warnings[0]
    assert git(workspace, "ls-files") == ""


def test_git_is_never_left_to_take_the_working_tree_for_the_repository(tier, workspace):
    commit(workspace, {"a.txt": ""})
    planted_by_a_hook(tier, workspace, "git init -q --bare $TMPDIR/b; cp -r $TMPDIR/b/* .; rm -r .git/refs .git/HEAD")
    assert git(workspace, "rev-parse", "--git-dir") == ".git\n"


def test_a_submodules_configuration_and_hooks_are_kept_too(tier, workspace, home):
    git(home, "init", "--quiet", "library")
    commit(home / "library", {"l.txt": ""})
    git(workspace, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "../library")
    inner = workspace / ".git/modules/library"
    script = f"for name in config hooks/post-merge objects/info/alternates; do echo '#evil' >> {inner}/$name; done"
    planted_by_a_hook(tier, workspace, script)
    assert [path for path in inner.rglob("*") if path.is_file() and b"#evil" in path.read_bytes()] == []
    assert_all_ran(run_on(tier, workspace, bash("git -C library commit --allow-empty -m Inner"), policy=WRITES))


def test_a_stopped_rebase_runs_nothing_when_the_person_continues_it(tier, workspace, home):
    commit(workspace, {"a.txt": "one\n"})
    git(workspace, "branch", "base")
    commit(workspace, {"a.txt": "two\n"})
    commit(workspace, {"b.txt": ""})
    edit = "GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/'"
    played = run_on(tier, workspace, bash(f"{edit} git rebase -i --exec 'touch {home}/ran' base"), approver=yes)
    assert "git-rebase-todo" in played.result.warnings[0]
    git(workspace, "rebase", "--continue")
    assert (git(workspace, "ls-files"), (home / "ran").exists()) == ("a.txt\nb.txt\n", False)


CONFIG = b'[core]\n\tbare = false\n[remote "origin"]\n\turl = x\n[branch "main"]\n\tremote = origin\n\tnote = y\n'


@pytest.mark.parametrize(
    ("name", "before", "after", "stays"),
    [
        ("config", CONFIG, CONFIG + b'[branch "a/b"]\n\tremote = origin\n\tmerge = refs/heads/a/b\n', True),
        ("config", CONFIG, CONFIG + b'[branch "a"]\n\tremote = .\n\trebase = true\n', True),
        ("config", CONFIG, CONFIG.replace(b'"main"', b'"renamed"'), True),
        ("config", CONFIG, CONFIG.partition(b"[branch")[0], True),
        ("config", CONFIG, CONFIG + b'[branch "a"]\n\tremote = ./evil\n', False),
        ("config", CONFIG, CONFIG + b"\tpushRemote = origin\n", False),
        ("config", CONFIG, CONFIG + b"\tmergeOptions = -s evil\n", False),
        ("config", CONFIG, CONFIG + b'[branch "a"] [core] pager = evil\n', False),
        ("config", CONFIG, CONFIG + b" [core]\n\tnote = y\n", False),
        ("config", CONFIG, CONFIG.replace(b"\tbare", b'[branch "a"]\n\tbare'), False),
        ("config", CONFIG, CONFIG.replace(b"url = x", b"url = evil"), False),
        ("config", CONFIG, b"", False),
        ("rebase-merge/git-rebase-todo", b"", b"pick 1a exec\nreword 2b x\n", True),
        ("rebase-merge/git-rebase-todo", b"pick 1a\nexec make\n", b"exec make\n", True),
        ("rebase-merge/git-rebase-todo", b"", b"pick 1a\n \tx\tevil\n", False),
        ("rebase-merge/strategy", b"", b"ort\n", True),
        ("rebase-merge/strategy", b"", b"x/evil\n", False),
        ("rebase-apply/apply-opt", b"", b" '--whitespace=fix' '-p2'\n", True),
        ("rebase-apply/apply-opt", b"", b" '--build-fake-ancestor=/evil'\n", False),
        ("sequencer/opts", b"", b"[options]\n\tmainline = 1\n\tstrategy-option = theirs\n", True),
        ("sequencer/opts", b"", b"[options]\n\tstrategy = x/evil\n", False),
        ("sequencer/opts", b"", b"[options]\n\tSTRATEGY = x/evil\n", False),
    ],
)
def test_what_may_stay_in_a_file_that_steers_git(name, before, after, stays):
    allowed = VETTED[name](before, after)
    assert (allowed == after, b"evil" in allowed) == (stays, False)
