"""The layout and its keys. It is drawn before the engine has loaded, so it only queues what the person asks for."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar

from prompt_toolkit.data_structures import Size
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import (
    ConditionalKeyBindings,
    DynamicKeyBindings,
    KeyBindings,
    KeyBindingsBase,
    KeyPressEvent,
    merge_key_bindings,
)
from prompt_toolkit.layout import (
    ConditionalContainer,
    DynamicContainer,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.styles import Style

from rienda.core.errors import UsageError
from rienda.views.terminal.commands import COMMANDS, Lookup, mistyped, parse
from rienda.views.terminal.editor import Draft, Editor
from rienda.views.terminal.inline import InlineApplication, fragments

if TYPE_CHECKING:
    from rienda.views.terminal.dialogs import Dialog

T = TypeVar("T")

Action = Literal["abort", "take_back", "expand", "show_thinking", "cycle_thinking", "model", "tree"]
_ACTION_KEYS: dict[tuple[str, ...], Action] = {
    ("escape", "up"): "take_back",
    ("c-o",): "expand",
    ("c-t",): "show_thinking",
    ("s-tab",): "cycle_thinking",
    ("c-l",): "model",
    ("escape", "m"): "model",
}
_STYLE = {"prompt": "ansicyan bold", "accent": "ansicyan", "selected": "ansicyan bold noreverse", "dim": "dim"}
_FRAME_SECONDS = 1 / 30
_DOUBLE_PRESS_SECONDS = 0.8
_HINT_SECONDS = 4
_QUIET_SECONDS = 0.5
_MOST_LIVE_ROWS = 14
_EDITOR_ROWS, _DIALOG_ROWS = 4, 14  # what the live rows leave to each, with the gaps around it


class Submitted(NamedTuple):
    draft: Draft
    follow_up: bool


class Pressed(NamedTuple):
    key: str  # an extension's


class Content(Protocol):
    """What is drawn around the editor, as lines with SGR codes."""

    def finished(self, width: int) -> list[str]: ...
    def live(self, width: int, rows: int) -> list[str]: ...
    def footer(self, width: int) -> list[str]: ...


class Screen:
    def __init__(self) -> None:
        self.requests: asyncio.Queue[Submitted | Pressed | Action] = asyncio.Queue()
        self.commands = {name: command.help for name, command in COMMANDS.items()}
        self.extra_keys = KeyBindings()
        self.added_command: Lookup = lambda _: None  # the session's own, once one is open
        self.editor = Editor(commands=self.commands, on_error=self.hint)
        self.content: Content | None = None
        self.working = False
        self.last_key = 0.0
        self._dialog: Dialog[Any] | None = None
        self._dialog_turn = asyncio.Lock()
        self._hint, self._pressed = "", dict[str, float]()
        self._frame: asyncio.TimerHandle | None = None
        self._stale, self._size = False, Size(0, 0)
        self._live: list[str] = []
        self._footer: list[str] = []
        body = HSplit(
            [
                _rows(lambda: self._live),
                Window(height=1),
                DynamicContainer(lambda: self._dialog.container if self._dialog else self.editor.container),
                ConditionalContainer(
                    Window(
                        FormattedTextControl(lambda: self._hint),
                        style="ansiyellow",
                        wrap_lines=True,
                        dont_extend_height=True,
                    ),
                    Condition(lambda: bool(self._hint)),
                ),
                Window(height=1),
                _rows(lambda: self._footer),
            ],
            align=VerticalAlign.TOP,
        )
        self.app = InlineApplication(
            self._begin_frame,
            layout=Layout(body, self.editor.window),
            key_bindings=self._keys(),
            style=Style.from_dict(_STYLE),
        )
        self.app.key_processor.after_key_press += lambda _: setattr(self, "last_key", time.monotonic())

    @property
    def width(self) -> int:
        return self.app.output.get_size().columns

    def refresh(self, *, now: bool = False) -> None:
        """Draws the content again soon. A stream of changes shares frames, so that keys are never kept waiting."""
        if now:
            if self._frame:
                self._frame.cancel()
            self._frame, self._stale = None, True
            self.app.invalidate()
        elif self._frame is None:
            self._frame = asyncio.get_running_loop().call_later(_FRAME_SECONDS, lambda: self.refresh(now=True))

    def hint(self, text: str) -> None:
        """A line under the editor, for a moment."""

        def fade() -> None:
            if self._hint is text:
                self._hint = ""
                self.refresh()

        self._hint = text
        asyncio.get_running_loop().call_later(_HINT_SECONDS, fade)
        self.refresh()

    @property
    def asking(self) -> bool:
        return self._dialog is not None

    async def pause(self) -> None:
        """Returns once the person has stopped typing, and is not in their own editor."""
        while self.editor.away or time.monotonic() - self.last_key < _QUIET_SECONDS:
            await asyncio.sleep(_FRAME_SECONDS)

    async def show(self, dialog: Dialog[T]) -> T | None:
        """Waits for the answer. An unbidden dialog waits for a pause, and takes no answer until it has been seen."""
        async with self._dialog_turn:
            if dialog.unbidden:
                await self.pause()
            focused, last_key = self.app.layout.current_window, self.last_key
            self._dialog, self._hint = dialog, ""
            self.app.layout.focus(dialog.window)
            self.refresh(now=True)
            try:
                if dialog.unbidden and not (await asyncio.wait([dialog.answer], timeout=_QUIET_SECONDS))[0]:
                    dialog.arm(writing=bool(self.editor.text) or self.last_key != last_key)
                    self.app.invalidate()
                return await dialog.answer
            finally:
                self._dialog = None
                self.app.layout.current_window = focused
                self.refresh(now=True)

    def unsent(self) -> list[str]:
        """Empties the queue, and gives the messages that would be lost with the screen."""
        waiting = [self.requests.get_nowait() for _ in range(self.requests.qsize())]
        texts = [*(each.draft.text for each in waiting if isinstance(each, Submitted)), self.editor.full_text]
        return [text for text in texts if text.strip() and not parse(text)]

    def quit(self) -> None:
        if self.app.is_running and not self.app.is_done:
            self.app.exit()

    def _begin_frame(self) -> list[str]:
        """Returns the finished lines. A frame that a key has caused skips the content, and so comes quickly."""
        size = self.app.output.get_size()
        if self.content is None or not (self._stale or size != self._size):
            return []
        self._stale, self._size = False, size
        finished = self.content.finished(size.columns)
        self._footer = self.content.footer(size.columns)
        spare = size.rows - len(self._footer) - (_DIALOG_ROWS if self._dialog else _EDITOR_ROWS)
        rows = min(_MOST_LIVE_ROWS, size.rows // 2, spare)
        self._live = self.content.live(size.columns, rows)[-rows:] if rows > 0 else []
        return finished

    def _keys(self) -> KeyBindingsBase:
        keys = KeyBindings()
        editing = Condition(lambda: self._dialog is None) & ~self.editor.busy
        keys.add("enter", filter=editing)(lambda _: None if self.editor.continue_line() else self._submit(False))
        keys.add("escape", "enter", filter=editing)(lambda _: self._submit(True))
        keys.add("c-q", filter=editing)(lambda _: self._submit(True))
        for sequence, action in _ACTION_KEYS.items():
            keys.add(*sequence, filter=editing)(lambda _, action=action: self.requests.put_nowait(action))
        keys.add("escape", filter=editing)(self._escape)
        keys.add("c-c", filter=editing)(self._interrupt)
        keys.add("c-d", filter=editing & Condition(lambda: not self.editor.text))(lambda _: self.quit())
        keys.add("c-z")(lambda _: self.app.suspend_to_background())
        return merge_key_bindings([ConditionalKeyBindings(DynamicKeyBindings(lambda: self.extra_keys), editing), keys])

    def _submit(self, follow_up: bool) -> None:
        if not self.editor.text.strip():
            return
        try:
            if problem := mistyped(self.editor.text, self.commands, self.added_command):
                raise UsageError(problem)
            self.requests.put_nowait(Submitted(self.editor.take(), follow_up))
            self._hint = ""
        except UsageError as error:
            self.hint(str(error))

    def _twice(self, key: str) -> bool:
        earlier, self._pressed[key] = self._pressed.get(key, 0.0), time.monotonic()
        return self._pressed[key] - earlier < _DOUBLE_PRESS_SECONDS

    def _stoppable(self) -> bool:
        """A message that has just been sent may not have begun its run."""
        return self.working or not self.requests.empty()

    def _escape(self, _: KeyPressEvent) -> None:
        if self._stoppable():
            self.requests.put_nowait("abort")
        elif not self.editor.text and self._twice("escape"):
            self.requests.put_nowait("tree")

    def _interrupt(self, _: KeyPressEvent) -> None:
        if self.editor.text:
            self.editor.clear()
        elif self._twice("c-c"):
            self.quit()
        else:
            if self._stoppable():
                self.requests.put_nowait("abort")
            self.hint("Ctrl+C again quits")


def _rows(lines: Callable[[], list[str]]) -> Window:
    return Window(FormattedTextControl(lambda: fragments(lines())), height=lambda: len(lines()))
