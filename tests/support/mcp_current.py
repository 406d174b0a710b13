"""An MCP server on the SDK, so of the current protocol. Run as a program, it speaks over standard input and output."""

import base64
import contextlib
import hashlib
import io
import socket
import threading
from urllib.parse import urlencode

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from PIL import Image as Pillow
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse
from starlette.routing import Route


def build():
    server = MCPServer("current", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool()
    def draw() -> Image:
        Pillow.new("RGB", (3_000, 30), "red").save(buffer := io.BytesIO(), "PNG")
        return Image(data=buffer.getvalue(), format="png")

    @server.tool()
    async def grow(context: Context) -> str:
        server.add_tool(lambda: "new", name="grown")
        await context.notify_tools_changed()
        return "grew"

    @server.resource("notes://today", description="What to do")
    def today() -> str:
        return "Buy milk."

    return server


class Issuer:
    """An OAuth authorization server that says yes to everyone, in front of an MCP server that needs its tokens."""

    def __init__(self, app, url):
        self._app, self.url, self._challenge = app, url, None
        self.valid, self.grants = set(), []
        endpoints = {f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token", "registration")}
        about = {"issuer": url, "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
        resource = {"resource": f"{url}/mcp", "authorization_servers": [url]}
        routes = [
            Route("/.well-known/oauth-protected-resource/mcp", lambda _: JSONResponse(resource)),
            Route("/.well-known/oauth-authorization-server", lambda _: JSONResponse(about | endpoints)),
            Route("/registration", self._register, methods=["POST"]),
            Route("/authorization", self._authorize),
            Route("/token", self._token, methods=["POST"]),
        ]
        self._routes = Starlette(routes=routes)

    async def __call__(self, scope, receive, send):
        if scope.get("path", "/mcp") != "/mcp":
            app = self._routes
        elif "headers" not in scope or dict(scope["headers"]).get(b"authorization", b"")[7:].decode() in self.valid:
            app = self._app
        else:
            challenge = f'Bearer resource_metadata="{self.url}/.well-known/oauth-protected-resource/mcp"'
            app = JSONResponse({}, 401, {"WWW-Authenticate": challenge})
        await app(scope, receive, send)

    async def _register(self, request):
        return JSONResponse({**await request.json(), "client_id": "client"}, 201)

    def _authorize(self, request):
        given = request.query_params
        self._challenge = given["code_challenge"]
        return RedirectResponse(f"{given['redirect_uri']}?{urlencode({'code': 'c', 'state': given['state']})}")

    async def _token(self, request):
        self.grants.append(form := dict(await request.form()))
        if form["grant_type"] == "authorization_code":
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            assert base64.urlsafe_b64encode(digest).decode().rstrip("=") == self._challenge
        self.valid.add(token := f"token-{len(self.grants)}")
        return JSONResponse({"access_token": token, "token_type": "Bearer", "refresh_token": "r", "expires_in": 600})


@contextlib.contextmanager
def serving(make_app):
    """Serves `make_app(url)` on loopback, and gives the URL and the app."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        app = make_app(url := f"http://127.0.0.1:{listener.getsockname()[1]}")
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            yield url, app
        finally:
            server.should_exit = True
            thread.join()


if __name__ == "__main__":
    build().run()
