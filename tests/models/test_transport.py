"""Connections, certificates and proxies. Every peer is a server that the test starts."""

import asyncio
import contextlib
import ssl
import threading
from base64 import b64encode

import pytest
import trustme
from models.wires import CHAT, agent, as_bytes, ask, until
from support.provider import Call, Drop, Hold, Provider, Say

from rienda.core.errors import UsageError
from rienda.models import transport

NAME = "model.test"  # only the test's proxy knows where this is


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def trusting(authority, tmp_path, monkeypatch):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))


@pytest.fixture
def secure(authority, provider, monkeypatch):
    authority.issue_cert("127.0.0.1", NAME).configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    server = Provider(tls=context)
    monkeypatch.setenv("OPENAI_BASE_URL", f"https://127.0.0.1:{server.server_port}/v1")
    transport._tls.cache_clear()
    yield server
    transport._tls.cache_clear()
    server.close()


@contextlib.asynccontextmanager
async def listening(handle, tls=None):
    async def serve(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            await handle(reader, writer)

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


def proxy_to(server, heads, answer=b"200 Connected", tls=None):
    """Sends everything to `server`, and keeps the first head of each connection in `heads`."""

    async def copy(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def handle(reader, writer):
        heads.append((head := await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.server_port)
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 %s\r\n\r\n" % answer)
        else:
            far_writer.write(head)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    return listening(handle, tls)


async def two_runs(model, between=lambda: None):
    async with agent(model, limits={"retries": 0}) as running:
        first = await running.run("One.")
        await asyncio.sleep(0.05)  # for the last bytes of the body, which follow the reply's end
        between()
        return first.text, (await running.run("Two.")).text


async def test_the_connection_is_kept_between_requests(provider, wire):
    provider.play(*["Done."] * 20)
    async with agent(wire.model) as running:
        while len({request.port for request in provider.requests}) == len(provider.requests):
            assert (await running.run("Go.")).text == "Done."
            await asyncio.sleep(0.02)


async def test_a_kept_connection_that_the_server_closes_is_no_failure(provider, wire):
    provider.play("One.", lambda request: Drop() if request.port == provider.requests[0].port else "Two.", "Two.")
    assert await two_runs(wire.model) == ("One.", "Two.")


async def test_a_connection_that_was_quiet_for_long_is_not_trusted(provider, monkeypatch):
    provider.play("One.", "Two.")
    await two_runs(CHAT.model, lambda: monkeypatch.setattr(transport, "_KEEP_SECONDS", 0))
    assert provider.requests[0].port != provider.requests[1].port


@pytest.mark.parametrize(
    "head",
    [b"HTTP/1.0 200 OK\r\n\r\n", b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nconnection: close\r\n\r\n"],
)
async def test_a_body_may_end_with_its_connection(provider, monkeypatch, head):
    async def answer(reader, writer):
        await reader.readuntil(b"]}")
        writer.write(head + as_bytes(CHAT.frames(Say("Done."))[:-1]))
        writer.write_eof()
        await reader.read()

    async with listening(answer) as address:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{address}")
        assert await two_runs(CHAT.model) == ("Done.", "Done.")


async def test_a_server_that_speaks_no_http_is_an_error(provider, monkeypatch):
    async def greet(reader, writer):
        writer.write(b"220 mail service ready\r\n")
        await reader.read()

    async with listening(greet) as address:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{address}")
        assert "without an HTTP reply" in (await ask(CHAT.model, limits={"retries": 0})).result.reason


async def test_a_closed_port_is_named_after_a_few_tries(closed_port):
    played = await ask("ollama/m")
    assert f"cannot connect to 127.0.0.1:{closed_port}: Connection refused" in played.result.reason
    assert len(played.of("request_failed")) == 4


async def test_an_untrusted_certificate_is_refused_at_once(secure):
    played = await ask(CHAT.model)
    assert (played.result.status, len(played.of("request_failed")), secure.requests) == ("error", 1, [])
    assert "SSL_CERT_FILE" in played.result.reason


async def test_ssl_cert_file_names_the_authorities(secure, trusting):
    secure.play(Call("note", {"text": "a" * 300_000}), "Done.")
    assert (await ask(CHAT.model)).result.text == "Done."


async def test_a_server_that_hangs_up_while_the_authorities_load_is_named_at_once(monkeypatch):
    hung_up = threading.Event()

    async def hang_up(reader, writer):
        writer.write_eof()
        await reader.read()
        hung_up.set()

    monkeypatch.setattr(transport, "_tls", lambda: hung_up.wait(30) and ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    async with listening(hang_up) as address:
        with pytest.raises(transport.Unreachable, match="it closed the connection"):
            async with transport.Client(f"https://{address}", {}).request("/", None, 30):
                pass


async def test_plain_http_goes_to_the_proxy_with_its_password(provider, monkeypatch):
    provider.play("Done.")
    async with proxy_to(provider, heads := []) as address:
        monkeypatch.setenv("http_proxy", f"http://me:p%40ss@{address}")
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{NAME}/v1/?version=2")
        assert (await ask(CHAT.model)).result.text == "Done."
    assert heads[0].startswith(f"POST http://{NAME}/v1/chat/completions?version=2 ")
    assert f"proxy-authorization: Basic {b64encode(b'me:p@ss').decode()}\r\n" in heads[0]


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "all_proxy"])
async def test_https_is_tunnelled_and_neither_side_sees_the_other_s_secret(secure, trusting, monkeypatch, variable):
    secure.play("One.", "Two.")
    async with proxy_to(secure, heads := []) as address:
        monkeypatch.setenv(variable, f"me:pass@{address}")
        monkeypatch.setenv("OPENAI_BASE_URL", f"https://{NAME}/v1")
        assert await two_runs(CHAT.model) == ("One.", "Two.")
    assert heads[0].startswith(f"CONNECT {NAME}:443 ")
    assert ("proxy-authorization" in heads[0], "openai-key" in heads[0]) == (True, False)
    assert "proxy-authorization" not in secure.requests[0].headers


async def test_the_proxy_itself_may_speak_tls(authority, secure, trusting, monkeypatch):
    authority.issue_cert("127.0.0.1").configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    secure.play("One.", "Two.")
    async with proxy_to(secure, heads := [], tls=tls) as address:
        monkeypatch.setenv("HTTPS_PROXY", f"https://{address}")
        monkeypatch.setenv("OPENAI_BASE_URL", f"https://{NAME}/v1")
        assert await two_runs(CHAT.model) == ("One.", "Two.")
    assert heads[0].startswith(f"CONNECT {NAME}:443 ")


async def test_an_abort_closes_a_tunnel(secure, trusting, monkeypatch):
    secure.play(held := Hold())
    async with proxy_to(secure, []) as address:
        monkeypatch.setenv("HTTPS_PROXY", address)
        monkeypatch.setenv("OPENAI_BASE_URL", f"https://{NAME}/v1")
        async with agent(CHAT.model) as running:
            run = asyncio.create_task(running.run("Go."))
            await until(lambda: secure.requests)
            running.abort()
            await until(held.hung_up.is_set)
            assert (await run).status == "aborted"


@pytest.mark.parametrize(
    ("name", "answer", "shown"),
    [("other.test", b"200 Connected", "not valid for 'other.test'"), (NAME, b"407 Who", "it answered 407")],
)
async def test_a_tunnel_that_fails_says_why(secure, trusting, monkeypatch, name, answer, shown):
    async with proxy_to(secure, [], answer) as address:
        monkeypatch.setenv("HTTPS_PROXY", address)
        monkeypatch.setenv("OPENAI_BASE_URL", f"https://{name}/v1")
        assert shown in (await ask(CHAT.model, limits={"retries": 0})).result.reason
    assert secure.requests == []


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [(NAME, "a.test, .test", False), (NAME, "*", False), (NAME, "other.test", True), ("127.0.0.1", "", False)],
)
async def test_no_proxy_and_loopback_go_direct(provider, monkeypatch, host, no_proxy, proxied):
    provider.play("Done.")
    loop = asyncio.get_running_loop()
    resolve = loop.getaddrinfo
    monkeypatch.setattr(loop, "getaddrinfo", lambda _, port, **options: resolve("127.0.0.1", port, **options))
    async with proxy_to(provider, heads := []) as address:
        monkeypatch.setenv("HTTP_PROXY", address)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{host}:{provider.server_port}/v1")
        assert (await ask(CHAT.model)).result.text == "Done."
    assert bool(heads) == proxied


async def test_a_socks_proxy_is_refused_by_name(provider, monkeypatch, closed_port):
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{closed_port}")
    monkeypatch.setenv("OPENAI_BASE_URL", f"https://{NAME}/v1")
    with pytest.raises(UsageError, match="the proxy 'socks5"):
        await ask(CHAT.model)


@pytest.mark.parametrize("url", ["model.test/v1", "ftp://a.test", "http://a.test:x", "http://a..test", "http://[::1"])
async def test_a_malformed_address_is_refused(provider, monkeypatch, url):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    with pytest.raises(UsageError, match="is not a valid http"):
        await ask(CHAT.model)


@pytest.mark.parametrize("key", ["secret\r\nx-more: 1", "secret\nmore", "“secret”"])
async def test_a_key_that_cannot_be_a_header_is_refused_without_showing_it(provider, wire, monkeypatch, key):
    monkeypatch.setenv(f"{wire.model.partition('/')[0].upper()}_API_KEY", key)
    with pytest.raises(UsageError, match="check the key") as refusal:
        await ask(wire.model)
    assert "secret" not in str(refusal.value)


async def test_a_key_saved_with_a_line_ending_works(provider, monkeypatch):
    provider.play("Done.")
    monkeypatch.setenv("OPENAI_API_KEY", " secret\r\n")
    await ask(CHAT.model)
    assert provider.requests[0].headers["authorization"] == "Bearer secret"


async def test_a_second_response_in_the_same_read_is_no_part_of_the_first():
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"".join(b"HTTP/1.1 %d A\r\ncontent-length: 3\r\n\r\n%d" % (code, code) for code in (200, 500)))
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        client = transport.Client(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", {})
        async with client.request("/", None, 60) as response:
            assert (response.status, await response.read_all()) == (200, b"200")
        assert not response.reusable
