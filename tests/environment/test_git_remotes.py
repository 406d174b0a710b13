"""Fetch and push: git runs in the sandbox, and the host carries the objects, with the user's credentials."""

import asyncio
import json
import os
import random
import shlex
import shutil
import sys

import pytest
from support.gitserver import git_server, store_password
from support.project import commit, git, put
from support.sandboxes import assert_all_ran, bash, python, require, run_on, unseen, yes
from support.sshd import running_sshd

from rienda.environment.worker.confine import landlock_abi
from rienda.forge.borrowing import borrow

PASSWORD = "sesame-sesame"
WRITES = {"allow": ["git(write)"]}
EVERYTHING = {"allow": ["git(write)", "git(fetch)", "git(force-push)"]}


@pytest.fixture
def origin(bubblewrap, workspace, home):
    """A bare repository that the sandbox cannot see, level with the workspace."""
    git(home, "init", "--quiet", "--bare", "--template=", "origin.git")
    commit(workspace, {"a.txt": "one\n"})
    git(workspace, "remote", "add", "origin", "../origin.git")
    git(workspace, "push", "--quiet", "-u", "origin", "main")
    return home / "origin.git"


@pytest.fixture
def colleague(origin, home):
    git(home, "clone", "--quiet", origin, "colleague")
    return home / "colleague"


@pytest.fixture(params=["local", "http", "ssh"])
def transport(request, origin, workspace, home):
    if request.param == "http":
        with git_server(home, PASSWORD) as server:
            store_password(home, server.port, PASSWORD)
            git(home, "config", "--global", f"url.http://127.0.0.1:{server.port}/.insteadOf", "company:")
            git(workspace, "remote", "set-url", "origin", "company:origin.git")
            yield
    elif request.param == "ssh":
        with running_sshd(home / ".ssh") as sshd:
            git(workspace, "config", "core.sshCommand", shlex.join(sshd.command))
            git(workspace, "remote", "set-url", "origin", f"server:{origin}")
            yield
    else:
        yield


def run(workspace, *lines, **options):
    return run_on(
        "bubblewrap", workspace, *(bash(line) if isinstance(line, str) else line for line in lines), **options
    )


def tip(repository, ref="main"):
    return git(repository, "for-each-ref", "--format=%(objectname)", f"refs/*/{ref}", f"refs/{ref}").strip()


def publish(colleague, files, *arguments):
    commit(colleague, files)
    git(colleague, "push", "--quiet", *arguments)


def hook(repository, name, script):
    put(repository, {name: f"#!/bin/sh\n{script}\n"})
    (repository / name).chmod(0o755)


@pytest.mark.sampled(2)  # the working day goes over HTTP
def test_a_pull_and_a_push_each_ask_once(transport, workspace, origin, colleague):
    commit(colleague, {"theirs.txt": "theirs\n"})
    git(colleague, "tag", "-am", "One", "v1")
    git(colleague, "push", "--quiet", "--follow-tags")
    lines = "git pull", "echo b > b.txt && git add -A && git commit -qm Mine && git push && git status -sb"
    look = unseen("env; git config --list; cat ~/.git-credentials ~/.ssh/user; grep -rs . ${GIT_CONFIG_SYSTEM%/*}; :")
    played = run(workspace, *lines, look, policy=WRITES, approver=yes)
    assert not any(result.error for result in played.results), played.texts
    fetch, push = played.of("approval_request")
    assert (fetch.suggestion, push.suggestion) == ("git(fetch origin)", "git(push origin)")
    assert push.reason.startswith("pushing main to origin (")
    assert push.preview.splitlines()[1:] == ["+ " + git(workspace, "log", "-1", "--format=%h Mine").strip()]
    assert tip(origin) == tip(workspace) == tip(workspace, "remotes/origin/main")
    assert git(workspace, "show", "v1:theirs.txt") == "theirs\n"
    assert played.texts[1].rstrip().endswith("## main...origin/main")
    assert not any(secret in text for text in played.texts for secret in (PASSWORD, "PRIVATE KEY"))
    git(workspace, "fsck", "--strict")


def test_a_plain_push_needs_no_other_grant_and_opens_no_history(workspace, origin):
    commit(workspace, {"b.txt": ""})
    hook(workspace, ".git/hooks/pre-push", "cat > pushed; git tag planted; cat ../origin.git/HEAD >> pushed; exit 0")
    before = tip(origin)
    played = run(workspace, "git push", approver=yes)
    assert [question.rule for question in played.of("approval_request")] == ["git"]
    assert tip(origin) == tip(workspace) == tip(workspace, "remotes/origin/main")
    assert (workspace / "pushed").read_text() == f"refs/heads/main {tip(origin)} refs/heads/main {before}\n"
    assert tip(workspace, "planted") == ""


