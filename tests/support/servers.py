"""Servers on loopback for the sandbox to reach, and made-up names for them."""

import contextlib
import select
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(self)
        self.server.answer(self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_CONNECT = do_GET  # noqa: N815

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"content_length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


def serve_in_a_thread(server):
    """Returns what stops it. `serve_forever` would have to poll for that."""
    stopped, stopper = socket.socketpair()

    def serve():
        while stopped not in select.select([server, stopped], [], [])[0]:
            server.handle_request()

    def stop():
        stopper.close()
        thread.join()
        stopped.close()

    (thread := threading.Thread(target=serve, daemon=True)).start()
    return stop


@contextlib.contextmanager
def serving(server):
    with server:
        stop = serve_in_a_thread(server)
        try:
            yield server
        finally:
            stop()


def web_server(answer=lambda request: request.reply(b"hello"), tls=None):
    """It has a `port`, and keeps its `requests`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.answer, server.requests, server.port = answer, [], server.server_address[1]
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    return serving(server)


def unix_greeter(path):
    class Greet(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"hello from " + path.name.encode())

    return serving(socketserver.UnixStreamServer(str(path), Greet))


def act_as_proxy(request):
    """An upstream proxy that finds every name on loopback."""
    if request.command != "CONNECT":
        return request.reply(b"proxied " + request.path.encode())
    request.close_connection = True
    with socket.create_connection(("127.0.0.1", urlsplit(f"//{request.path}").port)) as onward:
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        back = threading.Thread(target=_copy, args=(onward, request.connection))
        back.start()
        _copy(request.connection, onward)
        back.join()
    return None


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
