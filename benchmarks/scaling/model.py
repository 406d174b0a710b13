"""The tests' provider, for long runs: it neither parses nor keeps the requests, and it can write a summary."""

import ssl

from support import provider
from support.provider import Call, Say, Stream

LAST = "FINISHED"
PROSE = "I will read **the next part** of `cart.py`, because:\n\n- the total is wrong\n- the coupon counts twice\n\n"


class Model(provider.Provider):
    """A step is text, a Call, a Say or a Stream. `last` is the latest request's body."""

    def __init__(self, authority=None):
        if tls := authority and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER):
            authority.issue_cert("127.0.0.1").configure_cert(tls)
        super().__init__(tls)
        self.RequestHandlerClass, self.last, self.models = _Handler, b"", ["scripted"]
        self.url = self.url.replace("http", "https") if tls else self.url
        self.play()

    def play(self, *steps):
        self.steps = iter(steps)


class _Handler(provider._Handler):
    def do_POST(self):  # noqa: N802
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/api/show":
            return self._fail(provider.Fail(200, "{}"))
        self.server.last = body
        step = PROSE * 10 if b"<summary-so-far>" in body[:4000] else next(self.server.steps, LAST)
        if isinstance(step, str | Call):
            step = Say(step) if isinstance(step, str) else Say(calls=[step])
        if isinstance(step, Say):  # a true count, so that a long session is compacted as it would be
            step = Stream(provider.chat_frames(Say(step.text, step.calls, tokens=(len(body) // 4, 50))))
        return self._stream(step)
