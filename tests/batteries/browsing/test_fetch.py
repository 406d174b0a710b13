"""`fetch` through the real sandbox and proxy, and its reading of responses. Every server is the test's own."""

import asyncio
import gzip
import os
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.project import put
from support.sandboxes import assert_all_ran, bash, processes_named, require, run_on
from support.servers import web_server

from rienda import Agent, ToolError
from rienda.batteries.browsing import address
from rienda.batteries.fetch.content import MOST_BYTES, readable
from rienda.environment.worker.processes import descendants
from rienda.testing import ScriptedModel, call

PAGE = """<!doctype html><title>Guide</title><style>p { color: red }</style><script>track()</script>
<nav><a href=/>Home</a></nav><h1>Año</h1><p>Call <code>a_b()</code>, see <a href="../api?x=1&amp;y=2">the API</a>.
<img src="data:image/png;base64,AAAA" alt="Chart"></p><pre><code class="language-py">if a < b:\n    pass</code></pre>
<table><tr><th>Key<th>Value<tr><td>a<td>1</table><ul><li>one<li>two</ul>"""


def fetch(url, **arguments):
    return call("fetch", url=url, **arguments)


def run(workspace, *steps, tier="bubblewrap", **options):
    return run_on(tier, workspace, *steps, tools=["bash", "fetch"], **options)


def download(answer, path="/", raw=False):
    """What the program in the sandbox does, without the sandbox."""
    from rienda.batteries.fetch import download

    with web_server(answer) as server:
        return download.fetch(f"http://127.0.0.1:{server.port}{path}", raw)


def test_a_page_on_the_sandboxs_own_server_comes_as_markdown_also_in_read_only_mode(bubblewrap, workspace):
    put(workspace, {"docs/guide/index.html": PAGE})
    serve = "python3 -S -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 &"
    wait = "until curl -s localhost:8000 >/dev/null; do sleep 0.02; done"
    played = run(workspace, bash(f"{serve} {wait}"), fetch("localhost:8000/docs/guide"), policy={"mode": "read-only"})
    assert_all_ran(played)
    assert played.texts[1].startswith(
        "[Redirected to http://localhost:8000/docs/guide/]\nTitle: Guide\n\n# Año\n\n"
        "Call `a_b()`, see [the API](http://localhost:8000/docs/api?x=1&y=2).\n![Chart]()\n\n"
        "```py\nif a < b:\n    pass\n```\n\n| Key | Value |\n| --- | --- |\n| a | 1 |\n\n- one\n- two"
    )
    assert played.texts[1].endswith("[Home](http://localhost:8000/)")


def test_each_hop_is_judged(names, tls, workspace):
    def answer(request):
        if request.path == "/data":
            return request.reply(b'{"a":  1}', content_type="application/json")
        return request.reply(b"", 302, location=f"https://b.test:{server.port}/data")

    with web_server(answer, tls) as server:
        step, hosts = fetch(f"a.test:{server.port}"), {"network": [f"a.test:{server.port}"]}
        refused = run(workspace, step, sandbox=hosts)
        assert (names, len(server.requests)) == (["a.test"], 1)
        approved = run(workspace, step, sandbox=hosts, approver=lambda _: True)
    assert f"cannot be fetched: Blocked: connecting to b.test:{server.port} leaves the sandbox" in refused.texts[0]
    assert refused.result.status == "blocked"
    assert [request.subject for request in approved.of("approval_request")] == [f"b.test:{server.port}"]
    assert approved.texts == [f'[Redirected to https://b.test:{server.port}/data]\n{{"a":  1}}']


def test_modes_and_rules_judge_it_as_a_command(bubblewrap, workspace):
    asked = run(workspace, fetch("a.test"), policy={"mode": "ask"}, approver=lambda _: False)
    assert [(request.subject, request.suggestion) for request in asked.of("approval_request")] == [("a.test", "fetch")]
    assert "not listed" in run(workspace, fetch("a.test"), policy={"mode": "listed"}).texts[0]
    unconfined = run(workspace, fetch("a.test"), tier=None, sandbox={"tier": "off"}, policy={"deny": ["network(*)"]})
    assert "connecting to a.test:443 is denied" in unconfined.texts[0]


