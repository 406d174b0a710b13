"""Input that is far too large or too deeply nested gets a refusal that names the limit, and the work goes on."""

import asyncio
import json
import os
from importlib import import_module

import pytest
from support.mcp_sessions import configure, scripted, use
from support.mcp_sessions import play as play_with_servers
from support.project import play, put

from rienda import UsageError, estimate_tokens, from_json, from_toml
from rienda.apps.companion.rehearsal import rehearse
from rienda.batteries.task import kinds
from rienda.core.messages import Call
from rienda.core.tables import read_text
from rienda.harness import pi_sessions
from rienda.harness.layers import read_layer
from rienda.harness.project import Project
from rienda.models.sse import LineSplitter
from rienda.models.wire import valid_arguments
from rienda.repo.features.board import Board
from rienda.state import journal
from rienda.state.store import Store
from rienda.state.summaries import summaries
from rienda.testing import call
from rienda.views.rpc.requests import parse

TOO_DEEP = "nested more than 100 deep"


def nested(depth):
    return "[" * depth + "]" * depth


def dotted(parts, part="a"):
    return ".".join([part] * parts)


def test_json_and_toml_nest_a_hundred_deep_and_no_more():
    assert from_json(nested(100)) == json.loads(nested(100))
    assert from_toml(f"x = {nested(99)}")
    assert from_toml(f"{dotted(100)} = 1")
    assert from_toml(f"x = '{dotted(500)}'\ny = [{'1.5, ' * 500}]")["x"] == dotted(500)
    for depth in (101, 900, 100_000):
        for text in (nested(depth), '{"a":' * depth + '"\\ud800"' + "}" * depth):
            with pytest.raises(ValueError, match=TOO_DEEP):
                from_json(text)


@pytest.mark.parametrize("form", ["x = {list}", "{key} = 1", "[{key}]", "[[ {key} ]]", "x = {{a = 1, {key} = 1}}"])
def test_deep_settings_are_refused_before_they_are_parsed(form, tmp_path):
    for depth, part in ((101, "a"), (50_000, "a"), (50_000, " 'a.' "), (50_000, r'"\""')):
        put(tmp_path, {"harness.toml": form.format(list=nested(depth), key=dotted(depth, part))})
        with pytest.raises(UsageError, match=rf"harness\.toml.*{TOO_DEEP}"):
            read_layer(str(tmp_path / "harness.toml"))


def test_a_huge_file_of_another_kind_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_LONGEST_LINE", 1 << 20)
    monkeypatch.setattr(pi_sessions, "_LONGEST_LINE", 1 << 20)
    for start in ("", "a line of a log\n" * 2_000):
        put(tmp_path, {"huge": start})
        os.truncate(path := str(tmp_path / "huge"), 1 << 40)
        for read, refusal in (
            (read_text, "is over 4 MB"),
            (journal.Journal.open, "is not a rienda session"),
            (pi_sessions.read, "is not a Pi session"),
        ):
            with pytest.raises(UsageError, match=refusal):
                read(path)


def test_a_deep_journal_is_still_listed_and_deep_files_of_other_kinds_are_named(workspace, tmp_path):
    deep, store = f'{{"type":"user","more":{nested(100_000)}}}', Store(str(tmp_path))
    put(tmp_path, {"sessions/abc.jsonl": f"{deep}\n"})
    assert [summary.id for summary in summaries(store)] == ["abc"]
    put(workspace, {"features.toml": "", "features.status.json": deep})
    with pytest.raises(UsageError, match=rf"features\.status\.json is damaged .*{TOO_DEEP}"):
        Board(Project.find(workspace))
    with pytest.raises(UsageError, match=TOO_DEEP):
        asyncio.run(rehearse(None, None, f"[{deep}]".encode()))
    with pytest.raises(ValueError, match=TOO_DEEP):
        kinds._schema(deep)


def test_deep_arguments_are_not_sent_back_to_the_provider():
    for depth in (200, 900, 100_000):
        assert valid_arguments(Call(id="call", name="read", arguments=f'{{"a": {nested(depth)}}}')) == "{}"


def test_a_paste_arrives_whole_however_it_is_cut():
    from rienda.views.terminal.inline import _KeyParser

    typed = "a\x1b[200~one\nlong ~ paste\x1b[201~b\x1b[200~\x1b[201~\x1b[200~two\x1b[201~c"
    for size in range(1, len(typed) + 1):
        keys = []
        parser = _KeyParser(keys.append)
        for at in range(0, len(typed), size):
            parser.feed(typed[at : at + size])
        assert [key.data for key in keys] == ["a", "one\nlong ~ paste", "b", "", "two", "c"], size


def test_a_deep_rpc_line_is_skipped():
    for depth in (900, 100_000):
        assert TOO_DEEP in parse(f'{{"type": "get_state", "id": {nested(depth)}}}'.encode()).error


async def test_deep_arguments_are_refused_and_a_deep_file_is_still_written(workspace):
    deep = '{"a":' * 100_000 + "1" + "}" * 100_000
    played = await play(
        workspace,
        call("read", path="a", more=json.loads(nested(200))),
        call("edit", path="a", edits=deep),
        call("toolbox", call="ls", arguments=deep),
        call("write", path="a/" * 1_500 + "b", content=""),
        call("read", path="a/" * 100_000),
        call("write", path="deep.toml", content=f"{dotted(100_000)} = 1"),
        tools=["+toolbox"],
    )
    assert [TOO_DEEP in text for text in played.texts[:4]] == [True] * 4
    assert played.texts[4:] == ["A path cannot be longer than 4,096 characters.", "Created deep.toml (1 line)."]


async def test_an_mcp_reply_that_cannot_be_read_fails_its_call(home, workspace):
    import_module("rienda.batteries.mcp.connection")  # on a busy machine, this outlasts the wait for a server
    configure(home, s=scripted())
    put(home, {".codex/config.toml": f"mcp_servers = {nested(100_000)}", ".claude.json": f'{{"a": {nested(100_000)}}}'})
    results = (f'{{"a": {nested(400)}}}', "7", nested(100_000))
    calls = [use("s__echo", text=f"raw {result}") for result in results]
    played = await play_with_servers(workspace, *calls, use("s__echo", text="again"))
    assert [result.error for result in played.results] == [True, True, True, False]
    assert "nested more than 200 deep" in played.texts[0]
    assert "malformed" in played.texts[1]
    assert sum("left out: it is nested" in notice for notice in played.notices) == 2


def test_a_huge_text_is_weighed_by_samples_and_a_huge_line_is_split_in_pieces():
    words, digits = "Some plain words, with a stop. " * 1_000, "0123456789" * 1_000
    exact = 200 * (estimate_tokens(words) + estimate_tokens(digits))
    assert estimate_tokens(words * 200 + digits * 200) == pytest.approx(exact, rel=0.02)
    splitter = LineSplitter()
    assert [line for piece in (b"a", b"b\nc\n", b"d", b"e", b"") for line in splitter.feed(piece)] == [
        b"ab",
        b"c",
        b"de",
    ]


async def test_a_reply_with_too_much_in_it_is_refused_in_that_part(workspace):
    put(workspace, {"a": "x"})
    edits = call("edit", path="a", edits=[{"old": "x", "new": "y"}] * 1_001)
    long = call("bash", command="touch b" + " c" * 250_000)
    played = await play(workspace, [edits, long, *[call("no_such")] * 498, call("write", path="d", content="")])
    assert "at most 1,000 edits" in played.texts[0]
    assert "over 500,000 characters" in played.texts[1]
    assert played.texts[500:] == ["Not run: only the first 500 calls of a reply are."]
    assert played.result.changed == []
