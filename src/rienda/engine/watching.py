"""Shows a reply to the `stream` handlers as it arrives, and lets them stop it."""

from collections.abc import Callable, Sequence

from rienda.core.events import Value
from rienda.core.messages import Call, Part
from rienda.engine.hooks import Hooks


class Fragment(Value):
    """The next piece of the reply's text or, with a `tool`, of the JSON arguments of the call numbered `part`.

    Not every wire streams arguments, so once the reply is whole each call comes again in one piece, as a new `part`.
    """

    text: str
    tool: str = ""
    part: int = 0
    last: bool = False


class Retry(Value):
    """Returned by a watcher to void the reply. The person is told `reason`, and the model `message`."""

    reason: str
    message: str


Watcher = Callable[[Fragment], Retry | None]


class Stopped(Exception):
    """Raised through the wire, which closes its connection on the way."""

    def __init__(self, retry: Retry) -> None:
        self.retry = retry


class Watch:
    """For one attempt at a reply. A watcher that fails is named, and sees no more of it."""

    def __init__(self, hooks: Hooks, *, active: bool) -> None:
        self._hooks, self._parts = hooks, 0
        self._watchers: list[Watcher] = []
        for handler in hooks.handlers["stream"] if active else ():
            try:
                self._watchers.append(handler())
            except Exception as error:
                hooks.report("stream", handler, error)

    def text(self, text: str) -> None:
        if self._watchers:
            self._show(Fragment(text))

    def arguments(self, index: int, tool: str, text: str) -> None:
        if self._watchers and tool:
            self._parts = max(self._parts, index + 1)
            self._show(Fragment(text, tool, index + 1))

    def finish(self, parts: Sequence[Part]) -> None:
        if self._watchers:
            self._show(Fragment("", last=True))
            for number, call in enumerate((part for part in parts if isinstance(part, Call)), self._parts + 1):
                self._show(Fragment(call.arguments, call.name, number, last=True))

    def _show(self, fragment: Fragment) -> None:
        for watcher in tuple(self._watchers):
            try:
                answer = watcher(fragment)
            except Exception as error:
                self._watchers.remove(watcher)
                self._hooks.report("stream", watcher, error)
                continue
            if isinstance(answer, Retry):
                self._watchers.clear()  # the wire may still announce what it holds
                raise Stopped(answer)
