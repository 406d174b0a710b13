"""What extensions add to the terminal: commands, keys and questions."""

import asyncio
from functools import partial

from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.key_binding import KeyBindings

from rienda.core.boundary import Boundary
from rienda.core.entries import Question
from rienda.core.errors import UsageError
from rienda.harness.agent import Agent
from rienda.harness.folders import home_folder
from rienda.views.terminal.commands import COMMANDS
from rienda.views.terminal.dialogs import Choice, Line, Option
from rienda.views.terminal.display import Display
from rienda.views.terminal.screen import Pressed, Screen


def install(agent: Agent, screen: Screen, display: Display) -> None:
    """Replaces those of the session before. Built-in commands and keys keep their meaning."""
    for name in screen.commands.keys() - COMMANDS.keys():
        del screen.commands[name]
    screen.commands |= {name: help for name, help in agent.extensions.commands.items() if name not in COMMANDS}
    screen.added_command = agent.extensions.named
    screen.extra_keys = keys = KeyBindings()
    for key in agent.extensions.keys:
        modifier, _, plain = key.rpartition("+")
        sequence = {"ctrl": (f"c-{plain}",), "alt": ("escape", plain)}.get(modifier, (plain,))
        try:
            keys.add(*sequence)(partial(_press, screen, key))
        except ValueError:
            display.complain(f"An extension's key, {key}, is not one that a terminal can send.")


def _press(screen: Screen, key: str, _: object) -> None:
    screen.requests.put_nowait(Pressed(key))


async def ask(question: Question, screen: Screen, *, shared: bool) -> str | None:
    """In a `shared` session the answer may come from a page, so the person's own editor does not open unasked."""
    title = f"{question.extension.rpartition('/')[2]}: {question.text}"
    if question.draft:
        if shared and not await _agrees(title, "Open it in your editor", screen):
            return None
        return await asyncio.shield(_edit(question.draft, screen))  # that editor has the terminal until it ends
    if question.options:
        options = [Option(option, option) for option in question.options]
        return await screen.show(Choice(title, options, over=screen.editor, back="declines"))
    await screen.pause()
    keys_are_taken = screen.editor.text or screen.asking  # the next ones are meant for that, and a line would get them
    if keys_are_taken and not await _agrees(title, "Answer it", screen):
        return None
    return await screen.show(Line(title))


async def _agrees(title: str, label: str, screen: Screen) -> bool:
    return bool(await screen.show(Choice(title, [Option(True, label)], over=screen.editor, back="declines")))


async def _edit(draft: str, screen: Screen) -> str | None:
    from rienda.views.terminal.editor.programs import edit

    editor, boundary = screen.editor, screen.editor.boundary or Boundary(screen.editor.cwd, home_folder(), roots=())
    await screen.pause()
    editor.away = True
    try:
        return await run_in_terminal(lambda: edit(draft, boundary), in_executor=True)
    except UsageError as error:
        problem = f"Nothing was edited: {error}."
    finally:
        editor.away = False
    return await screen.show(Choice[str | None](problem, [Option(None, "Go back")]))  # the next dialog would end a hint
