import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.project import play, put

from rienda import Agent, Block
from rienda.core.diffs import without_anchors
from rienda.testing import ScriptedModel, call
from rienda.tools.anchors import LineEdit, Lines
from rienda.tools.contract import ToolError
from rienda.tools.roster import adjust

ON = ["+hashedit"]
CART = "def total(items):\n    amount = 0\n    for item in items:\n        amount += item.price\n    return amount\n"
LINES = st.lists(st.sampled_from(["}", "", "a = 1", "\tb", "é\x0c\u2028", "\\1 $'"]), min_size=1, max_size=9)


def anchor(content, number):
    return Lines(content if isinstance(content, str) else content.decode(errors="surrogateescape")).anchor(number)


def edit(path, content, first, new, last=None):
    return call(
        "edit", path=path, edits=[{"at": anchor(content, first), "to": anchor(content, last or first), "new": new}]
    )


def offered(text, line):
    return re.search(rf"(?m)^(\d+:\w{{5}})\|{re.escape(line)}$", text)[1]


def ended(lines, ending="\n"):
    return "".join(line + ending for line in lines)


@given(LINES, st.data(), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]), st.booleans())
def test_edits_do_to_a_file_what_slices_do_to_a_list(lines, data, ending, mark, unended):
    assume(not unended or (lines[-1] and len(lines) > 1))
    text = mark + ended(lines, ending).removesuffix(ending * unended)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(lines)), min_size=4, max_size=4)))
    edits, expected = [], list(lines)
    assume(cuts[0] < cuts[2])
    for start, end in (cuts[2:], cuts[:2]):
        expected[start:end] = new = data.draw(LINES | st.just([]))
        place = {"after": anchor(text, start) if start else "0"}
        place = {"at": anchor(text, start + 1), "to": anchor(text, end)} if start < end else place
        edits.append(LineEdit(**place, new=ended(new)))
    assume(expected != lines)
    wanted = ended(expected, ending).removesuffix(ending * bool(unended and expected and expected[-1]))
    assert Lines(text).apply(edits) == mark + wanted


@given(LINES, LINES, st.data())
def test_an_anchor_holds_exactly_while_the_file_is_the_same_down_to_it(seen, tail, data):
    now = seen[: data.draw(st.integers(0, len(seen)))] + tail
    last = data.draw(st.integers(1, len(seen)))
    edits = [LineEdit(at=anchor(ended(seen), 1), to=anchor(ended(seen), last), new="new")]
    if now[:last] == seen[:last]:
        assert Lines(ended(now)).apply(edits) == ended(["new", *now[last:]])
    else:
        with pytest.raises(ToolError, match="Stale") as refusal:
            Lines(ended(now)).apply(edits)
        assert set(str(refusal.value).split("\n")[1:]) <= {Lines(ended(now)).row(n + 1) for n in range(len(now))} | {
            "…"
        }


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([], "edits is empty"),
        ([{"at": "4"}], "is no anchor"),
        ([{}], "give at"),
        ([{"at": anchor(CART, 2), "after": "0"}], "give at"),
        ([{"at": anchor(CART, 3), "to": anchor(CART, 2)}], "to is above at"),
        ([{"at": anchor(CART, 1), "to": anchor(CART, 3)}, {"after": anchor(CART, 2)}], "Edits 1 and 2 overlap"),
        ([{"at": "9999999999:aaaaa"}], "The file has 5 lines"),
        ([{"at": anchor(CART, 2), "new": Lines(CART).row(2)}], "new starts with an anchor"),
        ([{"at": Lines(CART).row(2), "new": "    amount = 0"}], "leave the file as it is"),
    ],
)
def test_a_bad_edit_names_its_cause(edits, cause):
    with pytest.raises(ToolError, match=cause):
        Lines(CART).apply([LineEdit(**{"new": "x"} | fields) for fields in edits])


