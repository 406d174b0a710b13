"""Hosts by grant. Every server is on loopback, under a made-up name."""

import asyncio
import os

from support.project import put
from support.sandboxes import assert_all_ran, bash, python, run_on, yes
from support.servers import act_as_proxy, web_server

from rienda.engine.approvals import Answer
from rienda.environment.network.routes import is_public
from rienda.testing import call

CURL = "curl -sS --fail-with-body"


def run(workspace, *steps, hosts=(), **options):
    return run_on("bubblewrap", workspace, *steps, sandbox={"network": list(hosts)}, **options)


def test_a_grant_opens_its_host_and_port_and_no_other(names, tls, workspace):
    with web_server(tls=tls) as granted, web_server() as other:
        urls = f"https://a.test:{granted.port}", f"https://b.test:{granted.port}", f"http://a.test:{other.port}"
        played = run(workspace, *(bash(f"{CURL} {url}") for url in urls), hosts=[f"a.test:{granted.port}"])
    assert [result.error for result in played.results] == [False, True, True]
    assert (len(granted.requests), other.requests, names) == (1, [], ["a.test"])
    assert f"Blocked: connecting to b.test:{granted.port}" in played.texts[1]
    assert f"network(b.test:{granted.port})" in played.result.denied[0].remedy
    assert played.result.status == "blocked"


def test_one_question_covers_a_command_and_always_covers_the_next_session(names, workspace):
    answers = iter([Answer(True), Answer(False, "Not now."), Answer(True, always=True)])
    with web_server() as server:
        get = f"{CURL} http://a.test:{server.port}"
        step = bash(f"{get} & {get} & wait; {get}")
        first = run(workspace, step, step, step, approver=lambda _: next(answers), project=True)
        second = run(workspace, step, project=True)
    assert first.texts[0] == first.texts[2] == second.texts[0] == "hello" * 3
    assert f"The user declined a connection to a.test:{server.port}. Not now." in first.texts[1]
    assert len(first.of("approval_request")) == 3


def test_the_clock_waits_for_the_person(names, workspace):
    async def slowly(_):
        await asyncio.sleep(2.2)
        return True

    with web_server() as server:
        played = run(workspace, call("bash", command=f"{CURL} http://a.test:{server.port}", timeout=2), approver=slowly)
    assert played.texts == ["hello"]


def test_a_question_is_withdrawn_when_its_command_ends(names, workspace):
    async def never(_):
        (workspace / "asked").touch()
        await asyncio.Event().wait()

    step = bash(f"{CURL} http://a.test & until test -e asked; do sleep 0.01; done; kill $!; wait")
    played = run(workspace, step, approver=never)
    assert played.events[-1].type == "run_end"
    assert [answer.allowed for answer in played.of("approval_answer")] == [False]
    assert names == []


def test_a_private_address_needs_its_own_grant(names, workspace, monkeypatch):
    monkeypatch.setattr("rienda.environment.network.routes.is_public", is_public)
    with web_server() as server:
        step = bash(f"{CURL} http://a.test:{server.port}")
        refused = run(workspace, step, hosts=["*:*"])
        assert server.requests == []
        granted = run(workspace, step, hosts=["*:*", f"127.0.0.1:{server.port}"])
    assert "a.test resolves to the private address 127.0.0.1" in refused.texts[0]
    assert granted.texts == ["hello"]


def test_which_addresses_are_public():
    private = "0.0.0.0 127.8.8.8 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 224.0.0.1 :: ::1 fd00::1"
    in_disguise = "fe80::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1::"
    assert list(filter(is_public, f"{private} {in_disguise}".split())) == []
    assert all(map(is_public, ["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"]))


def test_bodies_pass_whole(names, tls, workspace):
    put(workspace, {"sent": (data := os.urandom(3 << 20))})
    echo = lambda request: request.reply(request.body)  # noqa: E731
    with web_server(echo) as plain, web_server(echo, tls) as secure:
        steps = [
            bash(f"{CURL} --data-binary @sent -o {scheme} {scheme}://a.test:{server.port}")
            for scheme, server in (("http", plain), ("https", secure))
        ]
        assert_all_ran(run(workspace, *steps, bash(f"{CURL} -I http://a.test:{plain.port}"), hosts=["a.test:*"]))
    assert (workspace / "http").read_bytes() == (workspace / "https").read_bytes() == data


def test_a_bad_request_gets_a_clear_answer(names, workspace):
    bad = "nonsense", "GET / HTTP/1.1", "CONNECT /run/x HTTP/1.1", "CONNECT a.test:0 HTTP/1.1"
    proxy = "socket.create_connection(os.environ['http_proxy'][7:].split(':'))"
    steps = [python(f"import os, socket; s = {proxy}; s.send(b'{b}\\r\\n\\r\\n'); print(s.recv(999))") for b in bad]
    assert ["400 Bad Request" in text for text in run(workspace, *steps, hosts=["*:*"]).texts] == [True] * 4


def test_a_mistyped_proxy_is_named_without_its_password(names, workspace, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://me:sesame/x@p.test")
    (text,) = run(workspace, bash(f"{CURL} http://a.test"), hosts=["a.test"]).texts
    assert "proxy is not a valid URL" in text
    assert "sesame" not in text


def test_the_users_proxy_is_used_and_its_password_stays_outside(names, tls, workspace, monkeypatch):
    with web_server(act_as_proxy) as upstream, web_server(tls=tls) as server:
        for name in ("http_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://me:sesame@127.0.0.1:{upstream.port}")
        monkeypatch.setenv("no_proxy", "b.test")
        urls = f"https://a.test:{server.port}", f"https://b.test:{server.port}", "http://a.test/x", "http://c.test"
        played = run(workspace, *(bash(f"{CURL} {url}") for url in urls), bash("env"), hosts=["a.test:*", "b.test:*"])
    assert played.texts[:3] == ["hello", "hello", "proxied http://a.test/x"]
    assert [request.headers["proxy-authorization"] for request in upstream.requests] == ["Basic bWU6c2VzYW1l"] * 2
    assert "sesame" not in played.texts[4]


def test_a_throwaway_worker_and_a_check_have_the_grants(names, workspace, home):
    put(home, {"out/file": ""})
    with web_server() as server:
        get = f"{CURL} http://a.test:{server.port} {CURL[5:]} http://localhost:{server.port}"
        hosts = [f"{host}:{server.port}" for host in ("a.test", "localhost")]
        played = run(workspace, bash(f"{get} > {home}/out/file"), hosts=hosts, checks=[get], approver=yes)
    assert (home / "out/file").read_text() == "hellohello"
    assert [request.tool for request in played.of("approval_request")] == ["bash"]
    assert played.result.status == "verified"
