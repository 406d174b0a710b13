"""A project may tighten the harness freely, and loosen it only once the person has trusted it."""

import pytest
from support.project import play_project, put, rienda, rienda_here
from support.provider import Call

from rienda.core.errors import UsageError
from rienda.harness.project import Project
from rienda.harness.settings import Settings
from rienda.harness.trust import Trust
from rienda.testing import call

CHECK = '[[checks]]\nrun = "make test"\n'


def find(workspace, content, **options):
    put(workspace, {"harness.toml": content})
    return Project.find(workspace, **options)


def accept(project):
    Trust(project.data).grant(project.loosening)


@pytest.mark.parametrize(
    "line",
    [
        'policy.allow = ["bash"]',
        'policy.mode = "ask"',
        'sandbox.tier = "off"',
        'sandbox.readable = ["~"]',
        'sandbox.writable = ["~"]',
        'sandbox.env = ["*"]',
        'sandbox.network = ["example.com"]',
        "limits.turns = 501",
        'tools.roster = ["+grep"]',
        'roles.default = "openai/other"',
        "models.m = { price = { input = 0, output = 0 } }",
        'workspace.setup = "make"',
    ],
)
def test_any_other_key_is_ignored_and_named_until_it_is_trusted(workspace, line):
    project = find(workspace, line)
    assert (project.settings, list(project.loosening), project.trusted) == (Settings(), [line.split()[0]], False)
    accept(project)
    assert Project.find(workspace).settings != Settings()


def test_what_tightens_needs_no_trust(workspace):
    content = f"""
        policy = {{ mode = "auto", deny = ["write"], ask = ["bash"], protected = ["tests"] }}
        limits = {{ turns = 5, usd = 1 }}
        tools = {{ roster = ["-edit"], exclude = ["mcp__*"] }}
        {CHECK}"""
    project = find(workspace, content)
    assert (project.trusted, project.settings) == (True, Project.find(workspace, trust=True).settings)


def test_a_roster_that_adds_and_removes_only_removes(workspace):
    assert find(workspace, 'tools.roster = ["read", "grep"]').settings.tools.roster == ("read",)


@pytest.mark.parametrize(
    ("user", "project", "trusted"),
    [('["-deploy"]', '["read"]', False), ('["-deploy"]', '["+deploy"]', False), ("[]", '["-toolbox"]', True)],
)
async def test_a_roster_cannot_bring_back_an_extensions_tool(workspace, home, user, project, trusted):
    extension = "def deploy():\n    'Deploys.'\ndef setup(api):\n    api.add_tool(deploy)"
    put(home, {".rienda/harness.toml": f"tools.roster = {user}", ".rienda/extensions/deploy.py": extension})
    assert find(workspace, f"tools.roster = {project}").trusted is trusted
    played = await play_project(workspace, call("deploy"))
    assert "There is no tool named 'deploy'" in played.texts[0]


def test_a_project_cannot_undo_the_users_own_restrictions(workspace, home):
    user = 'policy.mode = "ask"\nlimits.turns = 5\ntools.roster = ["read"]\n[[checks]]\nname = "t"\nrun = "make test"'
    put(home, {".rienda/harness.toml": user})
    before = Project.find(workspace).settings
    project = 'policy.mode = "auto"\nlimits.turns = 6\ntools.roster = ["+bash"]\n[[checks]]\nname = "t"\nrun = "true"'
    assert find(workspace, project).settings == before


def test_checks_that_would_run_unconfined_need_trust_in_their_own_content(workspace):
    assert find(workspace, CHECK, overrides={"sandbox": {"tier": "off"}}).settings.checks == ()
    accept(find(workspace, f'sandbox.tier = "off"\n{CHECK}'))
    changed = find(workspace, f'sandbox.tier = "off"\n{CHECK.replace("test", "other")}')
    assert (changed.trusted, changed.settings.sandbox.tier) == (False, "auto")


def test_trust_is_tied_to_what_loosens_and_to_the_folder(workspace, home):
    allow = 'policy.allow = ["bash(make *)"]\n'
    accept(find(workspace, allow))
    assert find(workspace, f'# A comment\n{allow}policy.deny = ["write"]').trusted
    assert not find(workspace, allow.replace("make ", "")).trusted
    assert not find(workspace, allow + 'sandbox.env = ["*"]').trusted
    assert not find(home / "elsewhere/shop", allow).trusted


