"""The journal's format, and what survives damage to it."""

import json
import os
import resource
import signal
import stat
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rienda import write_private
from rienda.core.entries import Custom
from rienda.core.errors import UsageError
from rienda.core.messages import ToolResult, UserMessage
from rienda.state.journal import Journal, JournalError
from rienda.state.store import Store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "session.jsonl"


def write(path, *texts):
    journal = Journal.open(str(path)) if path.exists() else Journal.new(str(path))
    for text in texts:
        journal.append(UserMessage(text=text))
    journal.close()


def read(path):
    journal = Journal.open(str(path), write=False)
    texts = [entry.text for entry in journal.branch(UserMessage)]
    journal.close()
    return texts, journal.damage


def test_each_line_is_an_entry_that_names_its_parent(path):
    write(path, "one", "two")
    header, one, two = map(json.loads, path.read_bytes().splitlines())
    assert (header["type"], header["version"]) == ("session", 1)
    assert (one.keys(), one["seq"]) == ({"type", "seq", "id", "time", "text"}, 1)
    assert (two["seq"], two["parent"]) == (2, one["id"])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_session_without_entries_leaves_no_file(path):
    write(path)
    assert not path.exists()


@pytest.mark.parametrize("name", ["alone", "new/deeper/file"])
def test_private_files_take_a_relative_path_and_every_folder_made_is_private(tmp_path, monkeypatch, name):
    (top := tmp_path / "top").mkdir()
    monkeypatch.chdir(top)
    write_private(name, b"data")
    (journal := Journal.new(f"other-{name}")).append(UserMessage(text="Hi."))
    journal.close()
    assert (top / name).read_bytes() == b"data"
    assert (top / f"other-{name}").exists()
    assert {made.stat().st_mode & 0o077 for made in top.rglob("*")} == {0}


def test_going_back_starts_a_branch_in_the_same_file(path):
    journal = Journal.new(str(path))
    first = journal.append(UserMessage(text="one"))
    journal.append(UserMessage(text="abandoned"))
    journal.head = first.id
    journal.append(UserMessage(text="two"))
    assert [entry.text for entry in journal.newest(UserMessage)] == ["two", "abandoned", "one"]
    journal.close()
    assert read(path) == (["one", "two"], [])


def test_unknown_types_survive_resume_and_fork(path, tmp_path):
    write(path, "one")
    future = {
        "type": "hologram",
        "seq": 2,
        "id": "h",
        "parent": json.loads(path.read_bytes().splitlines()[1])["id"],
        "x": [1],
    }
    with path.open("a") as file:
        print(json.dumps(future), file=file)
    write(path, "two")
    fork = Store(str(tmp_path / "store")).fork(str(path))
    fork.append(UserMessage(text="three"))
    copied = fork.path
    fork.close()
    assert read(copied) == (["one", "two", "three"], [])
    with open(copied) as file:
        assert future in map(json.loads, file)
    assert read(path) == (["one", "two"], [])


def test_a_newer_format_is_refused_untouched(path):
    path.write_text(text := '{"type":"session","version":2,"workspace":{"new":"shape"}}\n')
    with pytest.raises(UsageError, match="has format 2, and this rienda reads up to 1"):
        Journal.open(str(path))
    assert path.read_text() == text


@pytest.mark.parametrize("content", ["# Notes\n", '{"name": "package"}\n{"a": 1}\n', "\0\1\2 binary"])
def test_another_kind_of_file_is_refused_untouched(path, content):
    path.write_text(content)
    with pytest.raises(UsageError, match="is not a rienda session"):
        Journal.open(str(path))
    assert path.read_text() == content


