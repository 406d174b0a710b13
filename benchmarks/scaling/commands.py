"""The commands whose job has no size that a person would grow, or that a script of their own grows."""

from support.mcp_sessions import configure, scripted
from support.project import commit, put
from support.provider import Call

from scaling.model import LAST

UNIT, SIZES = "run", (1,)
TASK = """
[[tasks]]
name = "task-{0}"
repo = "."
prompt = "Go."
check = "{1}"
"""


def rows(stage, _):
    run, folder = stage.run, stage.folder
    run("--version")  # compiles what has changed
    yield "--version", run("--version", says="rienda")
    yield "--help", run("--help", says="other commands")
    yield "schema", run("schema", says="$defs")
    yield "demo --scripted", run("demo", "--scripted", says="erified")
    yield "models", run("models", says="scripted")
    yield "download --help", run("download", "--help")  # the rest is the network's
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
    yield "mcp list, 200 tools", run("mcp", "list", says="20")

    yield "companion init", run("companion", "init", folder / "site")
    yield "companion check", run("companion", "check", folder / "site")
    yield "companion chat", run("companion", "chat", folder / "site", "--user", "ana", stdin="Hello.\n", says=LAST)
    yield "slack init", run("slack", "init", folder / "bot")

    yield "factory init --example", run("factory", "init", "--example", folder / "shop")
    stage.work = folder / "shop"
    yield "factory run --scripted", run("factory", "run", "issues/free-shipping.md", "--scripted", says="approve")
    yield "factory status", run("factory", "status", says="free-shipping")
    yield "factory approve", run("factory", "approve", "free-shipping", says="erged")
