"""Going back through history, by step or by search. The draft that was being written is always the way back."""

from collections.abc import Callable

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.layout import BufferControl, ConditionalContainer, Window
from prompt_toolkit.layout.processors import BeforeInput

from rienda.views.terminal.editor.clips import Clips
from rienda.views.terminal.editor.history import Entry


class Walk:
    """Up and Down. Edits to a recalled entry are kept until the walk ends."""

    def __init__(self, draft: str, entries: list[Entry], clips: Clips) -> None:
        self._stops = [Entry(draft, {}), *entries]
        self._clips = clips
        self._index = 0

    def step(self, back: int, current: str) -> str | None:
        """The text that lies `back` entries earlier than `current`, if there is one."""
        if not 0 <= self._index + back < len(self._stops):
            return None
        self._stops[self._index] = Entry(current, {})
        self._index += back
        return self._clips.adopt(*self._stops[self._index])


class Search:
    """Ctrl+R. It is open for as long as its line has the focus, and shows its match in the editor."""

    def __init__(self, clips: Clips, show: Callable[[str], None]) -> None:
        self._clips = clips
        self._show = show
        self._draft = ""
        self._entries: list[Entry] = []
        self._matches: list[Entry] = []
        self._index = 0
        self.query = Buffer(multiline=False, on_text_changed=self._find)
        self.is_open = has_focus(self.query)
        self._window = Window(BufferControl(self.query, input_processors=[BeforeInput(self._label)]), height=1)
        self.container = ConditionalContainer(self._window, self.is_open)

    def open(self, draft: str, entries: list[Entry]) -> None:
        self._draft, self._entries, self._matches = draft, entries, []
        self.query.reset()
        get_app().layout.focus(self._window)

    def step(self, back: int) -> None:
        if not self.query.text and not self._matches:
            self._matches, self._index = self._entries, -1
        self._select(max(0, min(self._index + back, len(self._matches) - 1)))

    def put_draft_back(self) -> None:
        self._show(self._draft)

    def _find(self, query: Buffer) -> None:
        words = query.text.casefold().split()
        self._matches = [entry for entry in self._entries if words and _holds(entry, words)]
        self._select(0)

    def _select(self, index: int) -> None:
        self._index = index
        self._show(self._clips.adopt(*self._matches[index]) if self._matches else self._draft)

    def _label(self) -> StyleAndTextTuples:
        if self._matches:
            return [("class:dim", f"  history {self._index + 1}/{len(self._matches)}: ")]
        return [("class:dim", "  history, no match: " if self.query.text else "  history: ")]


def _holds(entry: Entry, words: list[str]) -> bool:
    text = "\n".join((entry.text, *(clip for clip in entry.clips.values() if isinstance(clip, str)))).casefold()
    return all(word in text for word in words)
