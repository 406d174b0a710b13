import json

from support.project import play, put

from rienda.testing import call

CART = "def total(items):\n    amount = 0\n    for item in items:\n        amount += item.price\n    return amount\n"


def edit(path, old, new, **more):
    return call("edit", path=path, edits=[{"old": old, "new": new, **more}])


async def test_the_result_shows_the_changed_lines(workspace):
    put(workspace, {"cart.py": CART})
    played = await play(workspace, edit("cart.py", "item.price", "item.cost"))
    assert played.texts == ["Edited cart.py.\n-4:         amount += item.price\n+4:         amount += item.cost"]


async def test_a_file_keeps_the_way_it_was_saved(workspace):
    saved = {
        "crlf": (b"a\r\nb\r\nc\r\n", b"a\r\nb\r\nX\r\nY\r\n"),
        "mixed": (b"a\nb\r\nc\r\nd\n", b"a\nb\r\nX\r\nY\r\nd\n"),
        "bom": (b"\xef\xbb\xbfb\nc\n", b"\xef\xbb\xbfb\nX\nY\n"),
        "unended": (b"a\nb\nc", b"a\nb\nX\nY"),
        "unended-crlf": (b"a\r\nb\r\nc", b"a\r\nb\r\nX\r\nY"),
        "latin-1": (b"caf\xe9\nb\nc\n", b"caf\xe9\nb\nX\nY\n"),
    }
    put(workspace, {name: before for name, (before, _) in saved.items()})
    await play(workspace, [edit(name, "b\nc\n", "b\nX\nY\n") for name in saved])
    assert {name: (workspace / name).read_bytes() for name in saved} == {name: saved[name][1] for name in saved}


async def test_a_latin_1_line_can_be_quoted_as_it_was_shown_but_takes_only_ascii(workspace):
    put(workspace, {"menu": b"caf\xe9\xa0: 2\n"})

    def raise_the_price(seen):
        line = seen.results[0].text.split("\n")[0]
        return edit("menu", line, line.replace("2", "3"))

    played = await play(workspace, call("read", path="menu"), raise_the_price, edit("menu", "3", "3 €"))
    assert (workspace / "menu").read_bytes() == b"caf\xe9\xa0: 3\n"
    assert "not UTF-8, so '€' cannot be written" in played.texts[2]


async def test_folding_only_finds_and_the_diff_shows_the_real_change(workspace):
    put(workspace, {"a.md": "“keep”  \nsay “hi” — twice \n“rest”\n"})
    played = await play(workspace, edit("a.md", '"keep"\nsay "hi" - twice\n', '"keep"\nsay "bye" - twice\n'))
    assert (workspace / "a.md").read_text() == "“keep”  \nsay “bye” — twice \n“rest”\n"
    assert played.texts == ["Edited a.md.\n-2: say “hi” — twice \n+2: say “bye” — twice "]


async def test_edits_under_different_spellings_of_a_path_apply_in_order(workspace):
    put(workspace, {"src/a": "0"})
    (workspace / "link").symlink_to("src/a")
    spellings = ["src/a", "./src/../src/a", str(workspace / "src/a"), "link", "~/shop/src/a"]
    await play(workspace, [edit(path, str(n), f"{n}{n + 1}") for n, path in enumerate(spellings)])
    assert (workspace / "src/a").read_text() == "012345"


async def test_a_failing_edit_is_named_and_nothing_changes(workspace):
    put(workspace, {"cart.py": CART})
    good = [{"old": "total", "new": "sum_of"}, {"old": "= 0", "new": "= 1"}]
    bad = ["amount", "amount += item.prize", "import zebra", "def total", ""]
    calls = [call("edit", path="cart.py", edits=[good[0], {"old": old, "new": "x"}, good[1]]) for old in bad]
    played = await play(workspace, calls)
    assert (workspace / "cart.py").read_text() == CART
    assert [text.removeprefix("Nothing was changed in cart.py. ") for text in played.texts] == [
        "Edit 2 of 3: old matches 3 times, at lines 2, 4, 5. Quote more of the text around it, or set all.",
        "Edit 2 of 3: old was not found. The closest text, from line 4:\n        amount += item.price",
        "Edit 2 of 3: old was not found. Nothing like it is in the file. Read the file, and quote it exactly.",
        "Edits 2 and 1 overlap at line 1. Merge them into one.",
        "Edit 2 of 3: old is empty. Quote the text beside the place, or use write for a whole file.",
    ]


