"""The editor as the application sees it: a container, its keys, and the drafts that come out of it."""

from __future__ import annotations

import asyncio
import os
import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from prompt_toolkit.application import get_app, run_in_terminal
from prompt_toolkit.filters import has_focus
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import ConditionalKeyBindings, KeyBindings
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import HSplit

from rienda.core.errors import UsageError
from rienda.views.terminal.editor import mentions
from rienda.views.terminal.editor.clips import Clips
from rienda.views.terminal.editor.field import Field, field_window
from rienda.views.terminal.editor.history import Entry, History
from rienda.views.terminal.editor.menu import Menu
from rienda.views.terminal.editor.recall import Search, Walk

if TYPE_CHECKING:
    from rienda.core.boundary import Boundary

_COMMAND = re.compile(r"!|/[^\s/]+(?:\s|\Z)")  # `/usr/bin/env fails` is a message
_MOST_RETURNABLE = 100
# Shift+Enter is a new line and Ctrl+Enter a follow-up, as kitty and xterm encode them.
_MODIFIED_ENTER = {
    "\x1b[13;2u": Keys.ControlJ,
    "\x1b[27;2;13~": Keys.ControlJ,
    "\x1b[13;5u": Keys.ControlQ,
    "\x1b[27;5;13~": Keys.ControlQ,
}


class Draft(NamedTuple):
    """Only `shown` tells whether this is a command: `text` may start with whatever a paste held."""

    shown: str
    text: str
    images: list[bytes]
    files: Sequence[str] = ()  # of a command on the command line. They go before the prompt that it gives