async def test_a_stale_anchor_is_refused_with_the_one_to_retry_with_and_undo_restores(workspace):
    put(workspace, {"cart.py": CART})
    saved, line = "# A note.\n" * 40 + CART, "        amount += item.price"

    def change(seen):
        return call("edit", path="cart.py", at=offered(seen.results[-1].text, line), new=line + " * (2")

    def saved_meanwhile(seen):
        put(workspace, {"cart.py": saved})
        return change(seen)

    model = ScriptedModel(call("read", path="cart.py", offset=3, limit=2), saved_meanwhile, change, "Done.")
    async with Agent(model, workspace=workspace, tools=ON, approver=lambda _: False) as agent:
        await agent.run("Double it.")
        read, refused, made = model.requests[-1].results
        assert read.text.split("\n")[1:] == [f"{anchor(CART, 4)}|{line}", "[Lines 3-4 of 5. Continue with offset=5.]"]
        assert refused.error
        assert (workspace / "cart.py").read_text() == (after := saved.replace("price", "price * (2"))
        assert offered(made.text, line + " * (2") == anchor(after, 44)
        *diff, warning = without_anchors(made.text.split("\n")[1:])
        assert diff == [f"-44: {line}", f"+44: {line} * (2"]
        assert "line 44" in warning
        await agent.history.go(await agent.history.plan_undo())
    assert (workspace / "cart.py").read_text() == saved


async def test_a_file_keeps_the_way_it_was_saved(workspace):
    saved = {
        "mixed": (b"a\nb\r\nc\r\nd\n", b"a\nb\r\nX\r\nY\r\nd\n"),
        "bom": (b"\xef\xbb\xbfa\nb\nc", b"\xef\xbb\xbfa\nb\nX\nY"),
        "latin-1": (b"caf\xe9\nb\nc\n", b"caf\xe9\nb\nX\nY\n"),
    }
    menu = b"caf\xe9\xa0: 2\n"
    put(workspace, {name: before for name, (before, _) in saved.items()} | {"menu": menu, "empty": "", "bin": b"a\0"})
    (workspace / "bom").chmod(0o755)
    (workspace / "link").symlink_to("menu")
    played = await play(
        workspace,
        [edit(name, before, 2, "b\nX\nY", 3) for name, (before, _) in saved.items()],
        [call("read", path="menu"), edit("menu", menu, 1, "3 €"), edit("link", menu, 1, "caf\ufffd\ufffd: 3")],
        [call("edit", path="empty", edits={"after": "0", "new": "x"}), edit("bin", b"a\0", 1, "x")],
        tools=ON,
    )
    assert {name: (workspace / name).read_bytes() for name in saved} == {name: saved[name][1] for name in saved}
    assert (workspace / "bom").stat().st_mode & 0o777 == 0o755
    assert played.texts[3].startswith(f"{anchor(menu, 1)}|caf\ufffd\ufffd: 2\n[This file is not UTF-8")
    assert "'€' cannot be written" in played.texts[4]
    assert (workspace / "menu").read_bytes() == b"caf\xe9\xa0: 3\n"
    assert (workspace / "empty").read_text() == "x\n"
    assert "is binary" in played.texts[-1]


