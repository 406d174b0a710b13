"""The two kinds of question that take the editor's place: a choice, and a line of text."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import AnyContainer, BufferControl, FormattedTextControl, HSplit, Window
from prompt_toolkit.layout.processors import BeforeInput, PasswordProcessor, Processor

from rienda.core.text import inert

T = TypeVar("T")

_VISIBLE = 10


class Option(NamedTuple, Generic[T]):
    value: T
    label: str
    detail: str = ""
    keywords: str = ""  # searched, but not shown


class Dialog(Generic[T]):
    """`answer` is None if the person backs out."""

    container: AnyContainer
    window: Window

    def __init__(self) -> None:
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self.keys = KeyBindings()
        for key in ("escape", "c-c"):
            self.keys.add(key)(lambda _: self.settle(None))

    def settle(self, value: T | None) -> None:
        if not self.answer.done():
            self.answer.set_result(value)


class Choice(Dialog[T]):
    """Typing narrows the options, unless `on_typing` takes it. No letter ever chooses: only Enter does."""

    def __init__(
        self,
        title: str,
        options: Sequence[Option[T]],
        *,
        selected: int | None = 0,
        on_typing: Callable[[str], None] | None = None,
        back: str = "cancels",
    ) -> None:
        super().__init__()
        self._title, self._options, self._on_typing, self._back = title, options, on_typing, back
        self._shown, self._query = list(options), ""
        self.selected = selected
        control = FormattedTextControl(self._draw, focusable=True, key_bindings=self.keys, show_cursor=not on_typing)
        self.container = self.window = Window(control, wrap_lines=bool(on_typing), dont_extend_height=True)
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
        self.keys.add("backspace")(lambda _: self._search(self._query[:-1]))
        self.keys.add(Keys.Any)(self._type)
        self.keys.add(Keys.BracketedPaste)(self._type)

    def _move(self, step: int) -> None:
        self.selected = 0 if self.selected is None else max(0, min(len(self._shown) - 1, self.selected + step))

    def _choose(self, _: KeyPressEvent) -> None:
        if self.selected is not None and self._shown:
            self.settle(self._shown[self.selected].value)

    def _type(self, event: KeyPressEvent) -> None:
        if (len(event.data) == 1 and not event.data.isprintable()) or event.data.startswith("\x1b"):
            return
        if self._on_typing is None:
            self._search(self._query + _one_row(event.data))
        elif self.selected is not None and event.data in map(str, range(1, len(self._options) + 1)):
            self.selected = int(event.data) - 1
        else:  # the person is still writing, so their next Enter is not meant for this
            self.selected = None
            self._on_typing(event.data)

    def _search(self, query: str) -> None:
        if query != self._query:
            words = query.lower().split()
            self._shown = [
                o for o in self._options if all(word in f"{o.label} {o.detail} {o.keywords}".lower() for word in words)
            ]
            self._query, self.selected = query, 0

    def _draw(self) -> StyleAndTextTuples:
        rows: StyleAndTextTuples = [("bold", inert(self._title)), ("", f"  {self._query}"), ("[SetCursorPosition]", "")]
        first = max(0, min((self.selected or 0) - _VISIBLE // 2, len(self._shown) - _VISIBLE))
        for at, option in enumerate(self._shown[first : first + _VISIBLE], first):
            mark, style = ("›", "class:selected") if at == self.selected else (" ", "")
            number = f"{at + 1}. " if self._on_typing else ""
            rows += [("", "\n"), (style, f"{mark} {number}{_one_row(option.label)}")]
            rows += [("class:dim", f"  {_one_row(option.detail)}")] if option.detail else []
        position = f"{(self.selected or 0) + 1}/{len(self._shown)} · " if len(self._shown) > _VISIBLE else ""
        searching = "" if self._on_typing or len(self._options) < 5 else "type to search · "
        help = f"{position}{searching}↑↓ and Enter choose · Esc {self._back}" if self._shown else "Nothing matches"
        return [*rows, ("class:dim", f"\n  {help}")]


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
