"""A hidden file stays hidden, whatever the way to it."""

import os
import re

import pytest
from support.project import put
from support.sandboxes import SECRET, assert_all_ran, bash, python, require, run_on, then, unseen

from rienda.testing import call

DENY = {"deny": ["read(secrets/**)", "read(conf/*.pem)", "read(app/key.txt)"]}
HIDDEN = [".env", "app/deep/.env.local", "secrets/db/password", "conf/site.pem", "app/key.txt"]
READ_ALL = unseen("grep -Rs eagle . --exclude-dir=.git; echo searched")


def assert_unseen(played):
    assert "searched" in played.texts[-1]
    assert SECRET not in "".join(played.texts)


@pytest.fixture(params=[0, 1000], ids=["small", "1000-folders"])
def tree(request, workspace):
    for number in range(request.param):
        (workspace / f"p{number // 30}/m{number}").mkdir(parents=True)
    (workspace / "p9/m270").mkdir(parents=True, exist_ok=True)
    return workspace


@pytest.mark.parametrize("name", HIDDEN)
def test_no_way_leads_to_a_hidden_file(bubblewrap, workspace, name):
    put(workspace, {name: SECRET})
    (workspace / "their-link").symlink_to(name)
    os.link(workspace / name, workspace / "their-hard-link")
    steps = [call("read", path=path) for path in (name, str(workspace / name), "their-link", "their-hard-link")]
    steps += [bash(f"cat {name}"), python(f"print(open('{workspace}/{name}').read())")]
    steps += [unseen(f"ln -s {name} link; ln {name} hard; cp {name} copy; cat /proc/*/root{workspace}/{name}")]
    assert_unseen(run_on(bubblewrap, workspace, *steps, READ_ALL, policy=DENY))
    assert (workspace / name).read_text() == SECRET


@pytest.mark.parametrize("move", ["mv app node_modules", "mv app .env.example", "mv conf other", "rm .env"])
def test_no_move_takes_a_file_out_from_under_its_rule(bubblewrap, user, workspace, move):
    put(workspace, {"app/deep/.env": SECRET, "conf/site.pem": SECRET, "linked/settings": SECRET})
    (workspace / ".env").symlink_to("linked/settings")
    assert_unseen(run_on(bubblewrap, workspace, unseen(f"{move}; touch .env.restart"), READ_ALL, policy=DENY))


def test_the_search_that_these_tests_rely_on_finds_what_is_not_hidden(bubblewrap, workspace):
    put(workspace, {".env.example": SECRET, "app/.env.test": SECRET, "app/env": SECRET})
    played = run_on(bubblewrap, workspace, READ_ALL, sandbox={"readable": ["app/.env.test"]})
    assert all(f"./{name}:" in played.texts[0] for name in (".env.example", "app/.env.test", "app/env"))


def test_locking_a_folder_does_not_shake_off_its_mask(bubblewrap, user, workspace):
    modes = "000", "300", "600"
    put(workspace, {f"{mode}/deep/.env": SECRET for mode in modes})
    lock = unseen(f"for mode in {' '.join(modes)}; do chmod $mode $mode; done; touch .env.restart")
    unlock = unseen(f"for mode in {' '.join(modes)}; do chmod 755 $mode; cat $mode/deep/.env; done")
    assert_unseen(run_on(bubblewrap, workspace, lock, unlock, READ_ALL))
    for mode in modes:
        (workspace / mode).chmod(0o755)


def test_a_file_that_the_person_makes_or_replaces_is_hidden_from_the_next_command(bubblewrap, tree):
    def replace():
        put(tree, {"p9/m270/new": SECRET})
        (tree / "p9/m270/new").rename(tree / "p9/m270/.env")

    def recreate():
        (tree / ".env").unlink()
        put(tree, {".env": SECRET})

    changes = [
        lambda: put(tree, {".env": SECRET, "p9/m270/.env": SECRET}),
        replace,
        recreate,
        lambda: put(tree, {"p9/m270/a/b/.env.local": SECRET, "secrets/a": SECRET}),
        lambda: (tree / "p9/m270").rename(tree / "renamed"),
        lambda: put(tree, {"renamed/a/.env": SECRET}),
        lambda: os.link(tree / ".env", tree / "backup"),
    ]
    assert_unseen(run_on(bubblewrap, tree, bash("true"), *(then(change, READ_ALL) for change in changes), policy=DENY))


def test_landlock_asks_from_the_moment_that_there_is_something_to_hide(tree):
    require("landlock")
    played = run_on("landlock", tree, bash("true"), then(lambda: put(tree, {"p9/m270/.env": SECRET}), READ_ALL))
    assert [result.error for result in played.results] == [False, True]
    assert "cannot hide p9/m270/.env" in played.result.denied[0].reason


def test_files_move_freely_around_a_hidden_one(bubblewrap, workspace):
    put(workspace, {"app/.env": SECRET, "app/a.py": "", "lib/b.py": ""})
    moves = python("import os; os.rename('app/a.py', 'lib/a.py'); os.link('lib/b.py', 'app/b.py')")
    assert_all_ran(run_on(bubblewrap, workspace, moves))


def test_a_denied_path_in_a_readable_folder_is_hidden_on_both_tiers(tier, user, workspace, home):
    put(home, {"docs/open": "open", "docs/private/a": SECRET, "docs/b.pem": SECRET})
    options = {"sandbox": {"readable": ["~/docs"]}, "policy": {"deny": ["read(~/docs/private)", "read(~/docs/*.pem)"]}}
    (text,) = run_on(tier, workspace, unseen(f"cd {home}/docs; cat open private/a b.pem"), **options).texts
    assert text.startswith("open")
    assert SECRET not in text


def test_riendas_own_folder_is_unreadable_but_for_this_sessions_artifacts(tier, user, workspace, home):
    put(home, {".rienda/notes": SECRET})
    search = unseen(f"grep -rhs -e eagle -e tool_result {home}/.rienda")

    def read_artifact(seen):
        path = re.search(r"/\S+/artifacts/[\w./-]+\w", seen.results[0].text)[0]
        return unseen(f"grep -x 45678 {path}; echo x >> {path} || echo unwritable")

    played = run_on(
        tier, workspace, bash("seq 90000"), read_artifact, search, project=True, sandbox={"readable": ["~"]}
    )
    assert played.texts[1].startswith("45678")
    assert "unwritable" in played.texts[1]
    assert SECRET not in played.texts[2]
    assert "tool_result" not in played.texts[2]
