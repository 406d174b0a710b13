"""Going back, with the files."""

from rienda.core.text import one_line, plural
from rienda.harness.history import Plan, PlannedFile, Point
from rienda.views.terminal.dialogs import Choice, Option
from rienda.views.terminal.render import diff_lines
from rienda.views.terminal.terminal import Terminal

_MARKS = {"user": "> ", "assistant": "    ", "compaction": "    summary: "}
_MOST_LISTED = 30


def point_option(point: Point) -> Option[str]:
    label = f"{'  ' * min(point.indent, 8)}{_MARKS[point.kind]}{point.text}"
    return Option(point.id, label, "" if point.active else "on another branch")


async def tree(terminal: Terminal, _: str) -> None:
    history = terminal.agent.history
    if not (points := history.points()):
        terminal.display.say("Nothing has been said yet.")
        return
    here = max((at for at, point in enumerate(points) if point.active), default=0)
    if chosen := await terminal.screen.show(Choice("Go to", list(map(point_option, points)), selected=here)):
        await _go(terminal, await history.plan(chosen), offer=True)


async def undo(terminal: Terminal, _: str) -> None:
    if plan := await terminal.agent.history.plan_undo():
        await _go(terminal, plan, offer=False)
    else:
        terminal.display.say("There is nothing to undo.")


async def redo(terminal: Terminal, _: str) -> None:
    if plan := await terminal.agent.history.plan_redo():
        await _go(terminal, plan, offer=False)
    else:
        terminal.display.say("There is nothing to redo.")


async def diff(terminal: Terminal, _: str) -> None:
    if changes := await terminal.agent.history.diff():
        terminal.display.print(diff_lines(changes, terminal.screen.width, terminal.display.style.colour))
    else:
        terminal.display.say("No files have changed.")


async def _go(terminal: Terminal, plan: Plan, *, offer: bool) -> None:
    """With `offer` the person always chooses about the files; otherwise only where their own work is at stake."""
    display = terminal.display
    theirs = [file.path for file in plan.files if file.conflict]
    unclear = [file.path for file in plan.files if file.unclear and not file.conflict]
    if plan.files:
        more = [("", f"and {len(plan.files) - _MOST_LISTED:,} more")] if len(plan.files) > _MOST_LISTED else []
        doubtful_first = sorted(plan.files, key=lambda file: not (file.conflict or file.unclear))
        display.table([*map(_describe, doubtful_first[:_MOST_LISTED]), *more])
    if plan.unrestorable:
        display.say("\n  ".join(["Not put back:", *plan.unrestorable]))
    choice: str | None = "safe"
    if theirs or unclear or (offer and plan.files):
        choice = await terminal.screen.show(Choice("Put the files back too?", _options(bool(theirs or unclear))))
    if choice is None:
        return
    overwrite, skip = (theirs, []) if choice == "all" else ([], unclear)
    written = await terminal.agent.history.go(plan, files=choice != "none", overwrite=overwrite, skip=skip)
    last = [point.text for point in terminal.agent.history.points() if point.active][-1:]
    place = f"after “{one_line(last[0], 50)}”" if last else "at the start"
    display.follow(terminal.agent, [])
    way_back = "" if plan.redo else " /redo reverses this."
    display.say(f"Now {place}, with {plural(len(written), 'file')} put back.{way_back}")
    if plan.prompt:
        terminal.screen.editor.restore(plan.prompt)
        terminal.screen.hint("Your message is back in the editor. Ctrl+C clears it")


def _options(doubtful: bool) -> list[Option[str]]:
    conversation = Option("none", "No, only the conversation")
    if not doubtful:
        return [Option("safe", "Yes"), conversation]
    everything = Option("all", "Yes, all of them", "this overwrites edits of yours; /redo brings them back")
    return [Option("safe", "Yes, but keep those that are or may be mine"), everything, conversation]


def _describe(file: PlannedFile) -> tuple[str, str]:
    if file.conflict:
        return "conflict", f"{file.path}: you have edited it since"
    doubt = f": changed {f'while `{one_line(file.by, 40)}` ran' if file.by else 'during the run'}, perhaps by you"
    return file.action, file.path + doubt * file.unclear + ": your later edits stay" * (file.action == "merge")
