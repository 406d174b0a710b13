"""`lsp` with real language servers."""

import re

import pytest
from support.language_servers import lsp, put_on_path, texts
from support.project import play, put, run_agent
from support.sandboxes import bash, then

from rienda import Agent
from rienda.testing import ScriptedModel, call

CART = '\ufeffdef total(n: int) -> int:\r\n    return n\r\n\r\n\r\nold: int = "x"\r\n'
SHOP = '\ufeffs = "é😀"; from cart import total; y = total(1)\n'


@pytest.mark.parametrize("server", ["ty", pytest.param("pyright-langserver", marks=pytest.mark.exhaustive)])
async def test_python_is_navigated_checked_and_renamed(workspace, monkeypatch, server):
    put_on_path(monkeypatch, server)
    put(workspace, {"pyproject.toml": "", "cart.py": CART, "shop.py": SHOP})
    played = await play(
        workspace,
        call("edit", path="cart.py", old="return n", new="return n  # no server runs yet"),
        [lsp("references", "cart.py", 1, "total"), lsp("definition", "shop.py", 1, "total")],
        lsp("hover", "shop.py", 1, "cart.total()", occurrence=0),
        lsp("symbols", "cart.py"),
        lsp("symbols", "cart.py", symbol="total"),
        lsp("diagnostics", "cart.py"),
        call("edit", path="cart.py", old="old: int", new='s = "😀" + nope\nold: int'),
        call("edit", path="cart.py", old="(n: int)", new="(n: int, m: int)"),
        call("write", path="fine.py", content="z = 1\n"),
        then(lambda: put(workspace, {"fine.py": "\nfrom cart import total\n"}), bash("mv shop.py año.py")),
        lsp("rename", "cart.py", 1, "total", new_name="suma"),
        lsp("hover", "cart.py", 2, "suma"),
        then(lambda: put(workspace, {".vscode/settings.json": "{}"}), lsp("hover", "cart.py", symbol="suma")),
        tools=["+lsp"],
        settings={"lsp": {"ty": {"enabled": server == "ty"}}},
    )
    quiet, one, other, hover, outline, found, old, typo, caller, fine, _, renamed, missed, lineless = texts(played)
    definition, references = sorted((one, other), key=len)
    assert definition == "cart.py:1:5: def total(n: int) -> int:"
    assert references.splitlines() == [definition, *(f"shop.py:1:{column}: {SHOP[1:-1]}" for column in (28, 39))]
    starts = [start for start in played.of("call_start") if start.subject.startswith("start")]
    assert len(starts) == 2  # the second, because a new protected file restarts the sandbox
    assert "def total(n: int) -> int" in hover
    assert outline.startswith("1: function total\n")
    assert outline.endswith("\n5: variable old")
    assert found == "cart.py:1: function total"
    assert old.startswith("cart.py:5:12: error: ")
    assert "problems" not in quiet + fine

    def introduced(text):
        return [row.partition(": error")[0] for row in text.partition("New problems")[2].splitlines()[1:]]

    assert introduced(typo) == ["cart.py:5:11"]  # the old one has only moved
    assert introduced(caller) == ["shop.py:1:39"]
    assert renamed == "Applied to 3 files: año.py, cart.py, fine.py."
    assert (workspace / "año.py").read_bytes() == SHOP.replace("total", "suma").encode()
    assert (workspace / "cart.py").read_bytes().startswith("\ufeffdef suma(n: int, m: int) -> int:\r\n".encode())
    assert missed == "suma is not on line 2. It is on line 1."
    assert lineless == "Give line too. It is on line 1."
    assert played.result.warnings == []


async def test_the_anchored_edit_gets_feedback_and_a_module_named_setup_marks_no_root(workspace, monkeypatch):
    def edit(seen):
        anchor = seen.results[-1].text.partition("|")[0]
        return call("edit", path="p/a.py", edits=[{"after": anchor, "new": "print(nope)"}])

    put_on_path(monkeypatch, "ty")
    put(workspace, {"p/a.py": 'old: int = "x"\n', "p/__init__.py": "", "p/setup.py": ""})
    steps = lsp("start", "p/a.py"), call("read", path="p/a.py"), edit
    played = await play(workspace, *steps, tools=["+lsp", "+hashedit"])
    assert texts(played)[0] == "ty is running, for the project in ./"
    assert re.search(r"\|print\(nope\)\nNew problems, says ty:\np/a.py:2:7: error: .*nope.*$", texts(played)[-1])