class Editor:
    """The application owns sending, and the keys that do it, except while `busy` holds."""

    def __init__(self, *, commands: Mapping[str, str], on_error: Callable[[str], None]) -> None:
        ANSI_SEQUENCES.update(_MODIFIED_ENTER)
        self.cwd = os.getcwd()
        self.history_path: str | None = None
        self.list_files: Callable[[], list[str]] | None = None
        self.hides: Callable[[str], bool] | None = None  # until it is set, no text file is attached
        self.boundary: Boundary | None = None  # no program is run from where it lets the model write
        self.away = False  # whether the person is in their own editor

        self._on_error = on_error
        self._clips = Clips()
        self._history = History()
        self._walk: Walk | None = None
        self._taken: deque[Draft] = deque(maxlen=_MOST_RETURNABLE)

        self.buffer = Field(self._clips)
        self.window = field_window(self.buffer, self._clips)
        self._menu = Menu(self.buffer, commands, lambda: self.list_files() if self.list_files else [])
        self._search = Search(self._clips, self._show)
        self._last_text, self._last_position = "", 0
        self.buffer.on_text_changed += lambda _: self._follow_caret()
        self.buffer.on_cursor_position_changed += lambda _: self._follow_caret()

        writing = has_focus(self.buffer)
        self.busy = (writing & self._menu.has_selection) | self._search.is_open
        self.bindings = ConditionalKeyBindings(self._bind_keys(), writing | self._search.is_open)
        self.container = HSplit([self.window, self._menu.container, self._search.container], key_bindings=self.bindings)

    @property
    def text(self) -> str:
        return self.buffer.text

    @property
    def full_text(self) -> str:
        return self._clips.expand(self.text)

    def take(self) -> Draft:
        """The message, which leaves the editor for its history. On UsageError it stays as it is."""
        from rienda.core.text import scrub

        shown = self.text.lstrip("\n").rstrip()  # the first line keeps its indentation
        draft = Draft(scrub(shown), scrub(self._clips.expand(shown)), [])
        draft = draft if _COMMAND.match(shown) else self._with_attachments(draft)
        self.clear()
        self.buffer.reset()
        if shown and not re.match(r"/login\s", shown):  # a key is easily given there by mistake
            self._taken.appendleft(draft)
            self._remember(Entry(draft.shown, self._clips.used_in(shown)))
        return draft

    def prompted(self, command: Draft, prompt: str) -> Draft:
        """The `prompt` that a command gave, with the files and images that were typed after it. Raises UsageError."""
        draft = self._with_attachments(command._replace(text="\n\n".join((*command.files, prompt))), prompt)
        self._taken.appendleft(draft)
        return draft

    def _with_attachments(self, draft: Draft, prompt: str = "") -> Draft:
        """What a collapsed paste mentions is text."""
        from rienda.core.text import scrub

        attached = mentions.attachments(draft.shown, self.cwd, self.hides, prompt)
        images = [*draft.images, *self._clips.images(draft.shown), *(each.image for each in attached if each.image)]
        return Draft(draft.shown, scrub("\n\n".join((draft.text, *(each.text for each in attached)))), images)

    def restore(self, text: str) -> None:
        """Puts one message before what is there. If it was taken from here, it returns as it was typed."""
        self._close_search(keep=False)
        typed = next((draft.shown for draft in self._taken if text in (draft.text, draft.shown)), None)
        typed = typed or self._clips.without_images(_clean(mentions.as_typed(text, self.cwd)))
        self.buffer.save_to_undo_stack()
        self._show("\n\n".join(filter(None, (typed, self.text))))

    def clear(self) -> None:
        """Empties the editor. Undo brings the text back."""
        self._close_search(keep=False)
        self.buffer.save_to_undo_stack()
        self._show("")
        self._walk = None

    def paste(self, data: str) -> None:
        text = self._clips.add_paste(_clean(data))
        if not _COMMAND.match(self.text) and (images := mentions.dropped_images(text, self.cwd)):
            before = self.buffer.document.text_before_cursor[-1:]
            text = f" {images} " if before.strip() else f"{images} "
        self.buffer.insert_text(text)

    def continue_line(self) -> bool:
        """Turns a backslash before the caret into a line break, and says whether there was one."""
        if not self.buffer.document.text_before_cursor.endswith("\\"):
            return False
        self.buffer.delete_before_cursor()
        self.buffer.insert_text("\n")
        return True

    def _bind_keys(self) -> KeyBindings:
        keys, menu, search = KeyBindings(), self._menu, self._search
        writing = ~search.is_open

        keys.add("c-j", filter=writing)(lambda _: self.buffer.insert_text("\n"))
        keys.add("c-g", filter=writing)(lambda _: self._edit_outside())
        keys.add("c-v", filter=writing)(lambda _: self._paste_image())
        keys.add("c-r", filter=writing)(lambda _: self._open_search())
        keys.add(Keys.BracketedPaste, filter=writing)(lambda event: self.paste(event.data))
        for up, down in ("up", "down"), ("c-p", "c-n"):
            keys.add(up)(lambda _: self._move(-1))
            keys.add(down)(lambda _: self._move(+1))

        keys.add("tab", filter=writing)(lambda _: menu.accept())
        keys.add("enter", filter=menu.has_selection)(lambda _: menu.accept())
        keys.add("escape", filter=menu.has_selection, eager=True)(lambda _: menu.close())

        keys.add("c-r", filter=search.is_open)(lambda _: search.step(+1))
        keys.add(Keys.BracketedPaste, filter=search.is_open)(
            lambda event: search.query.insert_text(" ".join(_clean(event.data).split()))
        )
        for key in "enter", "tab", "c-j":
            keys.add(key, filter=search.is_open)(lambda _: self._close_search(keep=True))
        for key in "escape", "c-g":
            keys.add(key, filter=search.is_open, eager=True)(lambda _: self._close_search(keep=False))
        return keys

    def _follow_caret(self) -> None:
        """An edit refreshes the menu, and a bare movement closes it."""
        if self.text != self._last_text:
            self._menu.update()
        elif self.buffer.cursor_position != self._last_position:
            self._menu.close()
        self._last_text, self._last_position = self.text, self.buffer.cursor_position

    def _show(self, text: str) -> None:
        """Replaces the text with one that was not typed just now, and so wants no completion."""
        self._last_text = text
        self._menu.close()
        self.buffer.replace(text)

    def _move(self, step: int) -> None:
        if self._search.is_open():
            self._search.step(-step)
        elif self._menu.is_open():
            self._menu.move(step)
        elif not self.buffer.move_by_row(step, self.window) and (self._walk or step < 0):
            self._walk = self._walk or Walk(self.text, self._earlier(), self._clips)
            if (text := self._walk.step(-step, self.text)) is not None:
                self._show(text)

    def _open_search(self) -> None:
        self._menu.close()
        self._search.open(self.text, self._earlier())

    def _close_search(self, *, keep: bool) -> None:
        if self._search.is_open():
            if not keep:
                self._search.put_draft_back()
            get_app().layout.focus(self.window)

    def _remember(self, entry: Entry) -> None:
        try:
            self._history.add(entry, self.history_path)
        except OSError as error:
            self._give_up_history_file(error)

    def _earlier(self) -> list[Entry]:
        try:
            return self._history.newest_first(self.history_path)
        except OSError as error:
            self._give_up_history_file(error)
            return self._history.newest_first(None)

    def _give_up_history_file(self, error: OSError) -> None:
        self._on_error(f"history is not being saved, because {self.history_path} cannot be used: {error.strerror}")
        self.history_path = None

    async def _paste_image(self) -> None:
        from rienda.views.terminal.editor.programs import clipboard_image

        try:
            image = await asyncio.to_thread(clipboard_image, self._known_boundary())
        except UsageError as error:
            self._on_error(str(error))
        else:
            self.buffer.insert_text(self._clips.add_image(image))

    async def _edit_outside(self) -> None:
        from rienda.views.terminal.editor.programs import edit

        shown, boundary, self.away = self.text, self._known_boundary(), True
        try:
            edited = await run_in_terminal(lambda: edit(self._clips.expand(shown), boundary), in_executor=True)
        except UsageError as error:
            self._on_error(str(error))
        else:
            self._show(self._clips.collapse(_clean(edited), like=shown))
        finally:
            self.away = False

    def _known_boundary(self) -> Boundary:
        from rienda.core.boundary import Boundary

        return self.boundary or Boundary(os.path.realpath(self.cwd), os.path.expanduser("~"), roots=())


def _clean(text: str) -> str:
    from rienda.core.text import inert, scrub

    return inert(scrub(text))
