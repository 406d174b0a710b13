"""The host's ports and sockets inside the sandbox, and the sandbox's ports on the host."""

import asyncio
import socket
import tempfile
import threading
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.sandboxes import assert_all_ran, bash, python, require, run_on, then, yes
from support.servers import unix_greeter, web_server

from rienda.engine.approvals import Answer
from rienda.environment.worker import confine
from rienda.harness.inspection import inspect_project
from rienda.harness.project import Project


def get(server):
    return bash(f"curl -sS http://localhost:{server.port}")


def test_a_port_asks_at_first_connect_and_opens_no_other(names, workspace):
    answers = iter([Answer(True, always=True), Answer(False)])
    with web_server() as wanted, web_server() as other:
        played = run_on("bubblewrap", workspace, get(wanted), get(wanted), get(other), approver=lambda _: next(answers))
    assert played.texts[:2] == ["hello", "hello"]
    assert f"declined a connection to localhost:{other.port}" in played.texts[2]
    assert played.of("approval_request")[0].suggestion == f"network(localhost:{wanted.port})"
    assert other.requests == []


def test_once_ends_with_the_command(names, workspace):
    answers = iter([True, False])
    with web_server() as server:
        played = run_on("bubblewrap", workspace, get(server), get(server), approver=lambda _: next(answers))
    assert [result.error for result in played.results] == [False, True]
    assert len(server.requests) == 1


def test_nothing_asks_about_a_closed_port_or_the_sandboxes_own_server(bubblewrap, user, workspace, closed_port):
    with web_server() as hosts:
        own = f"own = s.create_server(('', {hosts.port})); s.create_connection(('127.0.0.1', {hosts.port}))"
        closed = f"assert s.socket().connect_ex(('127.0.0.1', {closed_port})) == 111"
        datagram = f"s.socket(type=s.SOCK_DGRAM).connect(('127.0.0.1', {hosts.port}))"
        step = python(f"import socket as s; {datagram}; {closed}; {own}")
        assert_all_ran(run_on(bubblewrap, workspace, step, approver=yes))


UNDER_A_TIMER = """
import signal, socket
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
server = socket.create_server(("127.0.0.1", 0))
for _ in range(1000):
    with socket.create_connection(server.getsockname()) as client:
        client.send(b"x")
        server.accept()[0].close()
signal.setitimer(signal.ITIMER_REAL, 0)
"""
WHILE_A_CLIENT_POLLS = """
import os, socket
if not (client := os.fork()):
    for _ in range(3000):
        socket.socket().connect_ex(("127.0.0.1", 8123))
    os._exit(0)
while not os.waitpid(client, os.WNOHANG)[0]:
    socket.socket().bind(("127.0.0.1", 8123))
"""


def test_with_nobody_to_ask_no_signal_breaks_a_connection_and_granted_ports_work(names, workspace):
    with web_server() as granted:
        grant = {"allow": [f"network(localhost:{granted.port})"]}
        assert_all_ran(run_on("bubblewrap", workspace, python(UNDER_A_TIMER), get(granted), policy=grant))


@pytest.mark.exhaustive
def test_looking_at_a_connection_never_takes_the_port_from_a_server(bubblewrap, workspace):
    assert_all_ran(run_on(bubblewrap, workspace, python(WHILE_A_CLIENT_POLLS), approver=lambda _: False))


def test_with_nobody_to_ask_a_refusal_is_explained_only_if_the_host_has_that_server(names, workspace, closed_port):
    with web_server() as server:
        played = run_on("bubblewrap", workspace, get(server), get(SimpleNamespace(port=closed_port)))
    assert ["has to be granted" in text for text in played.texts] == [True, False]
    (warning,) = played.result.warnings
    assert f'add "localhost:{server.port}" to sandbox.network' in warning
    assert server.requests == []


def test_a_granted_port_outlasts_a_time_when_its_server_is_down(names, workspace):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]

        def come_up():
            server.listen()
            threading.Thread(target=lambda: server.accept()[0].send(b"up"), daemon=True).start()

        hear = python(f"import socket; print(socket.create_connection(('127.0.0.1', {port})).recv(2))")
        played = run_on("bubblewrap", workspace, hear, then(come_up, hear), sandbox={"network": [f"localhost:{port}"]})
    assert ["up" in text for text in played.texts] == [False, True]


def test_a_unix_socket_by_grant(bubblewrap, user, workspace):
    def hear(path):  # from a thread, whose id is not its process's
        code = f"s = socket.socket(socket.AF_UNIX); s.connect('{path}'); print(s.recv(99))"
        return python(f"import socket, threading; threading.Thread(target=exec, args=({code!r}, globals())).start()")

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        granted, other = Path(folder, "granted"), Path(folder, "other")
        with unix_greeter(granted), unix_greeter(other):
            played = run_on(bubblewrap, workspace, hear(granted), hear(other), sandbox={"network": [str(granted)]})
    assert "hello from granted" in played.texts[0]
    assert "hello" not in played.texts[1]
    assert [denial.subject for denial in played.result.denied] == [str(other)]


def test_a_granted_port_appears_where_the_kernel_cannot_hold_a_connect(bubblewrap, own_process, workspace):
    confine._call("prctl", confine._SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    assert confine._install([(confine._GIVE, 0, 0, confine._ALLOW)], confine._NEW_LISTENER)  # there can be only one
    with web_server() as granted, web_server() as other:
        grant = {"network": [f"localhost:{granted.port}"]}
        played = run_on(bubblewrap, workspace, get(granted), get(other), sandbox=grant, approver=yes)
    assert played.texts[0] == "hello"
    assert played.results[1].error
    assert other.requests == []


def test_the_person_can_see_a_dev_server(bubblewrap, workspace):
    (workspace / "page").write_text("a page")
    serve = "python3 -m http.server -b 127.0.0.1 8123 &>/dev/null & until curl -s localhost:8123; do sleep 0.02; done"

    async def look():
        async with inspect_project(Project.find(workspace)) as (_, place):
            sandbox, unheard = place.sandbox, SimpleNamespace(keep=0, tail=1, feed=len, skip=int)
            await sandbox.run(serve, str(workspace), unheard, sandbox.boundary)
            port = await sandbox.forward(8123)
            assert sandbox.forwards == {8123: port}
            return port, await asyncio.to_thread(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/page").read())

    port, page = asyncio.run(look())
    assert page == b"a page"
    with pytest.raises(OSError, match="refused"):
        urllib.request.urlopen(f"http://127.0.0.1:{port}")


def test_landlock_asks_once_for_all_sockets_and_says_so(workspace):
    require("landlock")
    with web_server() as server:
        step, always = bash(f"curl -sS http://127.0.0.1:{server.port}"), lambda _: Answer(True, always=True)
        first = run_on("landlock", workspace, step, step, approver=always, project=True)
        second = run_on("landlock", workspace, step, project=True)
        barred = run_on("landlock", workspace, step, project=True, policy={"deny": ["network(a.test)"]})
    (question,) = first.of("approval_request")
    assert "every host and local port" in question.reason
    assert first.texts == second.texts * 2 == ["hello", "hello"]
    assert "against the rule network(a.test)" in barred.texts[0]
