"""The program behind `fetch`. It runs in the sandbox, so each hop leaves by the proxy and is judged there."""

import contextlib
import json
import os
import re
import sys
import threading
import urllib.request
import zlib
from base64 import b64encode
from collections.abc import Callable
from http.client import HTTPException, HTTPResponse
from http.cookiejar import CookieJar
from urllib.parse import quote, unquote, urljoin, urlsplit

from rienda import __version__
from rienda.batteries.fetch.content import MOST_BYTES, TOO_LARGE, Unreadable, is_binary, readable

_MOST_HOPS = 10
_HEADERS = {
    "User-Agent": f"rienda/{__version__}",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "Accept-Encoding": "gzip",
}
_FROM_THE_PROXY = re.compile(r"\(rienda's sandbox\): (.*)")


def fetch(url: str, raw: bool, announce: Callable[[str], None] = lambda _: None) -> tuple[str, bool]:
    """What the model is told, and whether that is an error. A redirect is followed once `announce` has returned."""
    opener, asked = _opener(), url
    try:
        for _ in range(_MOST_HOPS):
            response: HTTPResponse = opener.open(_request(url))
            if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                return _answer(response, url, asked, raw)
            response.close()
            url = urljoin(url, _escaped(response.headers["Location"].encode("latin-1")))
            if urlsplit(url).scheme not in ("http", "https"):
                raise Unreadable("only http and https are followed")
            announce(_request(url).full_url)
        raise Unreadable(f"it redirects {_MOST_HOPS} times or more")
    except (Unreadable, OSError, HTTPException, ValueError, zlib.error) as error:
        cause = str(getattr(error, "reason", error))
        name = url if url == asked else f"{asked} leads to {url}, which"
        return f"{name} cannot be fetched: {(_refusal(cause) or cause).rstrip('.')}.", True


def _opener() -> urllib.request.OpenerDirector:
    """Unlike the default one, it opens no file and follows no redirect. Cookies last from one hop to the next."""
    opener = urllib.request.OpenerDirector()
    for handler in (urllib.request.ProxyHandler(), urllib.request.HTTPHandler(), urllib.request.HTTPSHandler()):
        opener.add_handler(handler)
    opener.add_handler(urllib.request.HTTPCookieProcessor(CookieJar()))
    return opener


def _request(url: str) -> urllib.request.Request:
    parts, headers = urlsplit(url), dict(_HEADERS)
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = f"Basic {b64encode(unquote(login).encode()).decode()}"
    plain = parts._replace(netloc=host.encode("idna").decode(), path=parts.path or "/", fragment="")
    return urllib.request.Request(_escaped(plain.geturl().encode()), headers=headers)


def _escaped(url: bytes) -> str:
    return quote(url, safe="%/:?#[]@!$&'()*+,;=")


def _refusal(status_line: str) -> str:
    found = _FROM_THE_PROXY.search(status_line)
    return found[1].encode("latin-1", "replace").decode(errors="replace") if found else ""


def _answer(response: HTTPResponse, url: str, asked: str, raw: bool) -> tuple[str, bool]:
    if _refusal(response.reason):
        raise Unreadable(response.reason)
    kind = response.headers.get_content_type() if "Content-Type" in response.headers else ""
    if is_binary(kind):
        raise Unreadable(f"it is {kind}, not text. To keep it as a file, use curl -o")
    text = readable(_body(response), kind, response.headers.get_content_charset(), url, raw)
    notes = [f"[Redirected to {url}]"] if url != asked else []
    if failed := response.status >= 300:
        notes.append(f"[HTTP {response.status} {response.reason}]")
    return "\n".join([*notes, text if text.strip() else "[The response has no text.]"]), failed


def _body(response: HTTPResponse) -> bytes:
    if (response.length or 0) > MOST_BYTES or len(body := response.read(MOST_BYTES + 1)) > MOST_BYTES:
        raise Unreadable(TOO_LARGE)
    if response.length:
        raise Unreadable(f"the connection closed with {response.length:,} bytes still to come")
    coding = response.headers.get("Content-Encoding", "").strip().lower()
    if coding in ("", "identity") or not body:
        return body
    if coding not in ("gzip", "x-gzip", "deflate"):
        raise Unreadable(f"the server sent it compressed with {coding}, which was not asked for")
    unpacked = b""
    while body:  # gzip may have several members
        stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with a gzip or a zlib header
        if len(unpacked := unpacked + stream.decompress(body, MOST_BYTES + 1 - len(unpacked))) > MOST_BYTES:
            raise Unreadable(TOO_LARGE)
        if not stream.eof:
            raise Unreadable("its compressed data is cut short")
        body = stream.unused_data
    return unpacked


def _main() -> None:
    """The host answers each hop with a line, and stops the program by closing its input."""
    order, answered = json.loads(sys.stdin.buffer.readline()), threading.Semaphore(0)

    def listen() -> None:
        with contextlib.suppress(OSError):
            for _ in sys.stdin.buffer:
                answered.release()
        os._exit(0)

    def announce(url: str) -> None:
        print(json.dumps({"hop": url}), flush=True)
        answered.acquire()

    threading.Thread(target=listen, daemon=True).start()
    answer, is_error = fetch(order["url"], order["raw"], announce)
    print(json.dumps({"text": answer.encode(errors="replace").decode(), "error": is_error}), flush=True)
    os._exit(0)  # freeing a large page's tree takes a while


if __name__ == "__main__":
    _main()
