"""What the web pages share: the server and its guard, event streams and Markdown."""

import asyncio
import contextlib
import socket
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.web import ask, connect

from rienda.core.errors import UsageError
from rienda.web.markdown import markdown_html
from rienda.web.tokens import bearer_token, new_token, same_token


@pytest.fixture
def serve():
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route

    from rienda.web.assets import asset_routes
    from rienda.web.events import EventStream, frame
    from rienda.web.server import serving

    async def echo(request):
        return Response(await request.body())

    async def endless():
        try:
            yield frame({"text": "one\n\ntwo"}, "7")
            await asyncio.Event().wait()
        finally:
            start.stream_closed.set()

    def start(**options):
        routes = [Route("/echo", echo, methods=["POST"]), Route("/events", lambda _: EventStream(endless()))]
        return serving(Starlette(routes=routes + asset_routes("rienda.web")), **options)

    start.stream_closed = asyncio.Event()
    return start


async def test_idle_connections_make_room_and_an_endless_head_is_cut(serve, monkeypatch):
    async def is_cut(reader):
        with contextlib.suppress(ConnectionError):
            return await asyncio.wait_for(reader.read(), 60) == b""
        return True

    monkeypatch.setattr("rienda.web.connections.MOST_CONNECTIONS", 4)
    async with serve() as site, connect(site.port, "/events") as stream:
        await stream.next()
        idle = [await asyncio.open_connection("127.0.0.1", site.port) for _ in range(8)]
        assert (await ask(site.port, "/echo", b"x" * 200_000)).body == b"x" * 200_000
        assert all([await is_cut(reader) for reader, _ in idle[:6]])
        assert not idle[-1][0].at_eof()
        idle[-1][1].write(b"GET / HTTP/1.1\r\nCookie: " + b"x" * 100_000)
        assert await is_cut(idle[-1][0])
        assert not serve.stream_closed.is_set()
        for _, writer in idle:
            writer.close()


async def test_the_guard_admits_only_this_servers_names_and_pages(serve):
    async with serve(url="https://Laptop.tail.test/", max_body=10) as site:
        assert site.url == "https://Laptop.tail.test"
        own = f"127.0.0.1:{site.port}"
        for headers, status in [
            ({}, 200),
            ({"Origin": f"http://{own}"}, 200),
            ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # through `ssh -L`
            ({"Host": "[::1]:9000"}, 200),
            ({"Host": "laptop.tail.test", "Origin": "https://laptop.tail.test"}, 200),
            ({"Host": "other.test", "Origin": "http://other.test"}, 421),
            ({"Host": "localhost.other.test"}, 421),
            ({"Host": "[broken"}, 421),
            ({"Host": ""}, 421),
            ({"Origin": "http://other.test"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
        ]:
            reply = await ask(site.port, "/echo", b"0123456789", headers)
            assert reply.status == status, headers
            assert (reply.body == b"0123456789") == (status == 200)
            assert "default-src 'none'; script-src 'self'" in reply.headers["content-security-policy"]
        assert (await ask(site.port, "/echo", b"0123456789!")).status == 413
        assert (await ask(site.port, "/echo", iter([b"unsized"]))).status == 411
        for _ in range(2):
            sheet = await ask(site.port, "/base.css")
            assert sheet.headers.get_all("x-content-type-options") == ["nosniff"]
            assert sheet.headers["content-type"] == "text/css; charset=utf-8"
        assert (await ask(site.port, "/server.py")).status == 404


async def test_a_stream_is_closed_when_its_reader_leaves_and_when_the_server_stops(serve):
    async with serve() as site:
        assert site.url == f"http://127.0.0.1:{site.port}"
        async with connect(site.port, "/events") as stream:
            assert await stream.next() == ("7", {"text": "one\n\ntwo"})
        await serve.stream_closed.wait()
    serve.stream_closed.clear()
    async with contextlib.AsyncExitStack() as outliving:
        async with serve(port=site.port):
            stream = await outliving.enter_async_context(connect(site.port, "/events"))
            await stream.next()
        assert serve.stream_closed.is_set()
        assert await stream.next() is None


async def test_a_server_that_cannot_start_says_why(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, reason in [
            ({"port": taken.getsockname()[1]}, "Address already in use"),
            ({"port": 70000}, "not a port"),
            ({"url": "laptop.test"}, "not a server's address"),
            ({"url": "https://laptop.test/rienda"}, "without a path"),
        ]:
            with pytest.raises(UsageError, match=reason):
                await serve(**options).__aenter__()


def test_tokens():
    token = new_token()
    assert same_token(bearer_token({"authorization": f"Bearer {token}"}), token)
    assert not any(same_token(given, token) for given in (new_token(), token[:-1], "", "é"))
    assert not same_token(bearer_token({}), "")


PIECES = ["<script>", "<img src=x onerror=y>", "![a](", "[a](", "javascript:b", "data:image/png;c", "/api", ")", '"']
PIECES += ["https://a.test/", "<", ">", "\n", "```", " ", "|a|\n|-:|\n", "&#106;", "\ud800", "\x1b[2J", "[a]: ", "[a]"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_markdown_loads_and_runs_nothing(text):
    class Checker(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag in "p a pre code blockquote table thead tbody tr th td br".split()
            assert dict(attributes).keys() <= {"href", "target", "rel", "title", "class", "align"}
            assert dict(attributes).get("href", "https://").startswith("https://")

    Checker().feed(markdown_html(text).encode().decode())


def test_markdown_keeps_links_and_alignment():
    assert '!<a href="https://a.test/p.png" target="_blank" rel="noopener noreferrer">a</a>' in markdown_html(
        "![a](https://a.test/p.png)"
    )
    assert '<th align="right">a</th>' in markdown_html("|a|\n|-:|\n")
