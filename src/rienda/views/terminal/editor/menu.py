"""The list under the input: commands after `/`, files after `@`.

Nothing is selected until an arrow key says so. Enter therefore means the same whether or not a list has arrived.
"""

import asyncio
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.layout import ConditionalContainer, FormattedTextControl, Window

from rienda.views.terminal.editor import mentions
from rienda.views.terminal.editor.files import FileIndex

_ROWS = 8
_MOST_CHOICES = 50


class _Choice(NamedTuple):
    label: str
    replacement: str
    help: str = ""


class Menu:
    def __init__(self, buffer: Buffer, commands: Mapping[str, str], list_files: Callable[[], list[str]]) -> None:
        self._buffer = buffer
        self._commands = commands
        self._list_files = list_files
        self._index: FileIndex | None = None
        self._choices: list[_Choice] = []
        self._selected: int | None = None
        self._start = 0  # of the word that a choice replaces
        self._query: str | None = None  # the file name that is being typed
        self._lookup: asyncio.Task[None] | None = None
        self._accept_when_found = False
        self.is_open = Condition(lambda: bool(self._choices))
        self.has_selection = Condition(lambda: self._selected is not None)
        rows = Window(FormattedTextControl(self._rows), dont_extend_height=True)
        self.container = ConditionalContainer(rows, self.is_open)

    def update(self) -> None:
        """Offers what could finish the word at the caret."""
        before, was_naming_file = self._buffer.document.text_before_cursor, self._query is not None
        if mention := mentions.unfinished(before):
            self._start, self._query = mention
            self._choices = self._choices if was_naming_file else []  # the last list stays until the next one comes
            self._selected, self._accept_when_found = None, False
            if not self._is_looking():
                self._lookup = get_app().create_background_task(self._find_files(may_refresh=not was_naming_file))
            return
        self.close()
        if re.fullmatch(r"/[^\s/]*", before):
            typed = before[1:].lower()
            names = sorted((name for name in self._commands if typed in name), key=lambda name: name.find(typed) > 0)
            self._start, self._choices = 0, [_Choice(f"/{name}", f"/{name} ", self._commands[name]) for name in names]

    def close(self) -> None:
        self._choices, self._selected, self._query, self._accept_when_found = [], None, None, False

    def move(self, step: int) -> None:
        origin = self._selected if self._selected is not None else -1 if step > 0 else 0
        self._selected = (origin + step) % len(self._choices)

    def accept(self) -> None:
        """Takes the selected choice, or else the best, which may be still on its way."""
        if self._selected is None and self._query is not None and self._is_looking():
            self._accept_when_found = True
        elif self._choices:
            document = self._buffer.document
            before = document.text[: self._start] + self._choices[self._selected or 0].replacement
            after = document.text_after_cursor.removeprefix(" " if before.endswith(" ") else "")
            self.close()
            self._buffer.document = Document(before + after, len(before))

    def _is_looking(self) -> bool:
        return self._lookup is not None and not self._lookup.done()

    async def _find_files(self, *, may_refresh: bool) -> None:
        """One search runs at a time, off the event loop. What is typed meanwhile is searched for next."""
        if self._index is None or (may_refresh and self._index.is_stale):
            self._index = await asyncio.to_thread(lambda: FileIndex(self._list_files()))
        while (query := self._query) is not None:
            names = await asyncio.to_thread(self._index.find, query, _MOST_CHOICES)
            if query != self._query:
                continue
            self._lookup = None
            if self._selected is None:  # a list never changes under a selection
                self._choices = [_file_choice(name) for name in names if name != query or not name.endswith("/")]
            if self._accept_when_found:
                self.accept()
            get_app().invalidate()
            return

    def _rows(self) -> StyleAndTextTuples:
        first = max(0, (self._selected or 0) - _ROWS + 1)
        width = max((len(choice.label) for choice in self._choices if choice.help), default=0)
        rows: StyleAndTextTuples = []
        for index, choice in enumerate(self._choices[first : first + _ROWS], first):
            style = "class:selected" if index == self._selected else ""
            rows += [("", "  "), (style, choice.label.ljust(width)), ("class:dim", f"  {choice.help}"), ("", "\n")]
        return rows[:-1]


def _file_choice(name: str) -> _Choice:
    """A folder is left open, so that the list goes on inside it."""
    mention = mentions.spell(name)
    return _Choice(name, mention if mention.endswith("/") else mention + " ")