async def test_pages_join_up_and_a_key_of_several_lines_stays_redacted(workspace, monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", key := "-----BEGIN-----\nMIIEvQIBADANBgkq1\nhkiG9w0BAQEFAASC2\n-----END-----")
    long = ended(f"line {n}" for n in range(1, 3001))
    put(workspace, {"long": long, "key.txt": key, "minified": "abcdefghij" * 4000})

    def go_on(seen):
        return call("read", path="long", offset=int(re.search(r"offset=(\d+)", seen.results[-1].text)[1]))

    reads = [call("read", path="key.txt"), call("read", path="minified"), call("read", path="long")]
    played = await play(workspace, *reads, go_on, tools=ON)
    secret, minified, first, second = played.texts
    assert "MIIE" not in secret
    assert secret.count("[redacted by rienda: DEPLOY_KEY]") == 2
    shown = minified.split("\n")[0].partition("|")[2]
    assert f"tail -c +{len(shown) + 1} " in minified
    rows, lines = first.split("\n")[:-1] + second.split("\n")[:-1], Lines(long)
    assert rows == [lines.row(number + 1) for number in range(len(rows))]


async def test_rules_guards_and_previews_hold_and_code_keeps_the_plain_tools(workspace):
    menu = b"caf\xe9\xa0\nprice: 2\n"
    put(workspace, dict.fromkeys(("denied", "guarded", "asked"), menu))
    asked, by_code = [], []

    def guard(api):
        async def judge(made):
            if made.name == "edit" and made.arguments["path"] == "guarded":
                by_code.append((await api.call("read", {"path": "guarded", "offset": 2})).text)
                return Block("not that one")
            return None

        api.on("tool_call", judge)

    played = await play(
        workspace,
        [edit(name, menu, 2, "price: 3") for name in ("denied", "guarded", "asked")],
        tools=ON,
        settings={"policy": {"deny": ["edit(denied)"], "ask": ["edit"]}},
        extensions=[guard],
        approver=lambda request: asked.append(request.preview) or False,
    )
    assert [denial.rule for denial in played.result.denied] == ["deny: edit(denied)", "extension", "ask: edit"]
    assert asked == ["-2: price: 2\n+2: price: 3"]
    assert by_code[0].startswith("price: 2")
    assert played.result.changed == []


@pytest.mark.parametrize(
    ("tools", "anchored"),
    [(None, [True, False]), (["-hashedit"], [False] * 2), (["read", "hashedit"], [True] * 2), (["-edit"], [False] * 2)],
)
async def test_each_model_gets_its_own_unless_the_roster_says(workspace, tools, anchored):
    models, prefixes = [ScriptedModel("Done."), ScriptedModel("Done.")], []
    models[1].name = "other"
    settings = {"models": {"scripted": {"hashedit": True}}}
    async with Agent(models[0], workspace=workspace, tools=tools, settings=settings) as agent:
        agent.subscribe(lambda event: event.type == "prefix" and prefixes.append(event))
        found = []
        for model in models:
            await agent.run("Hello.")
            found.append("anchor" in prefixes[-1].tools[0].description)
            await agent.set_model(models[1])
            assert "hashedit" not in model.requests[0].tools
    assert found == anchored


def test_removing_edit_removes_either_kind():
    assert adjust(["read", "hashedit"], ["-edit"]) == ["read"]
    assert adjust(["read", "edit"], ["+hashedit", "-edit"]) == ["read", "hashedit"]


async def test_leave_to_edit_a_hidden_file_shows_none_of_it(workspace):
    put(workspace, {".env": "PIN=1234\n"})
    steps = [call("edit", path=".env", at="1:aaaaa", new="A=1"), call("edit", path=".env", after="0", new="A=1")]
    played = await play(workspace, steps, tools=ON, approver=lambda _: True)
    assert played.texts == ["Nothing was changed in .env. The edits do not fit it.", "Edited .env.\n+1: A=1"]


async def test_a_child_edits_by_anchor_and_one_that_only_reads_sees_none(workspace):
    put(workspace, {"a": "old\n"})
    reading = call("read", path="a")
    model = ScriptedModel(reading, "Seen.", reading, edit("a", "old\n", 1, "new"), "Made.")

    def crew(api):
        async def work(_):
            for tools in (["read"], None):
                async with api.child("one", tools=tools) as child:
                    await child.run("Go.")

        api.add_command("work", work)

    async with Agent(model, workspace=workspace, tools=ON, extensions=[crew]) as agent:
        await agent.extensions.run("work")
    assert [model.requests[at].results[0].text for at in (1, 3)] == ["old\n", Lines("old").row(1) + "\n"]
    assert (workspace / "a").read_text() == "new\n"