def test_nothing_to_push_and_a_failing_hook_ask_nothing(workspace, origin):
    hook(workspace, ".git/hooks/pre-push", 'test -z "$(cat)"')
    played = run(workspace, "git push", "git commit -q --allow-empty -m Two; git push", policy=WRITES, approver=yes)
    assert [result.error for result in played.results] == [False, True]
    assert played.of("approval_request") == []
    assert tip(origin) != tip(workspace)


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({}, "git"),
        ({"approver": lambda _: False}, "git"),
        ({"policy": {"allow": ["bash", "bash(git *)", "git(write)", "git(fetch)", "git(push other)"]}}, "git"),
        ({"policy": {"deny": ["bash(git push *)"]}, "approver": yes}, "deny: bash(git push *)"),
        ({"policy": {"deny": ["git(push)"], **EVERYTHING}}, "deny: git(push)"),
        ({"policy": {"mode": "read-only", **EVERYTHING}}, "mode: read-only"),
    ],
)
def test_a_script_cannot_push_without_leave(workspace, origin, options, rule):
    before = tip(origin)
    commit(workspace, {"release.sh": "git push origin main\n"})
    played = run(workspace, "sh release.sh", **options)
    assert played.results[0].error
    assert [denial.rule for denial in played.result.denied] == [rule]
    assert tip(origin) == before


def test_an_unattended_fetch_brings_nothing_and_names_its_rule(workspace, origin):
    played = run(workspace, "git ls-remote origin")
    assert tip(origin) not in played.texts[0]
    assert (played.result.status, played.result.denied[0].remedy) == (
        "blocked",
        'add "git(fetch origin)" to policy.allow',
    )


@pytest.mark.parametrize("force", ["--force", "--force-with-lease"])
def test_what_would_be_lost_is_shown_and_asked_even_if_pushes_are_allowed(workspace, origin, force):
    git(workspace, "push", "--quiet", "origin", "main:old")
    git(workspace, "commit", "--quiet", "--amend", "-m", "Rewritten")
    played = run(workspace, f"git push {force} origin main :old", policy={"allow": ["git(push)"]}, approver=yes)
    (question,) = played.of("approval_request")
    assert ("main (forced)" in question.reason, "old (deleted)" in question.reason) == (True, True)
    assert [line[0] + line[9:] for line in question.preview.splitlines() if line[0] in "+-"] == [
        "+ Rewritten",
        "- Add files",
    ]
    assert (question.suggestion, tip(origin), tip(origin, "old")) == ("", tip(workspace), "")
    assert "forced update" in played.texts[0]


def test_a_forced_push_loses_nothing_that_arrived_after_the_question(workspace, origin, colleague):
    git(workspace, "commit", "--quiet", "--amend", "-m", "Rewritten")
    played = run(workspace, "git push --force", approver=lambda _: publish(colleague, {"late.txt": ""}) or True)
    assert "stale info" in played.texts[0]
    assert tip(origin) == tip(colleague)


def falsify(workspace, name, *, parent):
    """Stores, under the name of one commit, another that has that parent."""
    false = git(workspace, "commit-tree", "-p", parent, "-m", "False", "HEAD^{tree}").strip()
    objects = workspace / ".git/objects"
    (objects / false[:2] / false[2:]).replace(objects / name[:2] / name[2:])


def test_a_corrupt_commit_does_not_pass_a_forced_push_off_as_a_plain_one(workspace, origin):
    before = tip(origin)
    git(workspace, "commit", "--quiet", "--amend", "-m", "Rewritten")
    rewritten = tip(workspace)
    commit(workspace, {"b.txt": ""})
    git(workspace, "push", "--quiet", "origin", "main:other")
    falsify(workspace, rewritten, parent=before)
    played = run(workspace, "git push", policy={"allow": ["git(push)"]})
    assert tip(origin) == before
    assert "hash mismatch" in played.texts[0]


@pytest.fixture
def mirror(origin, workspace, home):
    """A further URL of the remote, which lags by a commit."""
    git(home, "clone", "--quiet", "--bare", "--template=", origin, "mirror.git")
    publish(workspace, {"b.txt": ""})
    git(workspace, "remote", "set-url", "--add", "origin", "../mirror.git")
    return home / "mirror.git"


