"""`rienda demo`: fixes a toy shopping cart, with the real tools, sandbox and check."""

import asyncio
import os
import shlex
import sys
import tempfile
from pathlib import Path

from rienda.cli import options
from rienda.cli.download import offer
from rienda.cli.drive import drive
from rienda.cli.prompt import Prompt
from rienda.core.entries import Check
from rienda.core.errors import RiendaError
from rienda.harness.agent import Agent
from rienda.harness.project import Project
from rienda.harness.roles import default_model
from rienda.harness.sessions import SessionChoice
from rienda.models import embedded
from rienda.models.select import NoModel
from rienda.testing import Reply, ScriptedModel, call

PROMPT = "One test fails. Find out why and fix it."
_CHECK = f"{shlex.quote(os.path.realpath(sys.executable))} -B -m unittest"
_STAND_IN = "A scripted stand-in plays the model in this demo; the tools, the sandbox and the check are real."


def main(arguments: list[str]) -> int:
    parser = options.parser(
        "demo", "Fixes a failing test in a toy shopping cart, in a temporary folder.", "rienda demo"
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--model", help="as for a run (default: yours if one is found, else the embedded one)")
    choice.add_argument("--scripted", action="store_true", help="use the scripted stand-in, which costs nothing")
    parser.add_argument("--no-sandbox", action="store_true", help="run commands unconfined")
    args = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory(prefix="rienda-demo-") as folder:
        write_cart(Path(folder))
        model = None if args.scripted else args.model or _find_model(folder)
        print(f"{model} is the model in this demo." if model else _STAND_IN)
        print(f'$ rienda -p "{PROMPT}" --check "python3 -m unittest"\n', flush=True)
        agent = Agent.from_project(
            folder,
            workspace=folder,
            model=model or _stand_in(),
            checks=[Check("python3 -m unittest", _CHECK, always=True)],
            context_files=False,
            session=SessionChoice(keep=False),
            settings={"limits": {"turns": 30}, "sandbox": {"tier": "off"} if args.no_sandbox else {}},
        )
        return drive(agent, Prompt(PROMPT))


def write_cart(folder: Path) -> None:
    for source in Path(__file__).with_name("cart").glob("*.txt"):
        (folder / source.stem).write_bytes(source.read_bytes())


def _find_model(folder: str) -> str | None:
    try:
        return asyncio.run(default_model(Project.find(folder, workspace=folder).settings))
    except NoModel:
        pass
    try:
        return "local" if embedded.is_installed() and (embedded.downloaded() or offer()) else None
    except RiendaError as error:
        print(f"rienda: {error}", file=sys.stderr)
        return None


def _stand_in() -> ScriptedModel:
    fix = {"old": "amount * quantity * self.percent_off", "new": "amount * self.percent_off"}
    return ScriptedModel(
        Reply(calls=[call("bash", command=_CHECK)]),
        Reply(calls=[call("read", path="cart.py"), call("read", path="test_cart.py")]),
        Reply(calls=[call("edit", path="cart.py", edits=[fix])]),
        Reply(calls=[call("bash", command=_CHECK)]),
        "Cause: the discount multiplied each line's amount by its quantity a second time.\n"
        "Change: cart.py takes the discount from the amount alone.\n"
        "Evidence: the three tests pass.",
    )
