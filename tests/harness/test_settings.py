"""harness.toml: its keys, its layers, its errors, and the flags that stand for them."""

import re
from pathlib import Path

import msgspec
import pytest
from support.project import git, put, rienda_here

from rienda.core.errors import UsageError
from rienda.harness.folders import Folders
from rienda.harness.project import Project
from rienda.harness.settings import Settings

MANUAL = (Path(__file__).parents[2] / "docs/settings.md").read_text()
EXAMPLE = re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1]


def load(workspace, content):
    put(workspace, {"harness.toml": content})
    return Project.find(workspace, trust=True).settings


def test_the_example_of_the_manual_loads(workspace):
    settings = load(workspace, EXAMPLE)
    assert settings.tools.roster == ("read", "write", "edit", "bash", "grep")
    assert settings.models["openai/my-model"].price.output == 4.0
    assert settings.policy.deny == ("bash(git push *)", "read(secrets/**)")
    assert [(check.name, check.run) for check in settings.checks] == [("tests", "python3 -m unittest")]


def test_the_manual_has_every_key_with_its_default():
    for table in ("tools", "policy", "sandbox", "limits", "workspace"):
        for key, default in msgspec.structs.asdict(getattr(Settings(), table)).items():
            shown = "" if default is None else f" `{msgspec.json.encode(default).decode()}` |"
            assert f"| `{table}.{key}` |{shown}" in MANUAL


def test_a_file_saved_on_windows_means_the_same(workspace):
    assert load(workspace, "\ufeff" + EXAMPLE.replace("\n", "\r\n")) == load(workspace, EXAMPLE)