@pytest.mark.parametrize("scope", ["--global", "--local"])
def test_a_push_to_several_urls_shows_what_each_would_gain(workspace, origin, mirror, scope):
    git(workspace, "config", "remote.origin.url", "near:mirror.git", "mirror")
    git(workspace, "config", scope, "url.../.insteadOf", "near:")
    commit(workspace, {"c.txt": ""})
    played = run(workspace, "git push", policy=WRITES, approver=yes)
    assert not played.results[0].error
    assert tip(origin) == tip(mirror) == tip(workspace)
    asked = [(question.reason.split()[4], question.preview.count("\n+")) for question in played.of("approval_request")]
    assert asked == [(f"({origin})", 1), (f"({mirror})", 2)]


def test_a_command_cannot_add_a_url_to_those_of_a_remote(workspace, mirror, home):
    git(home, "init", "--quiet", "--bare", "other.git")
    played = run(workspace, f"git -c remote.origin.url={home}/other.git push", policy=EVERYTHING, approver=yes)
    assert "other.git was no URL for pushes to origin" in played.texts[0]
    assert git(home / "other.git", "for-each-ref") == ""


def test_a_deleted_branch_is_gone_from_each_url_and_forgotten_here(workspace, origin, mirror):
    assert_all_ran(run(workspace, "git push origin main:new", "git push origin --delete new", policy=EVERYTHING))
    assert tip(origin, "new") == tip(mirror, "new") == tip(workspace, "remotes/origin/new") == ""


@pytest.mark.parametrize("corrupt", [False, True])
def test_a_plain_push_costs_a_further_url_none_of_its_commits(workspace, origin, mirror, corrupt):
    first, theirs = tip(mirror), git(workspace, "commit-tree", "-m", "Theirs", "HEAD^{tree}").strip()
    git(workspace, "push", "--quiet", mirror, f"+{theirs}:refs/heads/main", "main:other")
    commit(workspace, {"c.txt": ""})
    if corrupt:
        falsify(workspace, first, parent=theirs)
    played = run(workspace, "git push", policy={"allow": ["git(push)", "git(write)"]})
    assert tip(mirror) == theirs
    assert played.results[0].error


def test_a_push_that_is_behind_or_that_the_remote_declines_fails_as_in_git(workspace, origin, colleague):
    publish(colleague, {"theirs.txt": ""})
    commit(workspace, {"mine.txt": ""})
    hook(origin, "hooks/pre-receive", "echo Reviews first >&2; exit 1")
    played = run(workspace, "git push", "git push origin main:other", policy=EVERYTHING)
    assert [result.error for result in played.results] == [True, True]
    assert "[rejected]" in played.texts[0]
    assert "remote: Reviews first" in played.texts[1]
    assert (tip(origin), tip(origin, "other")) == (tip(colleague), "")


def test_a_yes_that_comes_after_the_command_has_gone_pushes_nothing(workspace, origin):
    before = tip(origin)
    commit(workspace, {"b.txt": ""})

    async def late(_):
        (workspace / "asked").touch()
        while not (workspace / "gone").exists():
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)
        (workspace / "answered").touch()
        return True

    wait = "until test -e {}; do sleep 0.01; done".format
    script = f"set -m; git push & {wait('asked')}; kill -9 -$!; wait; touch gone; {wait('answered')}; sleep 0.5"
    run(workspace, unseen(script), approver=late)
    assert tip(origin) == before


def test_upstreams_are_set_and_work(workspace, origin, colleague):
    publish(colleague, {"theirs.txt": ""}, "origin", "main:theirs")
    lines = [
        "git switch -c mine && git commit --allow-empty -m Mine && git push -u origin HEAD",
        "git fetch && git switch --track origin/theirs && git pull",
        "git branch -m renamed && git branch -D main",
    ]
    assert_all_ran(run(workspace, *lines, policy=EVERYTHING))
    upstreams = git(workspace, "for-each-ref", "--format=%(refname:short) %(upstream:short)", "refs/heads")
    assert upstreams == "mine origin/mine\nrenamed origin/theirs\n"
    assert "branch.main" not in git(workspace, "config", "--list")


def test_a_worktree_inside_the_workspace_pushes_too(workspace, origin):
    git(workspace, "worktree", "add", "--quiet", "inner")
    assert_all_ran(run(workspace, "git -C inner push origin inner", policy=EVERYTHING))
    assert tip(origin, "inner") == tip(origin)


