"""The commands whose job has no size that a person would grow, or that a script of their own grows."""

import asyncio
import os
from unittest import mock

from support.hub import FILE, serving_hub
from support.mcp_sessions import configure, scripted
from support.project import commit, put
from support.provider import Call
from support.slack import Slack

from scaling.model import LAST

UNIT, SIZES = "run", (1,)
TASK = """
[[tasks]]
name = "task-{0}"
repo = "."
prompt = "Go."
check = "{1}"
"""
BOT = """
model = "openai/scripted"
board.csv = "board.csv"
channels.CACME = {profile = "partner", teams = ["TACME"]}
profiles.partner = {tools = ["board"], accepted_by = "the benchmark"}
"""


async def converse(stage, settings, messages):
    """By Socket Mode, each message after the answer to the last."""
    async with Slack() as slack:
        with mock.patch.dict(os.environ, slack.environment), stage.started("slack", settings) as peer:
            await asyncio.to_thread(peer.line_with, "")
            for sent in range(1, messages + 1):
                await slack.say("UACME", "CACME", "Hello.")
                await slack.until(lambda sent=sent: len(slack.posts) == sent)
            peer.process.terminate()
            await asyncio.to_thread(peer.process.wait)
        assert slack.texts() == [LAST] * messages, slack.texts()


def rows(stage, _):
    run, folder = stage.run, stage.folder
    run("--version")  # compiles what has changed
    yield "--version", run("--version", says="rienda")
    yield "--help", run("--help", says="other commands")
    yield "schema", run("schema", says="$defs")
    yield "demo --scripted", run("demo", "--scripted", says="erified")
    yield "models", run("models", says="scripted")
    with serving_hub({FILE: bytes(100 << 20)}) as hub:
        own = {"HF_ENDPOINT": hub.url, "HF_HOME": str(folder / "hub"), "HF_HUB_OFFLINE": "0"}
        with mock.patch.dict(os.environ, own):
            yield "download, of 100 MB on loopback", run("download", says=".gguf")
    yield "login", run("login", "groq", stdin="gsk_" + "a" * 50, says="Saved")
    run("login", "groq", "--remove")

    put(folder, {"package/skills/hello/SKILL.md": "---\nname: hello\ndescription: Greets.\n---\nSay hello.\n"})
    yield "install", run("install", folder / "package", says="package")

    prompt = "Be brief.\n<!-- improve: tone -->\nBe kind.\n<!-- /improve -->\n"
    experiment = "".join(TASK.format(number, "true") for number in range(2))
    commit(stage.work, {"AGENTS.md": prompt, "lab.toml": f"repeats = 4\n{experiment}\n[variants.own]\n"})
    stage.model.play(Call("read", {"path": "AGENTS.md"}))
    yield "measure, 2 trials", run("measure", "lab.toml", "--repeats", "1", "--out", folder / "results", says="2/2")
    improve = ("improve", "lab.toml", "--prompt", "AGENTS.md", "--held-out", "task-1", "--out", folder / "improved")
    yield "improve, a survey of 4 trials", run(*improve, says="Nothing to fix")

    put(stage.work, {"harness.toml": 'policy.allow = ["bash(make *)"]\n'})
    yield "trust", run("trust", "-y", says="make")
    configure(stage.home, many=scripted("many"))
    yield "mcp list, 200 tools", run("mcp", "list", says="200 tools")

    yield "companion init", run("companion", "init", folder / "site")
    yield "companion check", run("companion", "check", folder / "site")
    yield "companion chat", run("companion", "chat", folder / "site", "--user", "ana", stdin="Hello.\n", says=LAST)
    yield "slack init", run("slack", "init", folder / "bot")
    put(folder, {"bot/board.csv": "id,partner,title,status\n", "bot/slack.toml": BOT})
    asyncio.run(converse(stage, folder / "bot/slack.toml", 20))
    yield "slack, 20 messages", stage.cost

    yield "factory init --example", run("factory", "init", "--example", folder / "shop")
    stage.work = folder / "shop"
    yield "factory run --scripted", run("factory", "run", "issues/free-shipping.md", "--scripted", says="approve")
    yield "factory status", run("factory", "status", says="free-shipping")
    yield "factory approve", run("factory", "approve", "free-shipping", says="erged")
