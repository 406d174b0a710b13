"""`--mode json`: every event on a line of its own, exactly as the journal has it."""

from rienda.core.events import Event
from rienda.core.text import to_json
from rienda.views.outlet import Outlet


class JsonView:
    def __init__(self, stdout: Outlet) -> None:
        self._stdout = stdout

    def __call__(self, event: Event) -> None:
        self._stdout.write(json_line(event))


def json_line(value: object) -> bytes:
    line = to_json(value)
    if not line.isascii():  # JSON allows these three in a string, but many readers take them for line ends
        for separator in "\x85\u2028\u2029":
            line = line.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return line + b"\n"
