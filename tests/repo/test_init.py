"""`rienda init` writes what it found and tried, and harms nothing."""

import os
import subprocess

import pytest
from support.project import commit, git, put
from support.sandboxes import require

from rienda.harness.project import Project
from rienda.repo.init import initialise
from rienda.repo.init.ecosystems import recognise
from rienda.repo.init.tree import Tree

TESTED, UNITTEST = '{"scripts": {"test": "jest"}}', "python3 -m unittest"


async def init(workspace, *, full=False, run=True, **settings):
    project = Project.find(workspace, overrides=settings)
    return await initialise(project, full=full, run=run, announce=lambda _: None)


async def test_the_test_command_is_tried_on_a_copy_and_the_files_serve_at_once(workspace, home):
    require("bubblewrap")
    steps = ["rm src/cart.c", f"-touch {home}/escaped", "test -f node_modules/dep", "touch node_modules/.vite/new"]
    makefile = "\n\t".join(["test:", *steps]) + "\nlint:\n"
    commit(workspace, {"Makefile": makefile, "src/cart.c": "", ".gitignore": "node_modules\n"})
    commit(workspace, {"README.md": "# Shop\n\nSells @secret.md things. And more.\n"})
    put(workspace, {"node_modules/dep": "", "node_modules/.vite/old": ""})
    done = await init(workspace, full=True)
    assert [(suite.command, suite.outcome) for suite in done.suites] == [("make test", "passed")]
    written = "AGENTS.md CLAUDE.md HANDOFF.md PROGRESS.md features.toml harness.toml init.sh"
    assert git(workspace, "status", "--short").replace("?? ", "").split() == written.split()
    assert ((home / "escaped").exists(), os.listdir(workspace / "node_modules/.vite")) == (False, ["old"])
    project = Project.find(workspace)
    assert ([check.run for check in project.settings.checks], project.trusted) == (["make test"], True)
    page = (workspace / "AGENTS.md").read_text()
    assert all(text in page for text in ("Sells \\@secret.md things.\n", "`make lint`", "`src/`: `cart.c`"))
    assert [subprocess.run([workspace / "init.sh"], capture_output=True).returncode for _ in range(2)] == [0, 2]


async def test_nothing_is_overwritten_and_no_link_is_followed(workspace, home):
    put(home, {"private.md": "A private sentence."})
    put(workspace, {"CLAUDE.md": "Mine.", "go.mod": ""})
    (workspace / "README.md").symlink_to(home / "private.md")
    (workspace / "init.sh").symlink_to(home / "planted")
    done = await init(workspace, full=True, run=False)
    assert [(f.name, bool(f.advice)) for f in done.files if f.outcome == "kept"] == [
        ("CLAUDE.md", True),
        ("init.sh", False),
    ]
    assert ((workspace / "CLAUDE.md").read_text(), os.path.exists(home / "planted")) == ("Mine.", False)
    assert "private" not in (workspace / "AGENTS.md").read_text()


async def test_a_command_that_cannot_start_is_no_check_and_one_that_fails_is(workspace):
    put(workspace, {"a/Makefile": "test:\n\tno-such-runner\n", "b c/Makefile": "test:\n\tfalse\n"})
    assert [suite.outcome for suite in (await init(workspace)).suites] == ["unusable", "failed"]
    (check,) = Project.find(workspace).settings.checks
    assert (check.run, check.paths) == ("cd 'b c' && make test", ("./b c/**",))


async def test_a_tier_that_cannot_mount_tries_on_a_copy_too(workspace):
    require("landlock")
    commit(workspace, {"Makefile": "test:\n\trm Makefile\n"})
    (suite,) = (await init(workspace, sandbox={"tier": "landlock"})).suites
    assert (suite.outcome, (workspace / "Makefile").exists()) == ("passed", True)


async def test_without_a_sandbox_nothing_is_run(workspace, home):
    put(workspace, {"Makefile": f"test:\n\ttouch {home}/ran\n"})
    (suite,) = (await init(workspace, sandbox={"tier": "off"})).suites
    assert (suite.outcome, (home / "ran").exists()) == ("untried", False)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": "[tool.pytest]", ".venv/bin/python": ""}, [".venv/bin/python -m pytest -q"]),
        ({"pyproject.toml": "not toml", "uv.lock": ""}, ["uv run python -m pytest -q"]),
        ({"tests/test_a.py": "class T(TestCase)"}, ["python3 -m unittest discover -s tests"]),
        ({"package.json": '\ufeff{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""}, ["CI=true pnpm test"]),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, []),
        ({"go.mod": "", "Cargo.toml": ""}, ["go test ./...", "cargo test"]),
        ({"go.mod": "", "Makefile": "build check: x\n"}, ["make check"]),
        ({"go.mod": "", "Makefile": "test := 1\n"}, ["go test ./..."]),
        ({"pom.xml": "", "mvnw": ""}, ["./mvnw -q -B test"]),
        ({"Gemfile": "", "spec/a_spec.rb": ""}, ["bundle exec rspec"]),
        ({"packages/api/go.mod": "", "examples/Cargo.toml": ""}, ["go test ./..."]),
        ({"Cargo.toml": "[package]\n[workspace]"}, ["cargo test --workspace"]),
        ({"package.json": '{"devDependencies": {"prettier": "3"}}', "api/go.mod": ""}, ["go test ./..."]),
        ({"package.json": '{"workspaces": ["web"]}', "yarn.lock": "", "web/package.json": TESTED}, ["yarn test"]),
        ({"manage.py": "", "setup.cfg": "[tool:pytest]"}, ["python3 -m pytest -q"]),
        (dict.fromkeys(["tests/__init__.py", "tests/a/__init__.py", "tests/a/test_a.py"], "TestCase"), [UNITTEST]),
    ],
)
def test_each_ecosystem_is_recognised(tmp_path, files, expected):
    put(folder := tmp_path / "project", files)
    assert [test for each in recognise(Tree.of(Project.find(folder))) for test in each.tests[:1]] == expected


async def test_a_python_project_gets_what_its_tests_need_and_its_whole_first_sentence(workspace):
    project = '[project]\ndescription = "Reads sheets, e.g. Excel ones. Fast."\n[dependency-groups]\ndev = ["pytest"]\n'
    put(workspace, {"pyproject.toml": project, "requirements-test.txt": "", "requirements-docs.txt": ""})
    (suite,) = (await init(workspace, run=False)).suites
    assert suite.ecosystem.install.endswith("install -q -r requirements-test.txt -e '.' --group dev")
    assert "\nReads sheets, e.g. Excel ones.\n" in (workspace / "AGENTS.md").read_text()
