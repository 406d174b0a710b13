"""The prompt's line, for the moment in which the editor loads. It shows what is typed, and edits nothing."""

import codecs
import contextlib
import os
import select
import signal
import termios
import threading
from collections.abc import Callable, Iterator
from importlib import import_module

PROMPT = "\u203a "
_BEGIN_PASTES, _END_PASTES = "\x1b[?2004h", "\x1b[?2004l"  # between them, the terminal marks a paste
_BACK_TO_TOP, _ERASE_DOWN = "\r\x1b[A", "\x1b[J"
_INPUT_MODES, _LOCAL_MODES = 0, 3  # their places among a terminal's attributes


def has_colour() -> bool:
    return not os.environ.get("NO_COLOR")


@contextlib.contextmanager
def prelude(editor: str) -> Iterator[Callable[[], str]]:
    """Imports the module `editor` behind the line, and holds the terminal's modes until the block ends.

    It gives the function that the editor calls as it takes over. That returns the keys which were read, and leaves the
    cursor where the editor's first frame will cover the line.
    """
    modes, unechoed = termios.tcgetattr(0), termios.tcgetattr(0)
    unechoed[_INPUT_MODES] &= ~termios.ICRNL
    unechoed[_LOCAL_MODES] &= ~(termios.ECHO | termios.ICANON)
    line = _Line()

    def restore() -> None:
        with contextlib.suppress(OSError, termios.error):  # the terminal has gone
            if line.is_open:
                line.hand_over()
                _show(_ERASE_DOWN + _END_PASTES)
            termios.tcsetattr(0, termios.TCSANOW, modes)

    def leave(*_: object) -> None:
        """Raises nothing, since an import may swallow a KeyboardInterrupt or turn it into another error."""
        restore()
        os._exit(130)

    try:
        _on_interrupt(signal.default_int_handler)  # a signal's default would leave the terminal without echo
        termios.tcsetattr(0, termios.TCSANOW, unechoed)
        line.open()
        _on_interrupt(leave)
        import_module(editor)
        _on_interrupt(signal.default_int_handler)
        yield line.hand_over
    finally:
        restore()


def _on_interrupt(handler: Callable[..., object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)


class _Line:
    def __init__(self) -> None:
        self.is_open, self._keys = False, ""
        self._room = os.get_terminal_size().columns // 2 - len(PROMPT)  # a character may be two columns wide
        self._woken, self._waking = os.pipe()
        self._echoing = threading.Thread(target=self._echo, daemon=True)

    def open(self) -> None:
        self.is_open = True
        _show(f"{_BEGIN_PASTES}\r\n\x1b[1{';36' * has_colour()}m{PROMPT}\x1b[0m")
        self._echoing.start()

    def _echo(self) -> None:
        """A byte at a time, so that all which follows an editing key, or a full line, waits for the editor."""
        decode = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
        with contextlib.suppress(OSError):
            while len(self._keys) < self._room and 0 in select.select([0, self._woken], [], [])[0]:
                self._keys += (key := decode(byte := os.read(0, 1)))
                if not (byte and key.isprintable()):
                    return
                _show(key)

    def hand_over(self) -> str:
        self.is_open = False
        os.close(self._waking)
        if self._echoing.is_alive():  # an interrupt may have come before it began
            self._echoing.join()
        os.close(self._woken)
        _show(_BACK_TO_TOP)
        return self._keys


def _show(text: str) -> None:
    os.write(1, text.encode())
