"""`rienda doctor` finds what no longer works, and changes nothing."""

import json

import pytest
from support.project import commit, git, put

from rienda.cli import doctor
from rienda.core.effects import Execute
from rienda.core.entries import CallStart
from rienda.core.messages import Prefix, ToolSpec
from rienda.policy import shell
from rienda.repo.decay.commands import only_verifies
from rienda.repo.decay.mentions import mentions
from rienda.repo.decay.usage import unused_tools
from rienda.state.store import Store

INSTRUCTIONS = """
# Shop

The cart is in `shop/cart.py`, prices in `src/prices.py`, and the bundle in `dist/app.js`. See [the map](docs/map.md).
Run `make test`, `make lint` and `make check`. Ship with `make deploy`, and try it with `make serve`.

```sh
cd src
./verify.sh --all
```
"""
MAKEFILE = "test:\n\trm -r src/shop\nlint:\n\t@echo too long; false\ncheck deploy:\n\tfalse\n"


def test_decay_is_found_by_trying_on_a_copy(workspace, monkeypatch, capsys):
    monkeypatch.chdir(workspace)
    feature = "[[features]]\nid = 'a'\nbehaviour = 'A.'\nverify = 'test -f a'\n"
    status = json.dumps({"version": 1, "features": {"a": {"status": "passing", "command": "test -f a"}}})
    settings = "[policy]\ndeny = ['bash(make check)']\n[[checks]]\nname = 'tidy'\nrun = 'rm Makefile'\n"
    commit(workspace, {"AGENTS.md": INSTRUCTIONS, "Makefile": MAKEFILE, "src/shop/cart.py": "", ".gitignore": "dist"})
    commit(workspace, {"features.toml": feature, "features.status.json": status, "harness.toml": settings})
    assert doctor.main(["--json", "--strict"]) == 3
    found = {finding["subject"]: finding for finding in json.loads(capsys.readouterr().out)["decay"]}
    assert {subject: finding["state"] for subject, finding in found.items()} == {
        "tidy": "works",
        "a": "broken",
        "shop/cart.py": "works",
        "src/prices.py": "broken",
        "docs/map.md": "broken",
        "make test": "works",
        "make lint": "broken",
        "make check": "untried",
        "make deploy": "untried",
        "make serve": "broken",
        "./verify.sh --all": "broken",
    }
    assert (found["make lint"]["where"], "too long" in found["make lint"]["output"]) == ("AGENTS.md:5", True)
    assert "denied by the rule" in found["make check"]["reason"]
    assert found["make serve"]["reason"] == "the Makefile has no target serve"
    assert git(workspace, "status", "--short", "--ignored") == ""


def test_without_a_sandbox_nothing_is_run(workspace, home, monkeypatch, capsys):
    monkeypatch.chdir(workspace)
    put(
        workspace,
        {"AGENTS.md": "Run `make test`. See `src/gone.py`.", "src/a": "", "Makefile": f"test:\n\ttouch {home}/ran\n"},
    )
    assert doctor.main(["--no-sandbox"]) == 0  # as a script that only wants the report expects
    assert {"untried       command make test", "BROKEN        path src/gone.py"} <= {
        line.partition("  (")[0] for line in capsys.readouterr().out.split("\n")
    }
    assert not (home / "ran").exists()


def test_what_may_be_something_else_is_no_mention():
    page = """Use `origin/main`, `Node.js`, `text/html`, `os.path`, `src/**/*.py`, `pytest <file>` and `make`.
Never run `make nuke`. Tests are named `test_thing.py`. See [it](https://example.com/a.md) and `a/b.py:12`.

```python
make = 1
```
```console
$ npm run \\
  lint  # quick
npm test
```"""
    assert [(m.text, m.line) for m in mentions(page)] == [("a/b.py", 2), ("npm run lint", 8)]


@pytest.mark.parametrize(
    ("line", "run"),
    [
        *((line, True) for line in ("npm test", "uv run pytest -q", "go vet ./...", "python3 -m unittest")),
        *((line, False) for line in ("npm run dev", "npm test -- --watch", "make test deploy", "rm -rf tests")),
        *((line, False) for line in ("sudo make test", "npm run test:db:reset", "python -m http.server", "cargo run")),
    ],
)
def test_only_what_verifies_is_run(line, run):
    assert only_verifies(Execute(line, shell.parse(line).steps[0].words)) is run


def test_a_tool_is_unused_only_after_enough_sessions(tmp_path):
    store, unused = Store(str(tmp_path / "data")), []
    for _ in range(5):
        journal = store.new_session(None)
        journal.append(Prefix(system="", tools=tuple(ToolSpec(name, "", {}) for name in ("read", "grep"))))
        journal.append(CallStart(call_id="1", name="read", subject="a"))
        journal.close()
        unused.append([finding.subject for finding in unused_tools(store)])
    assert unused == [[], [], [], [], ["grep"]]
