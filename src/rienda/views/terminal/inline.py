"""A prompt_toolkit application at the foot of the terminal, above which finished lines go into the scrollback."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output

from rienda.views.terminal.prelude import has_colour

_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"  # terminals that know them show a frame all at once
_END_PASTE = "\x1b[201~"
# Terminals that wrap their lines anew when the window narrows.
_REFLOWING = "TMUX TERM_PROGRAM VTE_VERSION KITTY_WINDOW_ID ALACRITTY_WINDOW_ID KONSOLE_VERSION WT_SESSION".split()


@lru_cache(maxsize=512)
def _parsed(line: str) -> StyleAndTextTuples:
    runs = groupby(ANSI(line).__pt_formatted_text__(), key=lambda fragment: fragment[0])
    return [(style, "".join(fragment[1] for fragment in run)) for style, run in runs]


def fragments(lines: Sequence[str]) -> StyleAndTextTuples:
    """Lines with SGR codes, as prompt_toolkit draws them."""
    return [fragment for line in lines for fragment in (("", "\n"), *_parsed(line))][1:]


class _FramedOutput(Vt100_Output):
    """Sends each frame in one write, so that erasing and drawing again cannot flicker."""

    in_frame = False

    def flush(self) -> None:
        if not self.in_frame:
            super().flush()

    def disable_bracketed_paste(self) -> None:
        if not self.in_frame:  # or a paste that begins now would arrive as keystrokes
            super().disable_bracketed_paste()


class _KeyParser(Vt100Parser):
    """Hands on a paste in one piece. The library would copy and search all of it again for each kilobyte."""

    def __init__(self, on_key: Callable[[KeyPress], None]) -> None:
        super().__init__(on_key)
        self._held: list[str] = []
        self._latest = ""  # the last piece, after enough of what came before to complete a mark

    def feed(self, data: str) -> None:
        self._held.append(data)
        self._latest = self._latest[-len(_END_PASTE) :] + data
        if not self._in_bracketed_paste or _END_PASTE in self._latest:
            held, self._held = self._held, []
            super().feed("".join(held))


class InlineApplication(Application[None]):
    def __init__(self, finished: Callable[[], list[str]], **options: Any) -> None:
        """`finished` is asked before each frame for the lines to leave above it."""
        depth = ColorDepth.DEPTH_4_BIT if has_colour() else ColorDepth.DEPTH_1_BIT
        output = _FramedOutput.from_pty(sys.stdout, os.environ.get("TERM"), depth)
        assert isinstance(output, _FramedOutput)
        output.enable_cpr = False  # the answer would only let the layout spread over the empty rows below it
        super().__init__(output=output, erase_when_done=True, max_render_postpone_time=None, **options)
        self._framed, self._finished = output, finished
        if isinstance(self.input, Vt100Input):
            self.input.vt100_parser = _KeyParser(self.input.vt100_parser.feed_key_callback)
        self.ttimeoutlen = self.timeoutlen = 0.03  # how long Esc waits to see whether it begins a sequence
        self.before_render += self._begin_frame
        self.after_render += self._end_frame

    def type_ahead(self, keys: str) -> None:
        """Takes keys that were read from the terminal before it runs. They may end inside an escape sequence."""
        assert isinstance(self.input, Vt100Input)
        self.input.vt100_parser.feed(keys)
        store_typeahead(self.input, self.input.read_keys() + self.input.flush_keys())

    def _begin_frame(self, _: object) -> None:
        self._framed.in_frame = not self.is_done
        self.output.write_raw(_BEGIN_FRAME)
        if lines := self._finished():
            self.renderer.erase()
            self.output.write_raw("".join(f"{line}\r\n" for line in lines))

    def _end_frame(self, _: object) -> None:
        self._framed.in_frame = False
        self.output.write_raw(_END_FRAME)
        self.output.flush()

    def _on_resize(self) -> None:
        """Rows of ours that have just wrapped have pushed the top of the live region further up."""
        screen, columns = self.renderer.last_rendered_screen, self.output.get_size().columns
        if screen and any(name in os.environ for name in _REFLOWING):
            above = (screen.data_buffer[y] for y in range(screen.get_cursor_position(self.layout.current_window).y))
            widths = (max((x for x, cell in row.items() if cell.char != " "), default=0) for row in above)
            self.output.cursor_up(sum(width // columns for width in widths))
        super()._on_resize()