async def test_a_miss_explains_tabs_and_spaces(workspace):
    put(workspace, {"Makefile": "test:\n\tpytest -q\n"})
    olds = ["test:\n    pytest -q\n", "    pytest"]
    for text in (await play(workspace, [edit("Makefile", old, "x") for old in olds])).texts:
        assert "the file has tabs where you sent spaces" in text
        assert text.endswith("\n\tpytest -q")


async def test_a_file_that_changed_since_it_was_read_takes_only_a_unique_exact_match(workspace):
    put(workspace, {"a": "x x “y” z\n"})
    edits = [edit("a", "x", "X", all=True), edit("a", '"y"', "Y"), edit("a", "z", "Z")]
    played = await play(
        workspace,
        call("read", path="a"),
        lambda _: put(workspace, {"a": "x x “y” z\nmine\n"}) or edits,
        call("write", path="a", content="all new"),
    )
    assert [result.error for result in played.results] == [False, True, True, False, True]
    assert all("changed since you last" in text for text in played.texts[1:])
    assert "set all" not in played.texts[1]
    assert (workspace / "a").read_text() == "x x “y” Z\nmine\n"


async def test_the_spellings_of_other_harnesses_are_accepted(workspace):
    shapes = [
        {"path": "0", "edits": [{"oldText": "a", "newText": "\\1 $'"}]},
        {"file_path": "1", "old_string": "a", "new_string": "\\1 $'", "replace_all": True},
        {"path": "2", "edits": json.dumps([{"old": "a", "new": "\\1 $'"}])},
        {"path": "3", "edits": {"old_str": "a", "new_str": "\\1 $'", "all": None}},
    ]
    put(workspace, dict.fromkeys("0123", "a"))
    await play(workspace, [call("edit", **shape) for shape in shapes])
    assert [(workspace / name).read_text() for name in "0123"] == ["\\1 $'"] * 4


async def test_malformed_edits_and_binary_files_change_nothing(workspace):
    put(workspace, {"a": "a", "wide": "a".encode("utf-16")})
    shapes = [[], "[{", [{"old": "a"}], [{"old": "a", "new": None}], ["a"], [{"old": "a", "new": "a"}]]
    played = await play(workspace, [*(call("edit", path="a", edits=s) for s in shapes), edit("wide", "a", "b")])
    assert all(result.error for result in played.results)
    assert played.result.changed == []


async def test_broken_syntax_is_saved_and_reported(workspace):
    sound = {
        "a.py": "x = [1]\n",
        "a.json": "\ufeff[1]\n",
        "a.toml": "x = [1]\n",
        "a.js": "let x = [1];\n",
        "a.ts": "let x: number = f([1]);\n",
        "a.tsx": "let x = <b>{[1]}</b>;\n",
        "a.go": "package a\nvar x = y[1]\n",
        "a.rs": "fn a() { x[1]; }\n",
        "a.sh": "echo $[1]\n",
    }
    put(workspace, sound)
    played = await play(workspace, [edit(n, "1]", "2]") for n in sound], [edit(n, "2]", "2") for n in sound])
    assert ["syntax error" in text for text in played.texts] == [False] * len(sound) + [True] * len(sound)
    assert (workspace / "a.py").read_text() == "x = [2\n"


async def test_only_new_syntax_errors_are_reported(workspace):
    put(workspace, {"broken.py": "x = [1\n"})
    played = await play(
        workspace,
        edit("broken.py", "1", "2"),
        call("write", path="tsconfig.json", content="// strict\n{}"),
        call("write", path="new.py", content="\ndef f(:\n"),
    )
    assert ["syntax error" in text for text in played.texts] == [False, False, True]
    assert "line 2" in played.texts[2]
