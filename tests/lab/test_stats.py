import asyncio
import contextlib
import json
import os
import shutil
import time
from datetime import UTC, datetime

import pytest
from support.browser import browse
from support.project import put, start_rienda

from rienda import Agent
from rienda.cli import stats
from rienda.core.entries import RequestFailed, RunStart, Spent
from rienda.core.errors import UsageError
from rienda.core.messages import AssistantMessage, ToolResult
from rienda.harness import pi_sessions
from rienda.harness.folders import Folders
from rienda.lab.stats import index
from rienda.state.store import Store
from rienda.testing import Price, Reply, ScriptedModel, Usage, call


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setattr(stats, "collect_garbage_again", lambda: None)

    def printed(*arguments):
        assert stats.main(list(arguments)) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in arguments else out

    return printed


def store(project="/shop"):
    return Store(Folders.of_user().project_data(project))


def reply(tokens, cost=0.5, model="m", cached=0):
    return AssistantMessage(parts=(), model=model, stop="done", usage=Usage(tokens, cached, cost=cost))


def session(*entries, project="/shop"):
    with contextlib.closing(store(project).new_session(project)) as journal:
        for entry in (RunStart(model="m"), *entries):
            journal.append(entry)
        return journal.path


async def test_the_sums_are_what_real_runs_were_billed(workspace, run):
    def billed(tokens, text="", *calls):
        return Reply(text, calls, Usage(tokens, cache_read=tokens * 3, output=0))

    model = ScriptedModel(
        billed(1, "", call("task", prompt="Write a.")),
        billed(10, "", call("write", path="a", content="x"), call("read", path="missing")),
        billed(100, "Written."),
        billed(1_000, "Done."),
        billed(10_000, "On the fork."),
        price=Price(input=1e6, output=0, cache_read=0),
    )
    async with Agent.from_project(workspace, model=model, tools=["+task"], checks=["true"]) as agent:
        first = await agent.run("Go.")
    with contextlib.closing(store(str(workspace)).fork(store(str(workspace)).find(first.session))) as fork:
        fork.append(reply(10_000, 10_000, "scripted", 30_000))
    report = run("--json")
    expected = {"requests": 5, "input": 11_111, "cost": 11_111, "cache_share": 0.75, "tokens": 44_444}
    expected |= {"runs": 1, "verified_share": 1, "calls": 3, "call_errors": 1}
    assert {key: report["total"][key] for key in expected} == expected
    assert report["by_model"] == [report["total"] | {"name": "scripted"}]
    assert report["by_project"] == [report["total"] | {"name": str(workspace)}]


def test_branches_count_imports_do_not_and_copies_outlive_their_origin(run, home):
    path = session(
        reply(1), RequestFailed(error="cut", usage=Usage(10)), RequestFailed(error="429", usage=Usage(cost=None))
    )
    with contextlib.closing(store().fork(path)) as fork:
        branching = fork.head
        fork.append(reply(100))
        fork.head = branching
        fork.append(Spent(purpose="summary", model="small", usage=Usage(1_000)))
    said = {"role": "assistant", "content": "Hi.", "usage": {"input": 10_000, "cost": {"total": 1}}}
    lines = [{"type": "session", "version": 3, "cwd": "/"}, {"type": "message", "id": "a", "message": said}]
    put(home, {"pi.jsonl": "\n".join(map(json.dumps, lines))})
    assert pi_sessions.save(pi_sessions.read(str(home / "pi.jsonl")), store(), "/shop").messages == 1
    before = run("--json")
    assert [(line["name"], line["tokens"], line["requests"]) for line in before["by_model"]] == [
        ("small", 1_000, 1),
        ("m", 111, 3),
    ]
    os.unlink(path)
    assert run("--json") == before
    shutil.rmtree(store().folder)
    assert run() == "No session has used anything yet.\n"


