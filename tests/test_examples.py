"""The examples of the manual and of `--help` are tried as they stand. docs/development.md has the rule for writers."""

import ast
import asyncio
import builtins
import functools
import inspect
import json
import os
import re
import shutil
import socket
import symtable
import tomllib
from pathlib import Path
from unittest import mock

import pytest
from PIL import Image
from support import manual
from support.libraries import draft, transcript
from support.manual import PAGES, ROOT, Misparsed
from support.project import RIENDA, commit, put

from rienda import Agent
from rienda.apps.companion import config as companion
from rienda.apps.companion.rules import Rules
from rienda.apps.factory.settings import FactorySettings
from rienda.apps.slack import config as slack
from rienda.cli import COMMANDS
from rienda.cli.demo import write_cart
from rienda.core.errors import UsageError
from rienda.core.tables import read_table
from rienda.harness.layers import read_layer
from rienda.lab.loading import read_experiment
from rienda.models.providers import PROVIDERS
from rienda.repo.features import listing
from rienda.testing import ScriptedModel

# A line is only parsed if it has a placeholder or a URL, runs until it is stopped, or needs what a test has not got.
NOT_RUN = re.compile(
    r" \[?[A-Z]{2,}(/[A-Z]+)?(…]| |$)|://"
    r"|\b(serve|watch)\b|slack \S+\.toml$"
    r"|--extra|download|--model (local|\S+\.gguf)|--browser|login( \w+)?$|mcp (list|logout)"
    r"|factory review|library index"
)
SLOW = re.compile(r"rienda (measure|improve) ")  # each trial is a process, so `make test-all` runs these

READERS = {
    "harness.toml": read_layer,
    "experiment.toml": read_experiment,
    "features.toml": lambda path: listing.parse(Path(path).read_text()),
    "factory.toml": lambda path: read_table(path, FactorySettings),
    "rules.toml": lambda path: read_table(path, Rules),
    "companion.toml": lambda path: read_table(path, companion.Options),
    "slack.toml": lambda path: read_table(path, slack.Options),
    "pyproject.toml": lambda path: tomllib.loads(Path(path).read_text()),
}


def can_run(line):
    return not NOT_RUN.search(re.sub(r"""(["']).*?\1""", "", line))


@functools.cache
def lines_of(source):
    return (
        manual.shell_lines(PAGES[source])
        if source in PAGES
        else manual.help_examples(source.removesuffix("--help").strip())
    )


SOURCES = [*(page for page in PAGES if lines_of(page)), "--help", *(f"{command} --help" for command in COMMANDS)]


# What an example takes for granted. Each is made once, before the first line that it matches.


def a_session():
    with mock.patch("rienda.state.store.new_id", return_value="7de2fca0d0e5"):
        assert manual.run('rienda -p "Fix the coupon."') == 0


def a_pi_session():
    said = {"type": "message", "id": "1", "parentId": None, "message": {"role": "user", "content": "Hello."}}
    text = f'{{"type": "session", "version": 3, "id": "pi", "cwd": "/gone"}}\n{json.dumps(said)}\n'
    names = ("2026-11-02T09-14-07-120Z_01a2d651", "2026-11-03_1f3a")
    put(Path.home(), {f".pi/agent/sessions/--home-me-shop--/{name}.jsonl": text for name in names})


def a_library():
    os.chdir(shutil.copytree(ROOT / "examples/library", "../library"))
    put(".", {"inbox/charla.vtt": transcript()})


def an_experiment():
    tasks = "".join(f'[[tasks]]\nname = "{n}"\nrepo = "."\nprompt = "Say hello."\ncheck = "true"\n' for n in range(7))
    files = dict.fromkeys(("experiment.toml", "lab.toml"), f"repeats = 1\n{tasks}")
    commit(".", files | {"AGENTS.md": "<!-- improve: tone -->\nBe brief.\n<!-- /improve -->\n"})


GIVEN = {
    r"7de2|diagnose$": a_session,
    r"\.pi/agent": a_pi_session,
    r"library (?!init)": a_library,
    r"@screenshot": lambda: (Image.new("RGB", (8, 8)).save("screenshot.png"), put(".", {"notes.md": "Blue."})),
    r"key\.txt": lambda: put(".", {"key.txt": "key-0123456789abcdef\n"}),
    r"messages\.json": lambda: put(".", {"messages.json": '[{"role": "user", "content": "Hello."}]'}),
    r"my-kit": lambda: put(".", {"my-kit/prompts/go.md": "Go on."}),
    r"slack status": lambda: manual.run("rienda slack init"),
    r"features list": lambda: put(".", {"features.toml": "version = 1\n"}),
    r"mcp allow": lambda: try_lines(["rienda mcp add --project db -e 'KEY=${DB_PASSWORD}' -- db", "rienda trust -y"]),
    r"examples/": lambda: shutil.copytree(ROOT / "examples", "examples"),
    r"experiment\.toml|lab\.toml": an_experiment,
    r"baseline/": lambda: manual.run("rienda measure lab.toml --out baseline --max-cost 2"),
}


def answer(request):
    """A model that does no work, in the form that is asked for."""
    if b"fragmentos" in request.raw:
        return json.dumps(draft(temas=["negocio-local"]))
    return '{"claims": []}' if b"claims" in request.raw else "Done."


