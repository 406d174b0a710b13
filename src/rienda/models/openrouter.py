"""OpenRouter's sign-in: OAuth with PKCE, which ends in an ordinary key."""

import asyncio
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Callable
from contextlib import closing, suppress
from hashlib import sha256
from urllib.parse import parse_qs, urlencode, urljoin

from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.models.providers import PROVIDERS
from rienda.models.transport import Client

_PATIENCE_SECONDS, _EXCHANGE_SECONDS = 600, 30


class _Granted(Value):
    key: str


async def sign_in(visit: Callable[[str], None]) -> str:
    """Has the person `visit` a page, and returns the key that they grant there."""
    api, verifier = PROVIDERS["openrouter"].base_url, secrets.token_urlsafe(48)
    challenge = urlsafe_b64encode(sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    method = {"code_challenge_method": "S256"}

    def send_to_page(callback: str) -> None:
        visit(urljoin(api, "/auth?" + urlencode({"callback_url": callback, "code_challenge": challenge, **method})))

    proof = {"code": await _receive_code(send_to_page), "code_verifier": verifier, **method}
    with closing(Client(api, {})) as client:
        if granted := await client.probe("/auth/keys", _Granted, proof, _EXCHANGE_SECONDS):
            return granted.key
    raise RiendaError(f"{client.host} gave no key for the sign-in; try again, or paste one: rienda login openrouter")


async def _receive_code(on_listening: Callable[[str], None]) -> str:
    """Listens on loopback, at a path that no other page can guess, for the browser to come back."""
    path, codes = f"/{secrets.token_urlsafe(24)}", asyncio.Queue[str]()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
            target = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").partition(" ")[2].partition(" ")[0]
            asked, _, query = target.partition("?")
            status, text = ("200 OK", "You can go back to rienda.") if asked == path else ("404 Not Found", "")
            writer.write(f"HTTP/1.0 {status}\r\ncontent-type: text/plain\r\n\r\n{text}".encode())
            if asked == path:
                codes.put_nowait(parse_qs(query).get("code", [""])[0])

    with closing(await asyncio.start_server(answer, "127.0.0.1", 0)) as server:
        on_listening(f"http://localhost:{server.sockets[0].getsockname()[1]}{path}")
        with suppress(TimeoutError):
            if code := await asyncio.wait_for(codes.get(), _PATIENCE_SECONDS):
                return code
    raise RiendaError("the sign-in was not completed")