def test_the_last_layer_wins_and_restrictions_add_up(workspace, home):
    def layer(name, more=""):
        rules = "".join(f'{key} = ["bash({name})"]\n' for key in ("allow", "ask", "deny"))
        return f'[[checks]]\nname = "t"\nrun = "{name}"\n[policy]\n{rules}protected = ["{name}"]\n{more}'

    put(home, {".rienda/harness.toml": layer("user", '[limits]\nturns = 9\nusd = 1\n[tools]\nroster = ["read"]')})
    put(workspace, {"harness.toml": layer("project", '[limits]\nturns = 8\n[tools]\nroster = ["+grep"]')})
    put(home, {"extra.toml": layer("extra", "[limits]\nturns = 7\nseconds = 5")})
    flags = {"limits": {"seconds": 6}, "tools": {"roster": ["+ls"]}}
    settings = Project.find(workspace, config="~/extra.toml", overrides=flags, trust=True).settings
    assert (settings.limits.usd, settings.limits.turns, settings.limits.seconds) == (1, 7, 6)
    assert settings.policy.allow == ("bash(extra)",)
    assert settings.policy.deny == settings.policy.ask == ("bash(user)", "bash(project)", "bash(extra)")
    assert settings.policy.protected == ("user", "project", "extra")
    assert settings.tools.roster == ("read", "grep", "ls")
    assert [check.run for check in settings.checks] == ["extra"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[polcy]", "unknown key 'polcy'; did you mean 'policy'?"),
        ("[policy]\ndenny = []", "unknown key 'policy.denny'; did you mean 'deny'?"),
        ("deny = []", "did you mean 'policy.deny'?"),
        ("[sandbox]\nprotected = []", "did you mean 'policy.protected'?"),
        ("[[checks]]\nrun = 'x'\npath = []", "did you mean 'paths'?"),
        ("[models.'a/b']\nprice = { input = 1, output = 1, cache_raed = 1 }", "did you mean 'cache_read'?"),
        ("[roles]\ndefualt = 'a/b'", "did you mean 'default'?"),
        ("[policy]\ndeny = 'bash'", "policy.deny: Expected `array`, got `str`"),
        ("[policy]\nmode = 'yolo'", "expected one of: auto, ask, read-only, listed"),
        ("[policy]\ndeny = ['wirte']", "did you mean 'write'?"),
        ("[policy]\ndeny = ['Bash']", "did you mean 'bash'?"),
        ("[policy]\ndeny = ['writes']", "did you mean 'write'?"),
        ("[policy]\ndeny = ['bash(git push']", "cannot be read"),
        ("[policy]\nprotected = ['*.{yml,yaml}']", "would match nothing"),
        ('[sandbox]\nwritable = ["a\\u0000"]', "NUL"),
        ("[limits]\nturns = 0", "limits.turns: Expected `int` >= 1"),
        ("[limits]\nusd = nan", "limits.usd"),
        ("[limits]\nturns = " + "9" * 5000, "not valid TOML"),
        ("[tools]\nroster = ['read', '+grep']", "mixes plain names"),
        ("[checks]\nrun = 'x'", "write [[checks]]"),
        ("[[checks]]\nrun = ' '", "each check needs a command"),
        ("[policy\n", "line 1"),
        ("[policy]".encode("utf-16"), "save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_names_the_file_and_the_cause(workspace, content, message):
    with pytest.raises(UsageError) as error:
        load(workspace, content)
    assert str(error.value).startswith(str(workspace / "harness.toml"))
    assert message in str(error.value)


def test_a_rule_may_name_a_tool_that_is_not_built_in(workspace):
    names = ("lsp", "editor", "mcp__*")
    assert load(workspace, f"[policy]\ndeny = {list(names)}").policy.deny == names


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config", "bad.toml"], "bad.toml: unknown key 'limits.turn'"),
        (["--config", "missing.toml"], "missing.toml cannot be read"),
        (["--tools", "raed"], "did you mean 'read'?"),
        (["--max-time", "1.5.5"], "is not a time"),
        (["--workspace", ""], "is not a folder"),
    ],
)
def test_wrong_settings_exit_2_and_nothing_runs(workspace, provider, flags, message):
    put(workspace, {"bad.toml": "[limits]\nturn = 1"})
    done = rienda_here(workspace, "-p", "Go.", "--check", "touch ran", *flags)
    assert (done.code, provider.requests, (workspace / "ran").exists()) == (2, [], False)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("flags", "roster"),
    [
        (["--tools", "bash, grep"], "bash grep"),
        (["--tools", "+ls,-write"], "read edit bash ls"),
        (["--tools", "-bash"], "read write edit"),
        (["--tools", ""], ""),
        (["--tools", "+grep", "--exclude-tools", "*it*,grep"], "read bash"),
        (["--no-tools"], ""),
        (["--no-mcp"], "read write edit bash"),
    ],
)
def test_flags_choose_the_roster(workspace, provider, flags, roster):
    provider.play("Done.")
    assert rienda_here(workspace, "-p", *flags, "Go.").code == 0
    assert [tool["function"]["name"] for tool in provider.requests[0].body.get("tools", ())] == roster.split()


def test_the_workspace_is_the_git_root_or_else_the_folder(workspace, home):
    put(home, {"shop/src/a": "", "plain/a": ""})
    assert Project.find(workspace / "src").workspace == str(workspace)
    git(home, "init", "--quiet")  # a repository of dotfiles
    assert Project.find(home / "plain").workspace == str(home / "plain")


def test_the_workspace_is_never_home_or_the_root_unless_it_is_named(home, provider):
    (home / "link").symlink_to(home)
    assert [Project.find(folder).workspace for folder in (home, home / "link", home.parent, "/")] == [None] * 4
    assert Project.find(home, workspace=home).workspace == str(home)
    done = rienda_here(home, "-p", "Go.")
    assert (done.code, provider.requests) == (2, [])
    assert "--workspace" in done.stderr


def test_without_rienda_home_the_platforms_folders_are_used(home, monkeypatch):
    monkeypatch.delenv("RIENDA_HOME")
    assert Folders.of_user().all == [str(home / name / "rienda") for name in (".config", ".local/share", ".cache")]
