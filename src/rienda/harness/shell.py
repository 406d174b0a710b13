"""A command that a person typed. It is theirs, so it runs outside the sandbox and passes no gate."""

from rienda.core.boundary import Boundary, Root
from rienda.core.events import Value
from rienda.core.messages import I_RAN, UserMessage
from rienda.engine.output import Bounds
from rienda.engine.setup import Setup
from rienda.environment.sandbox import Recipe, Sandbox
from rienda.harness.folders import home_folder
from rienda.harness.keys import provider_keys
from rienda.tools.bash import describe_exit

CALL_ID = "shell"  # of its live output


class ShellResult(Value):
    output: str
    code: int


async def run_own_command(setup: Setup, command: str, share: bool) -> ShellResult:
    cwd, bounds = setup.place.cwd, Bounds(setup)
    workspace = setup.boundary.workspace if setup.boundary else cwd
    anywhere = Boundary(workspace, home_folder(), (Root("/", "write"),), enforced=False)
    host = Sandbox(anywhere, Recipe(withheld=provider_keys()))
    machine = setup.place.sandbox if setup.boundary and setup.boundary.elsewhere else host  # where the files are
    capture = bounds.capture(CALL_ID, setup.session.emit)
    try:
        await machine.ready()
        outcome = await machine.run(command, cwd, capture, machine.boundary)
    except BaseException:
        capture.finish("")
        raise
    finally:
        await host.close()
    text = capture.finish(f"[{describe_exit(outcome.code)}]" if outcome.code else "")
    if share:
        setup.inbox.notes.append(UserMessage(text=f"{I_RAN}{command}\n{bounds.bound(text)}", source="shell"))
    return ShellResult(text, outcome.code)
