"""The two kinds of question that take the editor's place: a choice, and a line of text."""

import asyncio
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import AnyContainer, BufferControl, FormattedTextControl, HSplit, Window
from prompt_toolkit.layout.processors import BeforeInput, PasswordProcessor, Processor

from rienda.core.text import inert
from rienda.views.terminal.editor import Editor

T = TypeVar("T")

_VISIBLE = 10
_OTHER_ROWS = 7  # the title, the help, the footer and the gaps


class Option(NamedTuple, Generic[T]):
    value: T
    label: str
    detail: str = ""
    keywords: str = ""  # searched, but not shown


class Dialog(Generic[T]):
    """`answer` is None if the person backs out. An `unbidden` dialog is one that they did not ask for."""

    container: AnyContainer
    window: Window
    unbidden = False

    def __init__(self) -> None:
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self.keys = KeyBindings()
        for keys in (["escape"], ["escape", "escape"], ["c-c"]):
            self.keys.add(*keys)(lambda _: self.settle(None))
        self.keys.add("escape", Keys.Any)(lambda _: None)  # Alt+Enter and its like only begin as Esc does

    def arm(self, *, writing: bool) -> None:
        """Tells an unbidden dialog that it has been there long enough to be seen."""

    def settle(self, value: T | None) -> None:
        if not self.answer.done():
            self.answer.set_result(value)


class Choice(Dialog[T]):
    """Only Enter chooses. Typing narrows the options, unless the choice comes unbidden `over` the editor."""

    def __init__(
        self,
        title: str,
        options: Sequence[Option[T]],
        *,
        selected: int = 0,
        over: Editor | None = None,
        back: str = "cancels",
    ) -> None:
        super().__init__()
        self._title, self._options, self._editor, self._back = title, options, over, back
        self._shown, self._query, self._digits = list(options), "", ""
        self.unbidden, self._armed = over is not None, over is None
        self.selected = None if over else selected
        control = FormattedTextControl(self._draw, focusable=True, key_bindings=self.keys, show_cursor=not over)
        self.container = self.window = Window(control, wrap_lines=self.unbidden, dont_extend_height=True)
        for key, step in (
            ("up", -1),
            ("c-p", -1),
            ("down", 1),
            ("c-n", 1),
            ("pageup", -_VISIBLE),
            ("pagedown", _VISIBLE),
        ):
            self.keys.add(key)(lambda _, step=step: self._move(step))
        self.keys.add("enter")(self._choose)
        self.keys.add("backspace")(self._erase)
        self.keys.add(Keys.Any)(self._type)
        self.keys.add(Keys.BracketedPaste)(self._paste)

    def arm(self, *, writing: bool) -> None:
        self._armed, self.selected = True, None if writing else 0

    def _move(self, step: int) -> None:
        if self._armed:
            self.selected = 0 if self.selected is None else max(0, min(len(self._shown) - 1, self.selected + step))
            self._digits = ""

    def _choose(self, _: KeyPressEvent) -> None:
        if self.selected is not None and self._shown:
            self.settle(self._shown[self.selected].value)

    def _type(self, event: KeyPressEvent) -> None:
        text = event.data
        if not text.isprintable() and not (self._editor and text == "\n"):
            return
        if self._editor is None:
            self._search(self._query + text)
        elif self.selected is not None and text in map(str, range(1, len(self._options) + 1)):
            self.selected, self._digits = int(text) - 1, self._digits + text
        else:
            self._back_to(self._editor).buffer.insert_text(text)

    def _paste(self, event: KeyPressEvent) -> None:
        if self._editor:
            self._back_to(self._editor).paste(event.data)
        else:
            self._search(self._query + _one_row(event.data))

    def _erase(self, _: KeyPressEvent) -> None:
        if self._editor:
            self._back_to(self._editor).buffer.delete_before_cursor()
        else:
            self._search(self._query[:-1])

    def _back_to(self, editor: Editor) -> Editor:
        """The person is writing, so their digits were text, and their next Enter is not meant for this."""
        editor.buffer.insert_text(self._digits)
        self.selected, self._digits = None, ""
        return editor

    def _search(self, query: str) -> None:
        if query != self._query:
            words = query.lower().split()
            self._shown = [
                o for o in self._options if all(word in f"{o.label} {o.detail} {o.keywords}".lower() for word in words)
            ]
            self._query, self.selected = query, 0

    def _draw(self) -> StyleAndTextTuples:
        rows: StyleAndTextTuples = [("bold", inert(self._title)), ("", f"  {self._query}"), ("[SetCursorPosition]", "")]
        visible = max(1, min(_VISIBLE, get_app().output.get_size().rows - _OTHER_ROWS))
        first = max(0, min((self.selected or 0) - visible // 2, len(self._shown) - visible))
        for at, option in enumerate(self._shown[first : first + visible], first):
            mark, style = ("›", "class:selected") if at == self.selected else (" ", "")
            number = f"{at + 1}. " if self.unbidden else ""
            rows += [("", "\n"), (style, f"{mark} {number}{_one_row(option.label)}")]
            rows += [("class:dim", f"  {_one_row(option.detail)}")] if option.detail else []
        return [*rows, ("class:dim", f"\n  {self._help(visible)}")]

    def _help(self, visible: int) -> str:
        if not self._shown:
            return "Nothing matches"
        parts = {
            f"{(self.selected or 0) + 1}/{len(self._shown)}": len(self._shown) > visible,
            "type to search": not self.unbidden and len(self._options) >= 5,
            "↑↓ and Enter choose": self._armed,
            f"Esc {self._back}": True,
            "your draft is kept": self._editor and self._editor.text,
        }
        return " · ".join(part for part, applies in parts.items() if applies)


class Line(Dialog[str]):
    def __init__(self, title: str, *, secret: bool = False) -> None:
        super().__init__()
        buffer = Buffer(multiline=False)
        self.keys.add("enter")(lambda _: self.settle(buffer.text.strip()))
        self.keys.add(Keys.BracketedPaste)(lambda event: buffer.insert_text(_one_row(event.data)))
        processors: list[Processor] = [*[PasswordProcessor("•")] * secret, BeforeInput("› ", "class:prompt")]
        control = BufferControl(buffer, input_processors=processors, key_bindings=self.keys)
        self.window = Window(control, wrap_lines=True, dont_extend_height=True)
        heading = Window(FormattedTextControl([("bold", inert(title))]), wrap_lines=True, dont_extend_height=True)
        self.container = HSplit([heading, self.window])


def _one_row(text: str) -> str:
    return inert(text).replace("\n", " ").replace("\t", " ")