def test_an_unknown_cost_is_never_a_number(run):
    session(reply(5, 1.25), reply(7, None, "unpriced"), reply(1, 0.0, "free"))
    table = [" ".join(line.split()) for line in run("--by", "model").splitlines()]
    assert table[1:] == [
        "unpriced 1 7 0% unknown 0 - 0 0",
        "m 1 5 0% $1.25 0 - 0 0",
        "free 1 1 0% $0.00 0 - 0 0",
        "total 3 13 0% $1.25 + unknown 0 - 0 0",
    ]
    total = run("--json")["total"]
    assert (total["cost"], total["known_cost"], total["unpriced"]) == (None, 1.25, 1)


def test_days_are_those_of_the_zone_now_in_force(run, monkeypatch):
    def days(zone, *flags):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            found = [(line["name"], line["tokens"]) for line in run("--json", *flags)["by_day"]]
        time.tzset()
        return found

    for minute, second, tokens in ((14, 59, 1), (15, 0, 10)):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", datetime(2020, 3, 1, 18, minute, second, tzinfo=UTC).timestamp)
            session(reply(tokens))
    assert days("UTC") == [("2020-03-01", 11)]
    assert days("NPT-5:45") == [("2020-03-01", 1), ("2020-03-02", 10)]
    session(reply(100))
    assert [tokens for _, tokens in days("UTC", "--days", "2")] == [100]
    with pytest.raises(UsageError, match="--days takes"):
        run("--days", "0")


def test_the_index_reads_only_what_changed_and_survives_damage(run, monkeypatch, home):
    session(reply(1))
    growing, opened, original = session(reply(10)), [], index.Journal.open
    assert run("--json")["total"]["tokens"] == 11
    with contextlib.closing(original(growing)) as journal:  # its lock is held, as by a running session
        journal.append(reply(100))
        journal.append(reply(1 << 63))
        with open(growing, "ab") as file:
            file.write(b'{"type":"assistant","seq":9,"id":"cut')
        put(
            store().folder,
            {"sessions/junk.jsonl": b"\xff\n\n", "sessions/new.jsonl": '{"type":"session","version":99}'},
        )
        monkeypatch.setattr(index.Journal, "open", lambda path, **how: opened.append(path) or original(path, **how))
        report = run("--json")
    assert (report["total"]["tokens"], len(report["problems"]), len(opened)) == (111, 3, 3)
    assert (run("--json"), len(opened)) == (report, 3)
    (database,) = (folder := home / ".rienda/cache/stats").iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    database.write_bytes(database.read_bytes()[:5000])
    assert (run("--json"), run("--json"), len(opened)) == (report, report, 7)
    shutil.rmtree(folder)
    folder.write_text("in the way")
    assert run("--json") == report


def test_two_processes_build_one_index(home):
    for _ in range(30):
        session(*[reply(1)] * 20)
    both = [start_rienda(home, "stats", "--json") for _ in range(2)]
    assert [json.loads(process.communicate()[0])["total"]["tokens"] for process in both] == [600, 600]


def test_the_page_draws_to_scale_and_names_stay_text(run, home):
    name = '<img src=x onerror="alert(1)">\x1b[2J'
    failed = ToolResult(call_id="c", name="read", text="", error=True)
    session(reply(400), failed, reply(100, None, name), project=f"/{name}")
    assert "\x1b" not in run()
    run("--html", str(path := home / "usage.html"))
    with pytest.raises(UsageError, match="exists already"):
        run("--html", str(path))

    async def scenario(browser):
        page = await browser.open(path.as_uri(), dark=True)
        tokens, cost = (page.locator(".plots").first.locator("figure").nth(at) for at in (0, 1))
        wide, narrow = await tokens.locator("rect").evaluate_all("bars => bars.map(bar => bar.getBBox().width)")
        assert wide == pytest.approx(narrow * 4, rel=0.01)
        assert await cost.locator(".remark").all_text_contents() == ["unknown"]
        assert await page.get_by_role("cell", name="<img src=x").count() == 2
        assert await page.evaluate("[document.images.length, document.body.scrollWidth <= innerWidth]") == [0, True]
        assert browser.problems == []

    asyncio.run(browse(scenario))