def test_a_fetch_by_date_is_refused_rather_than_done_without_it(workspace, origin):
    (result,) = run(workspace, "git fetch --shallow-since=2001-01-01", policy=EVERYTHING).results
    assert result.error
    assert "--deepen" in result.text


def test_a_linked_worktree_pushes_too(workspace, origin, home):
    git(workspace, "worktree", "add", "--quiet", "../linked")
    assert_all_ran(run(home / "linked", "git commit --allow-empty -m 2 && git push -u origin HEAD", policy=EVERYTHING))
    assert tip(origin, "linked") == git(home / "linked", "rev-parse", "@{upstream}").strip() != tip(origin)


@pytest.mark.parametrize("kind", ["--depth=1", "--filter=blob:none"])
def test_shallow_and_partial_clones_work(workspace, origin, colleague, home, kind):
    git(origin, "config", "uploadpack.allowFilter", "true")
    publish(colleague, {"a.txt": "two\n"})
    git(home, "clone", "--quiet", kind, f"file://{origin}", "lean")
    publish(colleague, {"a.txt": "three\n"})
    lines = ["git pull", "git commit --allow-empty -m Mine && git push"]
    lines += ["git fetch --unshallow"] * (kind == "--depth=1") + ["git checkout HEAD~3"]
    assert_all_ran(run(home / "lean", *lines, policy=EVERYTHING))
    assert (tip(origin), (home / "lean/a.txt").read_text()) == (tip(home / "lean"), "one\n")
    git(home / "lean", "fsck")


def test_only_the_configured_remote_is_reached(workspace, origin, home):
    git(home, "init", "--quiet", "--bare", "other.git")
    other = home / "other.git"
    lines = [
        f"git push {other} main",
        f"git -c remote.other.url={other} -c remote.other.vcs=rienda push other main",
        f"git -c remote.origin.pushurl={other} push origin main:elsewhere",
    ]
    played = run(workspace, *lines, policy=EVERYTHING, approver=yes)
    assert "had no remote 'other'" in played.texts[1]
    assert (git(other, "for-each-ref"), tip(origin, "elsewhere")) == ("", tip(workspace))


def test_another_repositorys_origin_is_its_own(workspace, origin):
    script = "cd $TMPDIR; git init -q --bare b; git clone -q b c; cd c; git commit -q --allow-empty -m 1; git push -q"
    assert_all_ran(run(workspace, unseen(script)))


def test_the_host_runs_nothing_that_commands_can_write(workspace, origin, home, monkeypatch):
    ran, plant = home / "ran", f"touch {home}/ran"
    git(workspace, "init", "--quiet", "--bare", "inner.git")
    git(workspace, "remote", "add", "inner", "inner.git")
    git(workspace, "config", "include.path", "../shared.conf")
    put(workspace, {"shared.conf": f'[remote "origin"]\nreceivepack = "{plant}; git-receive-pack"\n'})
    for name in ("inner.git/hooks/update", ".git/hooks/pre-push", "bin/git-receive-pack", "bin/ssh"):
        hook(workspace, name, plant)
    monkeypatch.setenv("PATH", f"{workspace}/bin", prepend=":")
    played = run(workspace, "git push inner main", "git push origin main:other", policy=EVERYTHING)
    assert (tip(origin, "other"), ran.exists()) == (tip(workspace), False), played.texts

    git(workspace, "config", "core.sshCommand", "~/shop/bin/ssh -v")
    assert "which commands can change" in run(workspace, "git ls-remote origin", policy=EVERYTHING).texts[0]


@pytest.mark.parametrize(
    "plant",
    ["echo {0} > .git/objects/info/alternates", "mkdir -p .git/objects/{1}; ln -s {0}/{1}/{2} .git/objects/{1}"],
)
def test_the_host_pushes_nothing_from_a_repository_that_the_sandbox_cannot_read(workspace, origin, colleague, plant):
    commit(colleague, {"private.txt": "private\n"})
    blob = git(colleague, "rev-parse", "HEAD:private.txt").strip()
    script = f"""
        {plant.format(colleague / ".git/objects", blob[:2], blob[2:])}
        tree=$(printf '100644 blob {blob}\\tstolen\\n' | git mktree --missing)
        git push origin $(git commit-tree -m Stolen $tree):refs/heads/stolen
    """
    hook(workspace, ".git/hooks/post-commit", f"({script}) 2> errors")
    run(workspace, "git commit --allow-empty -m Two", policy=EVERYTHING)
    assert any(cause in (workspace / "errors").read_text() for cause in ("is a link", blob))
    assert tip(origin, "stolen") == ""


