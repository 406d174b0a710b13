"""`bash`: a shell command in the sandbox."""

import signal
from collections.abc import Sequence

from rienda.core.effects import Effect
from rienda.tools.contract import Arguments, CallContext, Output, Place, Tool, ToolError

_LONGEST_COMMAND = 500_000


class BashArguments(Arguments):
    command: str
    timeout: float | None = None


class BashTool(Tool[BashArguments]):
    name = "bash"
    description = (
        "Run a command in a new shell in the working folder, with no input. timeout is in seconds. "
        "Start a server with & and its output sent to a file."
    )
    arguments = BashArguments
    aliases = {"cmd": "command"}  # noqa: RUF012

    def subject(self, args: BashArguments) -> str:
        return args.command

    def seconds(self, args: BashArguments) -> float | None:
        return args.timeout

    def effects(self, args: BashArguments, place: Place) -> Sequence[Effect]:
        from rienda.tools.shell_effects import effects_of

        if not args.command.strip() or "\0" in args.command:
            raise ToolError("command is empty, or holds a NUL character.")
        if len(args.command) > _LONGEST_COMMAND:
            raise ToolError(f"command has over {_LONGEST_COMMAND:,} characters. Put long text in a file with write.")
        return effects_of(args.command, place)

    async def run(self, args: BashArguments, call: CallContext) -> Output:
        outcome = await call.place.sandbox.run(args.command, call.place.cwd, call.output, call.boundary)
        notes = list(outcome.notes)
        if outcome.survivors:
            group = outcome.survivors
            notes.append(f"Still running in the background; later output is dropped. To stop it: kill -- -{group}")
        if outcome.code:
            notes.append(describe_exit(outcome.code))
        return Output("\n".join(f"[{note}]" for note in notes), error=outcome.code != 0, survivors=outcome.survivors)


def describe_exit(code: int) -> str:
    return f"Exit code {code}" if code >= 0 else f"Killed by signal {-code} ({signal.strsignal(-code)})"