def test_without_a_sandbox_a_deny_rule_stops_a_redirect(workspace):
    with web_server() as denied, web_server(lambda request: request.reply(b"", 302, location=there)) as first:
        there, step = f"http://127.0.0.1:{denied.port}/", fetch(f"127.0.0.1:{first.port}")
        policy = {"deny": [f"network(localhost:{denied.port})"]}
        played = run(workspace, step, fetch(there), tier=None, sandbox={"tier": "off"}, policy=policy)
    assert f"leads to {there}. Denied: connecting to" in played.texts[0]
    assert (denied.requests, len(played.result.denied)) == ([], 2)


@pytest.mark.exhaustive
def test_under_landlock_it_needs_all_of_the_network(workspace):
    require("landlock")
    with web_server() as server:
        step = fetch(f"127.0.0.1:{server.port}")
        refused = run(workspace, step, tier="landlock")
        put(workspace, {".env": "A=1"})
        granted = run(workspace, step, tier="landlock", approver=lambda _: True)
    assert [request.rule for request in granted.of("approval_request")] == ["sandbox", "network"]
    assert (refused.result.status, granted.texts, len(server.requests)) == ("blocked", ["hello"], 1)


async def test_an_abort_ends_a_download_that_hangs(names, workspace):
    loop = asyncio.get_running_loop()

    def hang(request):
        loop.call_soon_threadsafe(agent.abort)
        request.rfile.read(1)

    with web_server(hang) as server:
        model = ScriptedModel(fetch(f"http://a.test:{server.port}"))
        allowed = {"sandbox": {"network": ["a.test:*"]}}
        async with Agent(model, workspace=workspace, tools=["fetch"], settings=allowed) as agent:
            results = [event async for event in agent.stream("Go.") if event.type == "tool_result"]
            assert "Interrupted" in results[0].text
            assert not set(processes_named("rienda.batteries.fetch.download")) & set(descendants(os.getpid()))


def replying(body, status=200, **headers):
    return lambda request: request.reply(body, status, **headers)


def cut_short(request):
    request.close_connection = True
    request.reply(b"abc", content_length=10)


@pytest.mark.parametrize(
    ("answer", "told", "is_error"),
    [
        (replying(gzip.compress(b"one ") + gzip.compress(b"two"), content_encoding="gzip"), "one two", False),
        (replying(zlib.compress(b"deflated"), content_encoding="deflate"), "deflated", False),
        (replying(b"let a = 1", content_type="video/mp2t"), "let a = 1", False),
        (replying(b""), "[The response has no text.]", False),
        (replying(b"<script>go()</script>", content_type="text/html"), "until its scripts run", False),
        (replying(b"<h1>Gone</h1>", 404, content_type="text/html"), "[HTTP 404 Not Found]\n# Gone", True),
        (replying(gzip.compress(b"text" * 99)[:-9], content_encoding="gzip"), "compressed data is cut short", True),
        (lambda r: r.reply(gzip.compress(b" " * (MOST_BYTES + 1), 1), content_encoding="gzip"), "than 10 MB", True),
        (replying(b"", content_length=1 << 40), "larger than 10 MB", True),
        (replying(b"x", content_encoding="br"), "compressed with br", True),
        (replying(b"%PDF-1.7", content_type="application/pdf"), "it is application/pdf, not text", True),
        (replying(b"\x7fELF\0\0"), "it is binary data", True),
        (replying(b"", 302, location="/"), "redirects 10 times", True),
        (replying(b"", 302, location="file:///nowhere"), "only http and https are followed", True),
        (cut_short, "7 bytes still to come", True),
    ],
)
def test_responses(answer, told, is_error):
    text, error = download(answer)
    assert (told in text, error) == (True, is_error), text


def test_a_path_is_escaped_once_and_raw_keeps_the_html():
    def echo(request):
        request.reply(f"<b>{request.path}</b>".encode(), content_type="text/html")

    assert download(echo, "/año 1/a%20b?q=é#top", raw=True) == ("<b>/a%C3%B1o%201/a%20b?q=%C3%A9</b>", False)


