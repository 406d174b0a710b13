"""A stand-in for the Hugging Face hub, as far as a download needs one."""

import contextlib
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rienda.models import embedded

FILE = f"/{embedded.DEFAULT_REPOSITORY}/resolve/main/{embedded.DEFAULT_FILE}"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.server.asked.append(self.path)
        data = self.server.files.get(self.path, b"")
        self.send_response(200 if data else 404)
        self.send_header("x-repo-commit", "a" * 40)
        self.send_header("etag", sha256(data).hexdigest())
        self.send_header("content-length", len(data))
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@contextlib.contextmanager
def serving_hub(files):
    """`files` has the content at each path. The server's `asked` lists the paths that were asked for."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.asked, server.files, server.url = [], files, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
