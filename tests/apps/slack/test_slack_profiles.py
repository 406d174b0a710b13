"""What a channel's agent is given, what it may spend, and what is kept from it."""

import asyncio
import json
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.github import refuse, serve_github, token_of
from support.project import put

from rienda import UsageError, tool
from rienda.apps.slack.budgets import this_month
from rienda.apps.slack.config import Config
from rienda.apps.slack.store import Store
from rienda.cli import card
from rienda.cli import slack as cli
from rienda.testing import ModelError, Price, Reply, ScriptedModel, Usage, call

CHANNELS = """
[channels.C1]
partner = "acme"
profile = "p"
[channels.C2]
partner = "faro"
profile = "p"
language = "es"
[profiles.p]
"""
BOARD = f'[board]\ncsv = "board.csv"{CHANNELS}tools = ["board"]\naccepted_by = "The Operator"\n'
SERVER = Path(__file__).parents[2] / "support" / "mcp_scripted.py"


def results(bot):
    return [result.text for result in bot.model.requests[-1].results]


async def test_only_listed_tools_run_and_nothing_of_the_operators_is_loaded(running, home, file):
    mine = {"AGENTS.md": "PRIVATE", "memory/a.md": "PRIVATE", "extensions/x.py": "raise SystemExit('PRIVATE')"}
    mine |= {"skills/s/SKILL.md": "---\nname: s\ndescription: PRIVATE\n---\n", "harness.toml": "policy.deny = ['read']"}
    put(home / ".rienda", mine | {"mcp.json": '{"mcpServers": {"mine": {"command": "false"}}}'})
    put(file.parent, {"AGENTS.md": "PRIVATE", ".git/HEAD": "PRIVATE"})
    toml = f"""{CHANNELS}tools = ["read", "write"]
        [channels.C3]
        profile = "q"
        [profiles.q]
        tools = ["read", "toolbox"]
        accepted_by = "The Operator"
    """
    file.write_text(toml)
    theirs = Config.read(file).folder("C1")
    paths = ["n.txt", theirs / "workspace/n.txt", theirs / "threads/1.5.jsonl", file.with_name("board.csv"), file]
    paths.append(file.with_name(".git") / "HEAD")
    steps = [
        [call("write", path="n.txt", content="ACME'S"), call("bash", command="id"), call("grep", pattern="a")],
        "ok",
    ]
    steps += [call("read", path="n.txt"), "ok", [call("read", path=str(path)) for path in paths], "ok"]
    steps += [call("toolbox", call="grep", arguments={"pattern": "a"}), "ok"]
    async with running(toml, *steps) as bot:
        await bot.ask("remember ACME'S", ts="1.5")
        assert [text.startswith("There is no tool") for text in results(bot)] == [False, True, True]
        await bot.ask("and?", thread_ts="1.5")
        assert (results(bot)[-1].strip(), bot.model.requests[-1].tools) == ("ACME'S", ["read", "write"])
        assert await bot.ask("look around", channel="C2", thread_ts="1.5") == ["ok"]
        assert [result.error for result in bot.model.requests[-1].results] == [True] * 6
        assert "ACME'S" not in str(bot.model.requests[-1])
        await bot.ask("search", channel="C3")
        assert "grep is not among this channel's tools" in results(bot)[0]
    assert "PRIVATE" not in str(bot.model.requests)


async def test_in_doubt_there_are_no_tools(running, caplog):
    toml = f'{BOARD}[channels.C3]\nprofile = "pp"\n[channels.C4]\n'
    async with running(toml, *["ok"] * 4) as bot:
        for channel, shared in (("C1", False), ("C1", True), ("C3", False), ("C4", False)):
            await bot.ask("hello", channel=channel, shared=shared)
    assert [seen.tools for seen in bot.model.requests] == [["board"], [], [], []]
    assert "'pp' is no profile; did you mean 'p'?" in caplog.text


async def test_each_channel_has_its_own_mcp_server_and_only_its_listed_tools(running):
    toml = f"""{CHANNELS}tools = ["mcp__s__look"]
        [servers.s]
        command = "{sys.executable}"
        args = ["{SERVER}"]
        env = {{ WHOSE = "{{partner}}" }}
    """
    with pytest.raises(UsageError, match=r"private data \(mcp__s__look\)"):
        await running(toml).__aenter__()
    steps = [[call("mcp__s__look"), call("mcp__s__echo", text="x")], "ok"] * 2
    async with running(toml + "[labels]\nmcp__s__look = []", *steps) as bot:
        places = []
        for channel, partner in (("C1", "acme"), ("C2", "faro")):
            await bot.ask("look", channel=channel)
            looked, echoed = results(bot)
            assert (json.loads(looked)["env"]["WHOSE"], "SLACK_" in looked) == (partner, False)
            assert "There is no tool" in echoed
            places.append(json.loads(looked)["cwd"])
    assert places[0] != places[1]