@pytest.mark.parametrize(
    ("body", "charset"),
    [
        ("<p>“Añó”".encode(), None),
        ("<p>“Añó”".encode("utf-8-sig"), "utf-8"),
        ("<p>“Añó”".encode("utf-16"), "utf-8"),
        ("<p>“Añó”".encode("cp1252"), "iso-8859-1"),
        ("<p>“Añó”".encode("cp1252"), None),
        ("<p>“Añó”".encode(), "no-such-charset"),
        ("<meta charset=gb18030><p>“Añó”".encode("gb18030"), None),
    ],
)
def test_charsets(body, charset):
    assert readable(body, "text/html", charset, "http://a.test", raw=False) == "“Añó”"


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("shift_jis", "cp932", "①髙橋"),
        ("x-sjis", "cp932", "日本語"),
        ("gb2312", "gbk", "朱镕基"),
        ("euc-kr", "cp949", "똠방"),
        ("utf-16", "utf-8", "Añó"),
    ],
)
def test_a_charsets_name_means_what_it_does_to_a_browser(label, codec, text):
    assert readable(f"<meta charset={label}><p>{text}".encode(codec), "text/html", None, "", raw=False) == text


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<pre><code><div>if a:</div><div></div><div>    b</div></code></pre>", "```\nif a:\n\n    b\n```"),
        ("<pre><div>a \\<br></div>\n<div>  b<br></div></pre>", "```\na \\\n  b\n```"),
        ("<pre><div><div>a</div><div>  b\n</div><div>c</div></div></pre>", "```\na\n  b\nc\n```"),
        ("<pre><b>a</b> <b>b</b><div class=copy></div></pre>", "```\na b\n```"),
        ("<pre>```\na\n```</pre>", "````\n```\na\n```\n````"),
        ("<table><td><pre>1\n2</pre><td><pre>if a:\n  b</pre></table>", "```\n1\n2\n```\n\n```\nif a:\n  b\n```"),
        ("<table><tr><td><code>a | b</code><td>c</table>", "| `a \\| b` | c |\n| --- | --- |"),
        (
            "<table><tr><td colspan=2>a<td rowspan=2>b<td>c<tr><td rowspan=2>d<td>e<td>f<tr><td>g</table>",
            "| a | | b | c |\n| --- | --- | --- | --- |\n| d | e |  | f |\n|  | g |",
        ),
        ("2<sup>31</sup> bytes", "2^31 bytes"),
        ("<li><input type=checkbox checked> a<li><input type=checkbox> b", "- [x] a\n- [ ] b"),
        ("<details><summary>Why</summary>Because</details><footer>End</footer>", "Why\n\nBecause\n\nEnd"),
        ("Linux: <svg aria-label=yes><path/></svg> Mac: <svg><title>no</title></svg>", "Linux: yes Mac: no"),
        ("<meta http-equiv=Refresh content=\"0; URL='v2/'\">", "[The page leads on to this](http://a.test/v2/)"),
        ("<frameset><frame src=a.html></frameset>", "[A frame](http://a.test/a.html)"),
    ],
)
def test_markdown_says_what_the_page_does(html, text):
    assert readable(html.encode(), "text/html", "utf-8", "http://a.test", raw=False) == text


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*PAGE.replace("<", "\0<").split("\0"), "<a href='//['>", "<td colspan=x>", "<![x"])))
def test_broken_markup_keeps_the_text_before_it(pieces):
    assert "kept" in readable(f"<p>kept</p>{''.join(pieces)}".encode(), "text/html", None, "http://a.test", raw=False)


def test_markup_that_nests_without_end_gives_its_text():
    assert readable(b"<b>x" * 2000, "text/html", None, "http://a.test", raw=False).count("x") == 2000


def test_addresses():
    given = "a.test", "a.test:8443/x?u=http://b.test", "localhost:3000", "[::1]:80/", " HTTP://a.test "
    whole = "https://a.test", "https://a.test:8443/x?u=http://b.test", "http://localhost:3000", "http://[::1]:80/"
    assert [address(url, ["http", "https"]) for url in given] == [*whole, "HTTP://a.test"]
    for bad in ("", "two words", "/path", "file:///a", "data:,x", "http://a.test:99999", "http://a.test/\r\nHost: b"):
        with pytest.raises(ToolError, match="is not a usable URL"):
            address(bad, ["http", "https"])
