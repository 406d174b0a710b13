"""Help, and leaving."""

from rienda.core.text import one_line
from rienda.views.terminal.terminal import Terminal

_KEYS = {
    "Enter": "send; while it works, steer",
    "Alt+Enter, Ctrl+Q": "queue a follow-up",
    "Alt+Up": "take queued messages back",
    "Ctrl+J, \\ Enter": "new line",
    "Esc": "stop; twice when idle, /tree",
    "Up, Down, Ctrl+R": "history, and its search",
    "@": "attach a file or an image",
    "!cmd, !!cmd": "run it yourself, outside the sandbox; !! keeps it from the model",
    "Ctrl+O, Ctrl+T": "show output in full; show thinking",
    "Ctrl+L, Shift+Tab": "change the model; change the thinking level",
    "Ctrl+G, Ctrl+V": "write in your editor; paste an image",
    "Ctrl+C, Ctrl+D": "clear the draft, or twice to leave; leave",
}


async def help(terminal: Terminal, _: str) -> None:
    terminal.display.table([(f"/{name}", one_line(text, 70)) for name, text in terminal.screen.commands.items()])
    await hotkeys(terminal, "")


async def hotkeys(terminal: Terminal, _: str) -> None:
    terminal.display.table(list((_KEYS | terminal.agent.extensions.keys).items()))


async def quit(terminal: Terminal, _: str) -> None:
    terminal.screen.quit()