async def test_the_board_answers_alike_for_anothers_item_and_for_none(running):
    calls = [call("board", id=id) for id in ("#1", 2, "3", "")] + [call("board", id="2", partner="faro")]
    async with running(BOARD, calls, "Item 1 is open.") as bot:
        assert await bot.ask("how is 1?") == ["Item 1 is open."]
        own, anothers, missing, empty, forged = results(bot)
    assert json.loads(own) == {"id": "1", "title": "PDFs", "status": "open"}
    assert (anothers, empty, "unknown field `partner`" in forged) == (missing, missing, True)


async def test_a_board_on_github_gives_only_issues_with_the_partners_label(running, tmp_path, monkeypatch):
    toml = BOARD.replace('csv = "board.csv"', 'github = "us/shop"')
    with serve_github(tmp_path, monkeypatch) as github:
        github.file_issue("PDFs", "hush", labels=["Partner:Acme", "status: in review", "partner:faro"])
        github.file_issue(labels=["partner:acme-labs"])
        github.open_pull("ana", "change", labels=["partner:acme"])
        github.file_issue(labels=["partner:acme"], state="deleted")
        monkeypatch.setenv("GITHUB_TOKEN", "another")
        with pytest.raises(UsageError, match="does not accept GITHUB_TOKEN"):
            await running(toml).__aenter__()
        monkeypatch.setenv("GITHUB_TOKEN", token_of("tri"))

        def in_an_outage(_):
            github.before["GET issues"].append(refuse(429, "Too many."))
            return call("board", id=1)

        async with running(toml, [call("board", id=id) for id in (1, 2, 3, 4, 5, "5/../1")], in_an_outage, "ok") as bot:
            await bot.ask("hello")
    own, *absent, outage = results(bot)
    assert json.loads(own) == {"id": "1", "title": "PDFs", "status": "open, in review"}
    assert (absent, "cannot be read now" in outage) == (["This partner has no item with that id."] * 5, True)


async def test_an_unchecked_status_goes_back_and_is_never_posted(running, slack):
    steps = ["#1 is done.", call("board", id=1), "#1 is open.", "It is still open.", "Sigue abierta.", "Está lista."]
    async with running(BOARD + "limits.turns = 3", *steps, "#1 is done.", *[call("board", id=9)] * 2) as bot:
        assert await bot.ask("how is #1?", ts="1.5") == ["#1 is open."]
        assert "status of item 1, which you have not looked up" in bot.model.requests[1].messages[-1].text
        assert (await bot.ask("and now?", thread_ts="1.5"))[0].startswith("I could not confirm")
        assert (await bot.ask("¿y #1?", channel="C2"))[0].startswith("No pude terminar")
    assert len(slack.posts) == 3


async def test_a_status_that_the_board_contradicts_goes_back(running):
    async with running(BOARD, call("board", id=1), "Good news: it is done.", "It is not done yet.") as bot:
        assert await bot.ask("how is #1?") == ["It is not done yet."]
    assert "the board gives item 1 another status" in bot.model.requests[-1].messages[-1].text


async def test_what_a_kill_would_leave_charged_is_what_was_spent(running, file):
    def charged(_):
        with closing(Store(Config.read(file).data)) as store:
            return f"{store.spent('acme', this_month()):.2f}"

    cent = Reply(calls=[call("board", id=1)], usage=Usage(input=100, output=180))
    async with running(BOARD, model=ScriptedModel(cent, charged, price=Price(10, 50))) as bot:
        assert await bot.ask("hello") == ["0.01"]


