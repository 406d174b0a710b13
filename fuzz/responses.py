"""Any split of an HTTP response gives the same status and body, and an error's body gives a ModelError."""

from rienda.models.contract import ModelError
from rienda.models.failures import http_failure
from rienda.models.transport import Response

_HEADS = [f"HTTP/1.{version} {status} A\r\n" for version in (1, 0) for status in (200, 100, 101, 204, 302, 429)]
WORDS = [
    *_HEADS,
    *("content-length: 2\r\n", "content-length: ", "transfer-encoding: chunked\r\n", "connection: close\r\n"),
    *("retry-after: ", "retry-after-ms: ", "x-should-retry: true\r\n", "Wed, 21 Oct ", "2015 ", "07:28:00 ", "GMT"),
    *("\r\n", "\r\n\r\n", "2\r\nab\r\n", "0\r\n\r\n", "0", "1", "9999", "-", "+", ".", ":", " ", "ab", "\xff"),
    *('{"error":', '{"message":', "[", "]", "}", '"', '"retryDelay": "'),
]


class Wire:
    """Like asyncio's transport, it delivers nothing once it is aborted."""

    is_open, write = True, len

    def abort(self):
        self.is_open = False


def received(pieces):
    response, wire = Response(), Wire()
    response.connection_made(wire)
    response.send(b"", 1)
    for piece in pieces:
        if wire.is_open:
            response.data_received(piece)
    response.connection_lost(None)
    try:
        response.read_all().send(None)  # all has arrived, so it must end without waiting
    except StopIteration as end:
        return response.status, response.status and response.headers, end.value
    raise AssertionError("it waits on a closed connection")


def check(source):
    data = source.pick(_HEADS).encode() + source.bytes()
    status, headers, body = whole = received([data])
    assert received(source.split(data)) == whole
    if status:
        error = http_failure(status, headers, body, "the key")
        assert isinstance(error, ModelError)
        assert error.retry_after is None or error.retry_after >= 0
