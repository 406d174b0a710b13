"""The text being written, and the window that shows it. Labels and graphemes are indivisible; rows count cells."""

import re
from bisect import bisect_right
from collections.abc import Callable

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples, fragment_list_to_text
from prompt_toolkit.layout import BufferControl, Dimension, UIContent, Window
from prompt_toolkit.layout.processors import TabsProcessor
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.utils import get_cwidth

from rienda.views.terminal.editor.clips import LABEL, Clips
from rienda.views.terminal.prelude import PROMPT

_MOST_ROWS = 12
_MARK = "[\u0300-\u036f\u20d0-\u20ff\u3099\u309a\ufe00-\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"
_GRAPHEME = f"[\U0001f1e6-\U0001f1ff]{{2}}|.(?:{_MARK}|\u200d.)+"  # a flag, or a base with its marks and joined parts


class Field(Buffer):
    """prompt_toolkit's own keys edit through the methods that are overridden here, so none splits a label."""

    def __init__(self, clips: Clips) -> None:
        super().__init__(accept_handler=lambda _: True, on_cursor_position_changed=self._step_over_unit)
        self._clips = clips
        self._last_position = 0

    def replace(self, text: str) -> None:
        self.document = Document(text)

    def delete_before_cursor(self, count: int = 1) -> str:
        start, _ = self._unit_around(max(0, self.cursor_position - count))
        return super().delete_before_cursor(self.cursor_position - start)

    def delete(self, count: int = 1) -> str:
        _, end = self._unit_around(self.cursor_position + count)
        return super().delete(end - self.cursor_position)

    def insert_text(
        self, data: str, overwrite: bool = False, move_cursor: bool = True, fire_event: bool = True
    ) -> None:
        """The keys that change a word's case overwrite it. They pass over a label, or the end of a line."""
        end = self.cursor_position + len(data)
        if overwrite and ("\n" in data or self._unit_around(end) != (end, end)):
            self.cursor_position = end
        else:
            super().insert_text(data, overwrite, move_cursor, fire_event)

    def move_by_row(self, step: int, window: Window) -> bool:
        """Moves the caret up or down among the rows as they are wrapped. False if there is no such row."""
        width = window.render_info.window_width if window.render_info else len(self.text) * 2 + 80
        starts, offset = [], 0
        for line in self.document.lines:
            starts += [offset + start for start in _row_starts(line + " ", width)]
            offset += len(line) + 1
        row = bisect_right(starts, self.cursor_position) - 1
        if not 0 <= row + step < len(starts):
            return False
        cells = get_cwidth(self.text[starts[row] : self.cursor_position])
        position, end = [*starts, offset][row + step : row + step + 2]
        while position < end - 1 and (cells := cells - get_cwidth(self.text[position])) >= 0:
            position += 1
        self.cursor_position = position
        return True

    def _unit_around(self, position: int) -> tuple[int, int]:
        """The span of the label or grapheme that `position` would split, or else an empty span there."""
        line = self.text.rfind("\n", 0, position) + 1
        for found in re.compile(f"({LABEL.pattern})|{_GRAPHEME}").finditer(self.text, line, position + 64):
            if found.start() < position < found.end() and (not found[1] or found[1] in self._clips):
                return found.span()
        return position, position

    def _step_over_unit(self, _: Buffer) -> None:
        if not self.text.isascii() or "]" in self.text:
            start, end = self._unit_around(self.cursor_position)
            self.cursor_position = start if self.cursor_position < self._last_position else end
        self._last_position = self.cursor_position


def field_window(field: Field, clips: Clips) -> Window:
    return Window(
        _Control(field, lexer=_Labels(clips), input_processors=[TabsProcessor(char1=" ", char2=" ", style="")]),
        height=Dimension(min=1, max=_MOST_ROWS),
        dont_extend_height=True,
        wrap_lines=True,
        get_line_prefix=lambda line, row: [("class:prompt", " " * len(PROMPT) if line or row else PROMPT)],
    )


def _row_starts(line: str, width: int) -> list[int]:
    """Where `line` wraps. A wide character that does not fit at the margin moves whole to the next row."""
    room = max(2, width - len(PROMPT))
    if line.isascii():
        return list(range(0, len(line) or 1, room))
    starts, used = [0], 0
    for index, cells in enumerate(map(get_cwidth, line)):
        used += cells
        if used > room:
            starts.append(index)
            used = cells
    return starts


class _Content(UIContent):
    def get_height_for_line(
        self, lineno: int, width: int, get_line_prefix: object, slice_stop: int | None = None
    ) -> int:
        """prompt_toolkit divides cells by the width, which loses the caret once wide characters leave gaps."""
        line = fragment_list_to_text(self.get_line(lineno))
        return len(_row_starts(line if slice_stop is None else line[: slice_stop + 1], width))


class _Control(BufferControl):
    def create_content(self, width: int, height: int, preview_search: bool = False) -> UIContent:
        content = super().create_content(width, height, preview_search)
        return _Content(content.get_line, content.line_count, content.cursor_position)


class _Labels(Lexer):
    def __init__(self, clips: Clips) -> None:
        self._clips = clips

    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        def fragments(line: int) -> StyleAndTextTuples:
            parts = re.split(f"({LABEL.pattern})", document.lines[line])
            return [("class:accent" if part in self._clips else "", part) for part in parts]

        return fragments