async def test_a_pause_is_read_at_every_turn_and_costs_nothing(running, file):
    async with running(CHANNELS, "ok", ModelError("key sk-123 is wrong"), "") as bot:

        async def ask(toml, **fields):
            file.write_text(toml)
            return await bot.ask("hello", **fields)

        paused = CHANNELS.replace('"acme"', '"acme"\npaused = "Back on <Monday>."')
        assert await ask(paused) == ["Back on &lt;Monday&gt;."]
        assert await ask(paused, user="USTRANGER") == []
        assert (await ask(f"paused = true{CHANNELS}", channel="C2"))[0].startswith("Estoy en pausa")
        for broken in ("", "[", paused.replace("paused", "pause")):
            assert (await ask(broken))[0].startswith("I am paused")
        assert bot.model.requests == []
        assert await ask(paused, channel="C2") == ["ok"]
        assert (await ask(CHANNELS))[0].startswith("Something went wrong")
        assert (await bot.ask("nothing?"))[0].startswith("Something went wrong")
        assert (await bot.ask("x" * 20_000))[0].startswith("That message is too long")


@pytest.mark.parametrize("price", [Price(10, 50), None])
async def test_a_monthly_budget_holds_side_by_side_and_after_a_restart(
    price, running, slack, file, capsys, monkeypatch
):
    model = ScriptedModel(*[Reply("ok", usage=Usage(input=100, output=180))] * 99, price=price)  # a cent each
    model.tariff = model.tariff if price else None
    toml = f"{CHANNELS}limits.usd = 0.02\n[partners.acme]\nmonthly_usd = 0.051"
    async with running(toml, model=model) as bot:
        await bot.receive(*(slack.event("UOWN", "C1", "hello") for _ in range(12)))
        await bot.idle()
    assert (slack.texts().count("ok"), len(model.requests), len(slack.posts)) == (5, 5, 12)
    async with running(toml, model=model) as bot:
        assert (await bot.ask("hello"))[0].startswith("This month's budget")
        assert await bot.ask("hola", channel="C2") == ["ok"]
        cli.main(["status", str(file)])
        assert capsys.readouterr().out.startswith("acme: $0.05 of $0.051 in 20")
        monkeypatch.setattr("rienda.apps.slack.budgets.this_month", lambda: "2999-01")
        assert await bot.ask("hello") == ["ok"]


async def test_a_turn_that_meets_its_cap_leaves_the_next_a_whole_one(running):
    dear = Reply(calls=[call("board", id=1)], usage=Usage(input=10, output=96))
    async with running(BOARD + "limits.usd = 0.1", model=ScriptedModel(dear, "ok", price=Price(1, 1000))) as bot:
        assert (await bot.ask("hello", ts="1.5"))[0].startswith("I could not finish")
        assert await bot.ask("again", thread_ts="1.5") == ["ok"]


async def test_a_thread_takes_turns_and_only_so_many_agents_are_open(running, slack):
    thinking, most, both = set(), [], asyncio.Event()

    async def think(seen):
        thinking.add(text := seen.messages[-1].text.split()[-1])
        most.append(sorted(word[0] for word in thinking))
        if len(thinking) == 2:
            both.set()
        await both.wait()
        await asyncio.sleep(0)
        thinking.remove(text)
        return f"{text} of {len(seen.messages)}"

    async with running(f"at_once = 2{CHANNELS}", *[think] * 6) as bot:
        texts = ("11", "12", "13", "21", "31", "41")
        await bot.receive(*(slack.event("UOWN", "C1", text, thread_ts=f"{text[0]}.5") for text in texts))
        await bot.idle()
    assert [text for text in slack.texts() if text[0] == "1"] == ["11 of 1", "12 of 3", "13 of 5"]
    assert (max(map(len, most)), ["1", "1"] in most) == (2, False)


async def test_a_partner_with_a_backlog_does_not_hold_up_another(running, slack):
    async with running(f"at_once = 1{CHANNELS}", *["ok"] * 7) as bot:
        await bot.receive(*(slack.event("UOWN", channel, channel) for channel in ["C1"] * 6 + ["C2"]))
        await bot.idle()
    assert [seen.messages[0].text[-2:] for seen in bot.model.requests].index("C2") < 3


def test_a_workspace_inside_a_wider_repository_is_refused(file):
    put(file.parent, {".git/HEAD": "", "acme/a.txt": "", file.name: '[channels.C1]\nworkspace = "acme"'})
    with pytest.raises(UsageError, match="would open all of"):
        Config.read(file)