async def test_typescript_is_navigated_checked_and_renamed(workspace, monkeypatch):
    put_on_path(monkeypatch, "typescript-language-server")
    shop = '\ufeff/* é😀 */ import { total } from "./cart";\r\nconst s = "😀\u2028"; total(1);\r\n'
    cart = 'export function total(n: number) { return n }\nconst old: number = "x";\n'
    config = '{"compilerOptions": {"lib": ["es5"], "types": []}}'
    put(workspace, {"web/tsconfig.json": config, "web/cart.ts": cart, "web/shop.ts": shop, "web/gone.ts": shop})
    played = await play(
        workspace,
        lsp("diagnostics", "web/cart.ts"),
        call("edit", path="web/cart.ts", old="const old", new='"😀" + nope;\nconst old'),
        bash("mv web/gone.ts web/new.ts"),
        lsp("references", "web/cart.ts", 1, "total"),
        lsp("rename", "web/shop.ts", 2, "s", new_name="t"),
        lsp("rename", "web/cart.ts", 1, "total", new_name="año"),
        tools=["+lsp"],
    )
    old, edit, _, references, _, renamed = texts(played)
    assert old == "web/cart.ts:2:7: error: Type 'string' is not assignable to type 'number'. [2322]"
    assert edit.endswith("says typescript:\nweb/cart.ts:2:7: error: Cannot find name 'nope'. [2304]")
    places = [row.partition(": ")[0].removeprefix("web/") for row in references.split("\n")]
    assert places == ["cart.ts:1:17", "new.ts:1:19", "new.ts:2:17", "shop.ts:1:19", "shop.ts:2:17"]
    assert renamed.endswith("[Only the project in web was searched.]")
    assert (workspace / "web/new.ts").read_bytes() == shop.replace("total", "año").encode()
    assert (workspace / "web/shop.ts").read_bytes() == shop.replace("total", "año").replace("t s ", "t t ").encode()


async def test_a_rename_is_refused_whole_or_made_whole_and_undone(workspace, monkeypatch):
    put_on_path(monkeypatch, "ty")
    files = {"cart.py": CART.encode(), "shop.py": b"from cart import total  # caf\xe9\ntotal(1)\n"}
    put(workspace, files)
    rename, where = lsp("rename", "cart.py", 1, "total", new_name="suma"), lsp("definition", "shop.py", 2, "total")
    asked, answers = [], iter([False, True])

    def approver(request):
        asked.append(request)
        return next(answers)

    def contents():
        return {name: (workspace / name).read_bytes() for name in files}

    model = ScriptedModel(where, rename, "Refused.", rename, "Done.", where, "Found.")
    options = {"tools": ["+lsp"], "approver": approver, "settings": {"policy": {"ask": ["write(shop.py)"]}}}
    async with Agent.from_project(workspace, model=model, **options) as agent:
        await agent.run("Rename it.")
        assert model.requests[-1].results[-1].text.startswith("Nothing was renamed.")
        assert contents() == files
        assert "suma" in asked[0].preview
        assert len((await agent.run("Do rename it.")).changed) == 2
        assert contents() == {name: data.replace(b"total", b"suma") for name, data in files.items()}
        await agent.history.go(await agent.history.plan_undo())
        assert contents() == files
        await agent.run("Where is it?")
    assert model.requests[-1].results[-1].text == "cart.py:1:5: def total(n: int) -> int:"


@pytest.mark.exhaustive
async def test_a_package_that_is_installed_later_is_seen_and_so_is_an_ambiguous_name(workspace, monkeypatch):
    put_on_path(monkeypatch, "ty")
    put(workspace, {"a.py": "import later\nn = 1\nf = lambda n=n: n\n"})
    model = ScriptedModel(
        bash("python -m venv --without-pip .venv"),
        call("toolbox", call="lsp", arguments={"action": "diagnostics", "path": "a.py"}),
        bash("cd .venv/lib/*/site-packages && echo > later.py"),
        call("toolbox", call="lsp", arguments={"action": "diagnostics", "path": "a.py"}),
        *(
            call(
                "toolbox", call="lsp", arguments={"action": "definition", "path": "a.py", "line": 3, "symbol": "n"} | o
            )
            for o in ({}, {"occurrence": 2})
        ),
        "Done.",
    )
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    _, before, _, after, ambiguous, chosen = texts(
        await run_agent(Agent(model, workspace=workspace, tools=["+toolbox"]), model)
    )
    assert before.startswith("a.py:1:8: error:")
    assert after == "No errors or warnings."
    assert ambiguous.endswith("Give occurrence, 1 to 3.")
    assert chosen == "a.py:2:1: n = 1"


@pytest.mark.exhaustive
async def test_a_rename_reaches_importers_that_no_tsconfig_lists(workspace, monkeypatch):
    put_on_path(monkeypatch, "typescript-language-server")
    user = 'import { total } from "../cart.js";\ntotal();\n'
    files = {"cart.js": "export function total() {}\n", "test/a.js": user, "dist/a.js": user, "b.js": "let total;\n"}
    put(workspace, {"package.json": "{}", ".gitignore": "dist\n", **files})
    played = await play(workspace, lsp("rename", "cart.js", 1, "total", new_name="sum"), tools=["+lsp"])
    assert texts(played) == ["Applied to 2 files: cart.js, test/a.js."]
    assert (workspace / "test/a.js").read_text() == user.replace("total", "sum")