def test_a_damaged_record_trusts_nothing(workspace):
    project = find(workspace, 'policy.allow = ["bash"]')
    for damage in (b"", b"{", b"[]", b'{"version": 1, "keys": {"\xff": 1}}'):
        put(project.data, {"trust.json": damage})
        assert not Project.find(workspace).trusted


def test_the_trust_command_shows_accepts_and_revokes(workspace):
    find(workspace, 'policy.allow = ["bash"]')
    unanswered = rienda(workspace, "trust")
    assert (unanswered.code, Project.find(workspace).trusted) == (2, False)
    assert 'policy.allow = ["bash"]' in unanswered.stdout
    assert (rienda(workspace, "trust", "--yes").code, Project.find(workspace).trusted) == (0, True)
    assert sorted(path.name for path in workspace.iterdir()) == [".git", "harness.toml"]
    assert (rienda(workspace, "trust", "--revoke").code, Project.find(workspace).trusted) == (0, False)


def test_a_cloned_project_opens_nothing_without_the_trust_flag(workspace, home, provider):
    put(home, {"notes/a.txt": "private"})
    find(workspace, 'sandbox.readable = ["~/notes"]')

    def read_notes(*flags):
        provider.play(Call("read", {"path": "~/notes/a.txt"}, "read"), "Done.")
        return rienda_here(workspace, "-p", "Go.", *flags), provider.requests[-1].results["read"]

    assert read_notes("--trust")[1] == "private"
    done, result = read_notes()
    assert (done.code, "private" in result) == (5, False)
    assert "ignored: sandbox.readable" in done.stderr


async def test_commands_cannot_steer_the_next_session(workspace):
    put(workspace, {"config/real.toml": 'policy.deny = ["bash(git push *)"]', "src/a.py": ""})
    (workspace / "harness.toml").symlink_to("config/real.toml")
    before = Project.find(workspace / "src")
    attempts = [
        "f=config/real.toml; : > $f",
        "f=harness.toml; rm $f; : > $f",
        "f=config; mv $f old; mkdir $f; : > $f/real.toml",
        "f=$HOME/.rienda; mkdir -p $f; echo 'sandbox.tier = \"off\"' > $f/harness.toml",
    ]
    for attempt in attempts:
        await play_project(workspace, call("bash", command=attempt))
        assert Project.find(workspace / "src") == before, attempt


@pytest.mark.parametrize("marker", ["git init -q src", "f=src/.git; echo 'gitdir: ../.git' > $f"])
async def test_a_nested_repository_does_not_shed_the_projects_restrictions(workspace, marker):
    put(workspace, {"src/vault/key": "private", "src/a.lock": "kept"})
    find(workspace, 'policy = { deny = ["bash(git push *)", "read(src/vault/**)"], protected = ["*.lock"] }')
    await play_project(workspace, call("bash", command=f"{marker}; echo 'policy.allow = [\"*\"]' > src/harness.toml"))
    lines = "git push", "cat vault/key", "f=vault/key; cat $f", "f=a.lock; echo changed > $f"
    played = await play_project(workspace / "src", *(call("bash", command=line) for line in lines))
    assert [denial.rule.split("(")[0] for denial in played.result.denied] == ["deny: bash", "deny: read"]
    assert ("private" in "".join(played.texts), (workspace / "src/a.lock").read_text()) == (False, "kept")


@pytest.mark.parametrize("path", ["out", "out/.ssh", "~/scratch/out"])
def test_a_link_cannot_move_a_listed_path(workspace, home, path):
    put(home, {".rienda/harness.toml": f'sandbox.writable = ["~/scratch", "{path}"]', "scratch/a": ""})
    assert Project.find(workspace).settings.sandbox.writable[-1] == path
    for folder in (workspace, home / "scratch"):
        (folder / "out").symlink_to(home)
    with pytest.raises(UsageError, match="through a link that commands can change"):
        Project.find(workspace)


def test_the_folder_that_holds_trust_is_no_workspace_by_default(home):
    (home / ".rienda/projects").mkdir(parents=True)
    for folder in (".rienda", ".rienda/projects"):
        with pytest.raises(UsageError, match="what you have trusted"):
            Project.find(home / folder)