def test_an_app_that_lies_where_every_sandbox_reads_gives_nobody_a_tool_that_reads(file, monkeypatch):
    put(file.parent, {"pyvenv.cfg": "", "bin/python": "", file.name: CHANNELS + 'tools = ["write"]'})
    monkeypatch.setenv("VIRTUAL_ENV", str(file.parent))
    Config.read(file)
    for name in ("read", "bash", "task"):
        file.write_text(f'{CHANNELS}tools = ["{name}"]')
        with pytest.raises(UsageError, match=r"acme could reach .*slack.toml, since every sandbox may read"):
            Config.read(file)
    monkeypatch.delenv("VIRTUAL_ENV")
    file.write_text(f'data = "/usr/local/bot"{CHANNELS}tools = ["read"]')
    with pytest.raises(UsageError, match="may read /usr"):
        Config.read(file)


async def test_the_example_starts_once_someone_accepts_it_and_the_card_names_them(running, file, capsys, monkeypatch):
    file.with_name("board.csv").unlink()
    cli.main(["init", str(file.parent), "--url", "https://bot.example.net"])
    settings = json.loads(file.with_name("manifest.json").read_text())["settings"]
    assert settings["event_subscriptions"]["request_url"] == "https://bot.example.net/slack/events"
    with pytest.raises(UsageError, match="already, so nothing was written"):
        cli.main(["init", str(file.parent)])
    with pytest.raises(UsageError, match=r"profiles\.partner joins the lethal trifecta"):
        await running(file.read_text()).__aenter__()
    toml = file.read_text().replace('# accepted_by = ""', 'accepted_by = "The Operator"').replace("T00", "T")
    async with running(toml, call("board", id=201), "La 201 está en revisión.") as bot:
        assert await bot.ask("¿cómo va la 201?", "UFARO", "C00FARO", shared=True) == ["La 201 está en revisión."]
    assert ("Lumo" in bot.model.requests[0].system, "tarifa" in str(bot.model.requests)) == (True, False)
    monkeypatch.chdir(file.parent)
    await asyncio.to_thread(card.main, [])
    page = " ".join(capsys.readouterr().out.split())
    assert "board private data + untrusted content" in page
    assert "trifecta joined; accepted by The Operator [slack.toml] Slack profile front_desk" in page


@pytest.mark.parametrize(
    ("toml", "problem"),
    [
        ("", "names no channel"),
        ("[channels.general]", "channels"),
        (CHANNELS + 'tools = ["raed"]', "profiles.p has 'raed', which is no tool; did you mean 'read'"),
        (CHANNELS + 'tools = ["mcp__*"]', r"profiles\.p\.tools"),
        (CHANNELS + 'tools = ["mcp__x__y"]', "whose server is in no"),
        (CHANNELS + 'tools = ["board"]', r"needs a \[board\]"),
        (CHANNELS + "limits.turn = 1", "profiles.p: unknown key 'limits.turn'"),
        (CHANNELS + 'sandbox.writable = ["/srv/shared"]', "acme and faro would share"),
        (CHANNELS + 'sandbox.readable = ["../../.."]', "acme could reach"),
        (CHANNELS + 'policy.allow = ["read(/**)"]', "name folders in sandbox.readable"),
        (CHANNELS + 'sandbox.tier = "off"', "leaves the sandbox"),
        (CHANNELS + 'tools = ["read"]\nsandbox.readable = ["/srv/docs"]', "lethal trifecta"),
        (CHANNELS.replace('"acme"', '"acme"\nworkspace = "code"') + 'tools = ["read"]', "lethal trifecta"),
        (CHANNELS.replace('"acme"', '"acme"\nworkspace = "."'), "acme could reach"),
        (CHANNELS.replace("faro", "ACME"), "spell them alike"),
        (CHANNELS.replace("faro", "../acme"), r"channels\.C2\.partner"),
        (CHANNELS + "[partners.acne]\nmonthly_usd = 1", "did you mean 'acme'"),
        (f'team_channel = "C1"{CHANNELS}', "cannot also be"),
        (BOARD.replace("The Operator", " "), "accepted_by: it is empty"),
        (BOARD + "[labels]\nboard = []", "labels of its own"),
        (BOARD.replace("[board]", '[board]\nshow = ["estado"]'), "lacks these columns: estado"),
    ],
)
async def test_a_file_that_is_wrong_or_unsafe_does_not_start(toml, problem, running):
    with pytest.raises(UsageError, match=problem):
        await running(toml).__aenter__()


def test_a_tool_without_labels_has_them_all_and_a_misspelt_one_is_refused():
    assert tool(lambda: 1, name="a").labels == ("private_data", "untrusted_content", "way_out")
    with pytest.raises(UsageError, match="did you mean 'private_data'"):
        tool(lambda: 1, name="a", labels=["private data"])