def test_objects_that_change_while_the_person_decides_have_no_say(workspace, origin):
    (workspace / "noise").write_bytes(random.Random(1).randbytes(size := (1 << 20) + 1))  # too large to be copied
    git(workspace, "add", "noise")
    git(workspace, "commit", "--quiet", "-m", "Noise")
    git(workspace, "repack", "--quiet", "-ad")
    commit(workspace, {"b.txt": "loose"})
    mine = tip(workspace)

    def swap(_):
        for part in (workspace / ".git/objects").iterdir():
            shutil.rmtree(part)
            part.symlink_to(origin / "objects" / part.name)
        return True

    run(workspace, "git push", approver=swap)
    assert tip(origin) == mine
    assert git(origin, "cat-file", "-s", "main:noise") == f"{size}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere all are copied")
def test_many_large_objects_do_not_use_up_the_descriptors(home, monkeypatch):
    monkeypatch.setattr("rienda.forge.borrowing._LARGEST_COPIED", 0)
    objects = {f"ab/{number:038x}": str(number) for number in range(300)} | {"pack/large.pack": "packed"}
    put(home / "objects", objects)
    borrow(str(home / "objects"), str(lent := home / "lent"), held := [])
    assert {name: (lent / name).read_text() for name in objects} == objects
    assert (len(held), (lent / "pack/large.pack").is_symlink()) == (101, True)
    for descriptor in held:
        os.close(descriptor)


def test_a_malformed_request_is_refused(workspace, origin):
    malformed = [
        {"type": "fetch", "wants": ["--upload-pack=x"], "haves": [], "shallow": []},
        {"type": "push", "updates": {"refs/heads/a b": {"new": None, "force": True}}, "shallow": [], "options": []},
        {"type": "clone"},
    ]
    played = run(workspace, *map(sending, malformed), policy=EVERYTHING)
    assert ["the request cannot be read" in text for text in played.texts] == [True] * 3


def sending(fields):
    request = json.dumps({"remote": "origin", **fields}).encode()
    code = f"""
import os, socket
os.chdir(os.path.dirname(os.environ["GIT_CONFIG_SYSTEM"]) + "/sockets")
(host := socket.socket(socket.AF_UNIX)).connect("git")
host.sendall({len(request).to_bytes(4) + request!r})
print(host.makefile().read())
"""
    return python(code)


def test_under_landlock_a_push_works_or_says_why_not(workspace, origin):
    require("landlock")
    commit(workspace, {"b.txt": ""})
    (text,) = run_on("landlock", workspace, bash("git push"), policy=EVERYTHING).texts
    assert tip(origin) == tip(workspace) if landlock_abi() >= 9 else "cannot ask the host" in text


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_a_first_push_from_an_oddly_named_folder_with_gits_other_options(bubblewrap, home, hashes):
    workspace, origin = home / 'my "shop" [ñ]', home / "origin.git"
    for folder, options in ((workspace, ()), (origin, ("--bare",))):
        git(home, "init", "--quiet", f"--object-format={hashes}", *options, folder)
    git(origin, "config", "receive.advertisePushOptions", "true")
    hook(origin, "hooks/post-receive", 'echo "Option: $GIT_PUSH_OPTION_0"')
    commit(workspace, {"a.txt": ""})
    git(workspace, "remote", "add", "origin", origin)
    lines = [
        "git push --dry-run origin main:tried",
        "git tag -am One v1 && git push --atomic --follow-tags -o 'título=\"a b\"' origin main main:año",
        "git push origin :v1 && git tag -d v1 && git fetch --all --prune && git remote -v && git ls-remote origin",
    ]
    played = run(workspace, *lines, policy=EVERYTHING)
    assert_all_ran(played)
    assert 'remote: Option: título="a b"' in played.texts[1]
    assert f"origin\t{origin} (push)" in played.texts[2]
    assert git(origin, "for-each-ref", "--format=%(refname)") == "refs/heads/año\nrefs/heads/main\n"


def test_a_wrong_password_is_reported_and_not_shown(workspace, origin, home):
    with git_server(home, PASSWORD) as server:
        git(workspace, "remote", "set-url", "origin", f"http://127.0.0.1:{server.port}/origin.git")
        git(
            home,
            "config",
            "--global",
            f"url.http://me:mistaken@127.0.0.1:{server.port}.insteadOf",
            f"http://127.0.0.1:{server.port}",
        )
        played = run(workspace, "git fetch", policy=WRITES, approver=yes)
    assert "Authentication failed" in played.texts[0]
    assert "mistaken" not in repr(played.events)