@pytest.fixture
def shop(home, workspace, provider, monkeypatch):
    """The demo's cart, with one model behind every provider, and no program but the system's and rienda."""
    write_cart(workspace)
    (workspace / "test_cart.py").write_text("import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n")
    commit(workspace, {"README.md": "A shop.\n"})
    for each in PROVIDERS.values():
        monkeypatch.setenv(each.url_variable, f"{provider.url}/v1")
    provider.models = ["scripted"]
    provider.play(*[answer] * 200)
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **keywords):
        if host not in ("127.0.0.1", "localhost"):
            pytest.fail(f"an example tried to reach {host}, so it belongs in NOT_RUN")
        return look_up(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    (home / "bin").mkdir()
    (home / "bin/rienda").symlink_to(RIENDA)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.defpath}")
    monkeypatch.chdir(workspace)


def try_lines(lines):
    """3, 4 and 5 are verdicts on the model's work. 1 and 2 mean that the example is wrong."""
    given = dict(GIVEN)
    for line in lines:
        for pattern in [pattern for pattern in given if re.search(pattern, line)]:
            given.pop(pattern)()
        assert manual.run(line) not in (1, 2), line


def try_mention(line):
    """In a sentence, a command may lack its arguments, or have placeholders for them."""
    try:
        manual.parse(line)
    except Misparsed as error:
        if not re.search(r"required|expected \w+ argument|(choice|value|no action):? '([A-Z]+…?|…)'", str(error)):
            raise


def try_toml(block):
    name = found[1] if (found := re.match(r"# (\S+\.toml)\n", block)) else "harness.toml"
    put(".", {name: block, "host.md": "Be a host."})
    READERS[name](name)


def try_python(block, names):
    """It runs if it uses only what it defines and `names`. Then its `setup` is loaded, and its tests are called."""
    code = compile(block, "the example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    inside = "async def example():\n" + "".join(f" {line}\n" for line in block.splitlines())
    needed = set(symtable.symtable(inside, "the example", "exec").get_children()[0].get_globals())
    if needed - {*names, *vars(builtins), "agent", "model"}:
        return False

    async def use():
        model = ScriptedModel(*["Done."] * 9)
        if code.co_flags & inspect.CO_COROUTINE:
            async with Agent.from_project(model=model) as agent:
                await eval(code, names | {"agent": agent, "model": model})
        if "setup" in names:
            async with Agent(model, extensions=[names.pop("setup")]) as agent:
                assert (await agent.run("Hello.")).status == "unverified"
        for name in [name for name in names if name.startswith("test_")]:
            await names.pop(name)(Path.cwd())

    if not code.co_flags & inspect.CO_COROUTINE:
        exec(code, names)
    asyncio.run(use())
    return True


def test_every_command_line_parses():
    for line in {line for source in SOURCES for line in lines_of(source) if not line.startswith("cd ")}:
        manual.parse(line)
    for line in {line for text in PAGES.values() for line in manual.mentions(text)}:
        try_mention(line)


@pytest.mark.parametrize("source", SOURCES)
def test_the_command_lines_run_in_order(request, source):
    earlier = {line for page in PAGES for line in lines_of(page)} if source not in PAGES else ()
    lines = [line for line in lines_of(source) if can_run(line) and not SLOW.search(line)]
    if any(line not in earlier for line in lines):
        request.getfixturevalue("shop")
        try_lines(lines)


@pytest.mark.exhaustive
@pytest.mark.parametrize("source", [source for source in SOURCES if re.search(r"lab\.md|measure|improve", source)])
def test_the_labs_command_lines_run(shop, source):
    try_lines(line for line in lines_of(source) if can_run(line))


def test_every_toml_and_json_block_loads(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    for text in PAGES.values():
        put(".", {"checks.py": "".join(manual.blocks(text, "python"))})
        for block in manual.blocks(text, "toml"):
            try_toml(block)
        for block in manual.blocks(text, "json"):
            assert [json.loads(value) for value in re.split(r"(?m)^(?=\{)", block)[1:]]


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if manual.blocks(text, "python")])
def test_the_python_blocks_run(shop, page):
    names = {"Agent": Agent}
    ran = [try_python(block, names) for block in manual.blocks(PAGES[page], "python")]
    assert all(ran) or page == "codemode.md"  # whose script calls tools


@pytest.mark.parametrize(
    ("check", "example", "fault"),
    [
        (manual.parse, "rienda stats --weeks 2", Misparsed),
        (manual.parse, "rienda -p --no-such-flag", Misparsed),
        (manual.parse, "rienda mesure lab.toml", Misparsed),
        (manual.parse, "rienda mcp add git --no-such-flag", Misparsed),
        (try_mention, "rienda factory aprove", Misparsed),
        (try_mention, "rienda library serve --open", Misparsed),
        (try_lines, ["rienda --tools +lps"], UsageError),
        (try_toml, "[limits]\nturn = 3\n", UsageError),
        (try_toml, '# factory.toml\nlevel = "relaxed"\n', UsageError),
        (lambda block: try_python(block, {}), "def broken(:", SyntaxError),
        (lambda block: try_python(block, {}), "await agent.history.undo()", AttributeError),
        (lambda block: try_python(block, {}), "def setup(api):\n    api.on('tool_called', print)", UsageError),
    ],
)
def test_a_wrong_example_fails(request, check, example, fault):
    if fault is not Misparsed:
        request.getfixturevalue("shop")
    with pytest.raises(fault):
        check(example)