def test_a_file_cut_at_any_byte_keeps_its_whole_entries_and_takes_more(path):
    write(path, "año", "día", "€€")
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(kept := whole[:size])
        write(path, "after")
        complete = (kept + whole[size : size + 1]).count(b"\n")
        torn = size and b"\n" not in whole[size - 1 : size + 1]
        texts, damage = read(path)
        assert texts == [*["año", "día", "€€"][: max(0, complete - 1)], "after"]
        assert damage == ([f"line {complete + 1} is damaged, and what it held is lost"] if torn else [])
        assert path.read_bytes().startswith(kept)


def test_zeroes_in_the_middle_lose_only_what_they_cover(path):
    write(path, "one", "two", "three", "four")
    lines = path.read_bytes().splitlines(keepends=True)
    lines[2] = b"\0" * len(lines[2])
    path.write_bytes(b"".join(lines))
    texts, damage = read(path)
    assert texts == ["one", "three", "four"]
    assert damage == [
        "the entry before entry 3 is missing; the session goes on across the gap",
        "line 3 is damaged, and what it held is lost",
    ]


def test_a_fork_across_a_gap_is_whole(path, tmp_path):
    write(path, "one", "two", "three")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:2] + lines[3:]))
    fork = Store(str(tmp_path / "store")).fork(str(path))
    copied = fork.path
    fork.close()
    assert read(copied) == (["one", "three"], [])


def test_a_file_saved_by_an_editor_still_opens(path):
    write(path, "one", "two")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert read(path) == (["one", "two"], [])


def test_an_entry_of_the_wrong_shape_is_named(path):
    write(path, "one", "two")
    path.write_bytes(path.read_bytes().replace(b'"one"', b"1"))
    texts, (problem,) = read(path)
    assert (texts, problem.startswith("entry 1 is malformed")) == (["two"], True)


@given(st.lists(st.text(st.sampled_from('a\n\r\0\x85\u2028\u2029é😀\ud83d\udcff"\\')), max_size=5))
def test_any_text_comes_back_with_only_lone_surrogates_replaced(tmp_path_factory, texts):
    write(path := tmp_path_factory.mktemp("any") / "s.jsonl", "first", *texts)
    expected = [text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for text in texts]
    assert read(path) == (["first", *expected], [])


def test_one_writer_at_a_time_and_the_lock_dies_with_it(path):
    write(path, "one")
    hold = f"from rienda.state.journal import Journal; j = Journal.open({str(path)!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(UsageError, match="open in another process; --fork"):
            Journal.open(str(path))
        assert read(path) == (["one"], [])
        other.kill()
    write(path, "two")
    assert read(path) == (["one", "two"], [])


def test_a_full_disk_is_reported_and_nothing_is_lost_when_space_returns(path):
    journal = Journal.new(str(path))
    journal.append(UserMessage(text="one"))
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 30, limits[1]))
    try:
        journal.append(UserMessage(text="two"))
        trouble, in_memory = journal.trouble, [entry.text for entry in journal.branch(UserMessage)]
        with pytest.raises(JournalError):
            journal.sync()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (trouble, in_memory) == (f"the session cannot be saved to {path}: File too large", ["one", "two"])
    journal.append(UserMessage(text="three"))
    assert journal.trouble is None
    journal.close()
    assert read(path) == (["one", "two", "three"], [])


@pytest.mark.exhaustive
def test_a_500_mb_session_50_000_deep_is_streamed(tmp_path):
    store = Store(str(tmp_path / "store"))
    journal = store.new_session(None)
    for number in range(50_000):
        journal.append(ToolResult(call_id=str(number), name="read", text="x" * 10_000))
    journal.append(Custom(name="last", data=1))
    path = journal.path
    journal.close()
    tracemalloc.start()
    try:
        assert store.sessions() == [path]
        listing = tracemalloc.get_traced_memory()[1]
        journal = Journal.open(path)
        depth = sum(1 for _ in journal.branch(ToolResult, Custom))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        size = os.path.getsize(path)
        os.unlink(path)
    journal.close()
    assert (size > 500e6, depth, listing < 1e5, peak < 40e6) == (True, 50_001, True, True)
