import os
import re

import pytest
from support.project import play, put

from rienda.testing import call

TEN = "".join(f"line {n}\n" for n in range(1, 11))
SMALL_PAGES = {"limits": {"output_kb": 1}}


async def test_a_file_is_shown_as_it_is(workspace):
    put(workspace, {"Makefile": "all:\n\techo hi\n", "bom.txt": "\ufeffcafé\r\n", "empty": "", "mark": "\ufeff"})
    played = await play(workspace, *(call("read", path=name) for name in ("Makefile", "bom.txt", "empty", "mark")))
    assert played.texts == ["all:\n\techo hi\n", "café\r\n", "[empty is empty]", "[mark is empty]"]


@pytest.mark.parametrize("text", [TEN, TEN.rstrip()], ids=["final newline", "no final newline"])
async def test_line_numbers_agree_with_grep(workspace, text):
    put(workspace, {"ten": text.replace("line 2", "line\x0c\u2028\r2")})
    windows = [{"offset": 10}, {"offset": 3, "limit": 2}, {"offset": 11}, {"offset": -1}]
    played = await play(workspace, *(call("read", path="ten", **window) for window in windows))
    assert played.texts[:3] == [
        "line 10\n[Lines 10-10 of 10.]",
        "line 3\nline 4\n[Lines 3-4 of 10. Continue with offset=5.]",
        "Offset 11 is past the end of ten, which has 10 lines.",
    ]
    assert [result.error for result in played.results] == [False, False, True, True]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_following_the_suggested_offsets_reproduces_the_file(workspace, ending):
    text = "".join("é€" * (n * 7 % 40) * (n % 5 > 1) + ending for n in range(150))
    put(workspace, {"long.txt": text})

    def next_page(seen):
        onward = re.search(r"offset=(\d+)\.]$", seen.results[-1].text)
        return call("read", path="long.txt", offset=int(onward[1])) if onward else "Done."

    played = await play(workspace, call("read", path="long.txt"), *[next_page] * 100, settings=SMALL_PAGES)
    assert len(played.texts) > 10
    assert "".join(page[: page.rindex("[Lines ")] for page in played.texts) == text


async def test_a_minified_line_is_cut_and_the_suggested_command_goes_on_from_there(workspace):
    line = ",".join(map(str, range(100_000)))
    put(workspace, {"a b.min.js": "\ufeff" + line})
    played = await play(
        workspace,
        call("read", path="a b.min.js"),
        lambda seen: call("bash", command=re.search(r"tail -c .*head -c \d+", seen.results[-1].text)[0]),
    )
    start, more = played.texts[0].split("\n")[0], played.texts[1]
    assert 10_000 < len(start) < 20_480
    assert more
    assert line.startswith(start + more)


async def test_a_2_gb_log_is_read_in_pages_and_cannot_be_edited(workspace):
    put(workspace, {"big.log": "an entry\n" * 5_000, ".gitignore": "*.log\n"})
    os.truncate(workspace / "big.log", 2 << 30)
    played = await play(
        workspace,
        call("read", path="big.log"),
        call("read", path="big.log", offset=4_999, limit=1),
        call("edit", path="big.log", old="an", new="one"),
    )
    assert len(played.texts[0]) <= 20 << 10
    assert re.search(r"\[Lines 1-\d+ of a very large file\. Continue with offset=\d+\.]$", played.texts[0])
    assert played.texts[1].startswith("an entry\n[Lines 4999-4999 of")
    assert played.texts[2] == "big.log is over 64 MB (limits.file_mb). Use bash."


async def test_an_offset_is_found_beyond_the_first_megabytes(workspace):
    put(workspace, {"rows": "".join(f"{n:0127}\n" for n in range(1, 80_001))})
    offsets = [8_192, 8_193, 80_000]  # 8,192 lines fill one of the worker's chunks exactly
    played = await play(workspace, [call("read", path="rows", offset=n, limit=1) for n in offsets], tools=["read"])
    assert sorted(int(text[:127]) for text in played.texts) == offsets


async def test_what_is_not_text_is_refused_with_its_cause(workspace):
    put(workspace, {"a.bin": b"\x7fELF\0\0", "wide.txt": "hi".encode("utf-16"), "src/a.py": "", "src/.env": ""})
    os.mkfifo(workspace / "pipe")
    names = ["a.bin", "wide.txt", "pipe", "src"]
    played = await play(workspace, *(call("read", path=name) for name in names), call("write", path="pipe", content=""))
    assert all(result.error for result in played.results)
    assert played.texts[0].startswith("a.bin (6 bytes) is binary")
    assert "iconv -f UTF-16" in played.texts[1]
    assert played.texts[2] == played.texts[4] == "pipe: it is not a regular file."
    assert played.texts[3] == "src is a folder, not a file. It holds:\na.py"


async def test_a_missing_file_gets_the_closest_name_that_is_not_hidden(workspace):
    put(workspace, {"shop/cart.py": "", ".env.prod": ""})
    names = ["shop/carts.py", "/app/shop/cart.py", "env.prod"]
    played = await play(workspace, *(call("read", path=name) for name in names))
    assert played.texts == [
        "shop/carts.py does not exist. Did you mean shop/cart.py?",
        "/app/shop/cart.py does not exist. Did you mean shop/cart.py?",
        "env.prod does not exist.",
    ]


async def test_a_page_that_redaction_has_shortened_still_ends_with_a_whole_line(workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-" + "0123456789" * 16)
    put(workspace, {"log": f"{key} end\n" * 1_000})
    *lines, note = (await play(workspace, call("read", path="log"))).texts[0].split("\n")
    assert set(lines) == {"[redacted by rienda: OPENAI_API_KEY] end"}
    assert note.endswith(f"offset={len(lines) + 1}.]")


async def test_the_model_is_told_once_that_a_file_is_not_utf_8(workspace):
    put(workspace, {"latin": b"caf\xe9\n" * 9_000, "cut-mid-character": "€" * 50_000})
    played = await play(workspace, *(call("read", path=name) for name in ("latin", "latin", "cut-mid-character")))
    assert ["is not UTF-8" in text for text in played.texts] == [True, False, False]
    assert played.texts[0].startswith(played.texts[1])


async def test_a_cut_line_says_where_its_rest_and_the_next_line_are(workspace):
    put(workspace, {"a": b"\xe9" * 50_000 + b"\nnext\n"})
    start, note, _ = (await play(workspace, call("read", path="a"))).texts[0].split("\n")
    assert f"tail -c +{len(start) + 1} a" in note
    assert note.endswith("Continue with offset=2.]")
