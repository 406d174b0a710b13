"""What the context holds, and making room in it."""

from rienda.core.globs import display
from rienda.views.terminal.terminal import Terminal

_BAR = 24


async def context(terminal: Terminal, _: str) -> None:
    window, state = terminal.agent.window, terminal.agent.state
    shares = window.breakdown()
    total = sum(share.tokens for share in shares)
    rows = [
        (display(s.name, state.cwd), f"{s.tokens:>9,}  {'▪' * round(_BAR * s.tokens / max(1, total))}") for s in shares
    ]
    of_window = f" of {state.window:,} ({total / state.window:.0%})" if state.window else "; the window is unknown"
    terminal.display.table([*rows, ("tokens in all", f"{total:>9,}{of_window}")])
    loaded, problems = window.context_files()
    terminal.display.say(f"Context files: {', '.join(display(path, state.cwd) for path in loaded) or 'none'}")
    for problem in problems:
        terminal.display.complain(problem)


async def tools(terminal: Terminal, _: str) -> None:
    shares = terminal.agent.window.tools()
    rows = [(share.name, f"{share.tokens:>6,}") for share in shares]
    terminal.display.table([*rows, ("in all", f"{sum(share.tokens for share in shares):>6,} tokens in every request")])


async def compact(terminal: Terminal, instructions: str) -> None:
    terminal.work.start("Compacting", terminal.agent.window.compact(instructions))


async def handoff(terminal: Terminal, focus: str) -> None:
    terminal.work.start("Writing a handoff", terminal.agent.window.handoff(focus))
