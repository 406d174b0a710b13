"""A secret that is bound to a host reaches that host, and nothing else ever sees it."""

import asyncio
import base64
import random
from urllib.parse import quote

import pytest
from support.gitserver import git_server
from support.project import commit, git, put
from support.sandboxes import assert_all_ran, bash, python, run_on, unseen
from support.servers import web_server

from rienda.core.errors import UsageError
from rienda.environment.network.credentials import Swap
from rienda.harness.project import Project

TOKEN = "open/sesame+open/sesame"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("WORD", TOKEN)


def echo(request):
    heard = request.headers["authorization"]
    request.reply(f"{heard} {TOKEN} {quote(TOKEN, '')}".encode(), x_heard=heard)


def run(workspace, origin, *steps):
    sandbox = {"secrets": {"WORD": [origin]}, "network": ["*:*", "localhost:*"], "env": ["WORD"]}
    return run_on("bubblewrap", workspace, *steps, sandbox=sandbox)


@pytest.mark.parametrize("host", ["https://a.test", "http://a.test", "https://localhost", "http://127.0.0.1"])
def test_the_host_gets_the_secret_and_its_echo_does_not_come_back(tls, workspace, host):
    with web_server(echo, tls if host.startswith("https") else None) as server:
        url = f"{host}:{server.port}"
        ways = '-H "Authorization: Bearer $WORD"', '-u "me:$WORD"'
        steps = [bash(f"curl -sSi {way} {url} >> seen") for way in ways]
        ask = f"u.urlopen(u.Request('{url}', headers={{'Authorization': os.environ['WORD']}})).read()"
        played = run(workspace, url, *steps, python(f"import os, urllib.request as u; {ask}"), bash("env >> seen"))
    assert [result.text for result in played.results if result.error] == []
    basic = base64.b64encode(f"me:{TOKEN}".encode()).decode()
    assert [r.headers["authorization"] for r in server.requests] == [f"Bearer {TOKEN}", f"Basic {basic}", TOKEN]
    seen = (workspace / "seen").read_text()  # a file, because the output that the model gets is redacted anyway
    assert "x-heard: Bearer rienda" in seen
    assert "sesame" not in seen
    assert basic not in seen


def test_it_goes_to_no_other_host_port_scheme_or_field(tls, workspace):
    with web_server(tls=tls) as server, web_server(tls=tls) as other:
        urls = f"https://b.test:{server.port}", f"https://a.test:{other.port}"
        steps = [bash(f'curl -sS -H "Authorization: $WORD" {url}') for url in urls]
        steps.append(bash(f'curl -sS -A "$WORD" -H "Host: b.test" -d "$WORD" https://a.test:{server.port}/$WORD'))
        assert run(workspace, f"a.test:{server.port}", *steps).texts == ["hello"] * 3
    with web_server() as plain:
        run(workspace, f"a.test:{plain.port}", bash(f'curl -sS -H "Authorization: $WORD" http://a.test:{plain.port}'))
    requests = [*server.requests, *other.requests, *plain.requests]
    assert len(requests) == 4
    assert not any("sesame" in f"{r.path} {r.headers} {r.body}" for r in requests)
    assert server.requests[1].headers["host"] == f"a.test:{server.port}"


def test_a_server_that_the_user_does_not_trust_gets_nothing(tls, workspace, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with web_server(tls=tls) as server:
        url = f"https://a.test:{server.port}"
        played = run(workspace, url, bash(f'curl -sS -u "me:$WORD" {url}'))
    assert "certificate verify failed" in played.texts[0]
    assert server.requests == []


def test_a_compressed_reply_is_refused(names, workspace):
    with web_server(lambda request: request.reply(b"opaque", content_encoding="gzip")) as server:
        url = f"http://a.test:{server.port}"
        played = run(workspace, url, bash(f"curl -sS --compressed {url}"))
    assert server.requests[0].headers["accept-encoding"] == "identity"
    assert "cannot be searched" in played.texts[0]


def test_an_echo_is_concealed_however_the_reply_is_cut():
    async def concealed(pieces):
        async def body():
            for piece in pieces:
                yield piece

        return b"".join([piece async for piece in Swap({b"XXXXXXXX": b"abcabcab"}).conceal_all(body())])

    chance = random.Random(1)
    for _ in range(200):
        data = b"".join(chance.choices([b"abcabcab", b"abc", b"a", b" "], k=8))
        cuts = [0, *sorted(chance.choices(range(len(data)), k=5)), len(data)]
        pieces = [data[cuts[i] : cuts[i + 1]] for i in range(6)]
        assert asyncio.run(concealed(pieces)) == data.replace(b"abcabcab", b"XXXXXXXX")


def test_git_clones_and_pushes_over_https(tls, workspace, home):
    commit(workspace, {"a.txt": "one"})
    git(home, "clone", "--quiet", "--bare", workspace, "library.git")
    with git_server(home, TOKEN, tls) as server:
        at = f"a.test:{server.port}"
        script = f"""
            cd $TMPDIR && git clone -q https://me:$WORD@{at}/library.git && cd library
            git commit -q --allow-empty -m Two && git push -q && cp .git/config {workspace}/seen
        """
        assert_all_ran(run(workspace, at, unseen(script)))
    assert git(home / "library.git", "log", "-1", "--format=%s") == "Two\n"
    assert "sesame" not in (workspace / "seen").read_text()


def test_no_variable_carries_it_in(names, workspace, monkeypatch):
    variables = {"APP_COPY": TOKEN, "APP_URL": f"https://me:{quote(TOKEN, '')}@a.test", "APP_SHORT": "sesame"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    sandbox = {"secrets": {"WORD": ["a.test"], "APP_SHORT": ["a.test"]}, "env": ["APP_*"]}
    run_on("bubblewrap", workspace, bash("env > seen"), sandbox=sandbox)
    assert "APP_URL=https://me:rienda" in (seen := (workspace / "seen").read_text())
    assert "sesame" not in seen


def test_a_check_that_is_tried_on_the_earlier_tree_does_not_get_it(names, workspace, home):
    commit(workspace, {"a.txt": "one"})
    options = {"sandbox": {"secrets": {"WORD": ["a.test"]}, "env": ["WORD"]}, "project": True}
    check = "echo $(cat a.txt) $WORD >> $XDG_CACHE_HOME/seen; false"
    run_on("bubblewrap", workspace, bash("printf two > a.txt"), *["Done."] * 3, checks=[check], **options)
    (seen,) = (path.read_text() for path in home.rglob("seen"))
    assert "one rienda" in seen
    assert "sesame" not in seen


def test_an_unset_secret_is_reported(bubblewrap, workspace, monkeypatch):
    monkeypatch.delenv("WORD")
    assert "WORD, which is not set" in run(workspace, "a.test", bash("true")).result.warnings[0]


def test_a_project_cannot_bind_a_secret(workspace):
    put(workspace, {"harness.toml": '[sandbox.secrets]\nWORD = ["a.test"]\n'})
    with pytest.raises(UsageError, match="only your own settings"):
        Project.find(workspace, trust=True)
