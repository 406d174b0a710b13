"""`rienda serve` and `/share`: the real program, with pages connected to it."""

import asyncio
import contextlib
import re
import signal
import socket
import subprocess

import pytest
from support.project import put, start_rienda
from support.provider import Call, Stream
from support.remote import Visitor
from support.sshd import running_sshd
from support.terminal import ESCAPE, Terminal

LINK = r"http://\S+/#[\w-]{32}"


def next_link(process):
    for line in process.stdout:
        if found := re.search(LINK, line.decode()):
            return found[0]
    raise AssertionError(process.stderr.read())


@pytest.fixture
def serve(workspace, provider):
    with start_rienda(workspace, "serve", "--no-tools", stdin=subprocess.PIPE) as process:
        yield process
        process.kill()


async def test_serve_prints_its_links_obeys_its_input_and_logs_no_token(serve, provider, home):
    provider.play("Hello from the agent.", Stream([], wait=600))
    control, watch = next_link(serve), next_link(serve)
    async with Visitor.at(control) as driver, Visitor.at(watch) as watcher:
        await driver.send("prompt", message="Hello.")
        await watcher.see("Hello from the agent.")
        serve.stdin.write(b"nonsense\nrevoke watch\n")
        serve.stdin.close()
        await watcher.until(lambda: watcher.ended)
        async with Visitor.at(renewed := next_link(serve)) as successor:
            await driver.send("follow_up", message="Wait.")
            await successor.see("Wait.")
            serve.send_signal(signal.SIGTERM)
            assert await successor.until(lambda: successor.ended) == "This session is no longer shared."
            assert "Stopped" in successor.html
    log = serve.stderr.read().decode()
    assert serve.wait() == 0
    assert "'nonsense' is not one of" in log
    assert "To resume: rienda serve --session" in log
    assert "Traceback" not in log
    kept = log.encode() + b"".join(path.read_bytes() for path in (home / ".rienda").rglob("*") if path.is_file())
    assert b"Hello from the agent." in kept
    assert not any(link[-32:].encode() in kept for link in (control, watch, renewed))


async def test_serve_starts_in_plan_mode_if_asked(workspace, provider):
    provider.play(Call("write", {"path": "early.txt", "content": ""}), "1. Write it.")
    with start_rienda(workspace, "serve", "--plan", stdin=subprocess.PIPE) as serve:
        try:
            async with Visitor.at(next_link(serve)) as driver:
                assert driver.state["statuses"] == ["planning"]
                await driver.send("prompt", message="Write a file.")
                await driver.see("Write it.")
                await driver.idle()
                await driver.send("prompt", message="/plan")
                await driver.see("What now?")
        finally:
            serve.kill()
    assert not (workspace / "early.txt").exists()


@pytest.mark.exhaustive
def test_the_terminal_starts_in_plan_mode_if_asked(workspace, provider):
    provider.play(Call("write", {"path": "early.txt", "content": ""}), "1. Write it.")
    with contextlib.closing(Terminal(workspace, "--plan")) as terminal:
        terminal.see("planning")
        terminal.send("Write a file.")
        terminal.see("Write it.", "this run is read-only")
    assert not (workspace / "early.txt").exists()


@pytest.mark.exhaustive
async def test_the_page_works_through_an_ssh_tunnel(serve, provider, tmp_path):
    provider.play("Through the tunnel.")
    link = next_link(serve)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        near = probe.getsockname()[1]
    forward = ["-L", f"127.0.0.1:{near}:127.0.0.1:{Visitor(link).port}", "server", "echo ready; cat"]
    with (
        running_sshd(tmp_path / "sshd") as sshd,
        subprocess.Popen([*sshd.command, *forward], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ssh,
    ):
        assert ssh.stdout.readline() == b"ready\n"
        async with Visitor.at(link, near) as driver:
            driver.headers["Origin"] = f"http://127.0.0.1:{near}"
            await driver.send("prompt", message="Hello.")
            await driver.see("Through the tunnel.")
        ssh.terminate()


@pytest.fixture
def terminal(workspace, provider, home):
    put(workspace, {"harness.toml": '[policy]\nask = ["bash(echo *)"]\n'})
    terminal = Terminal(workspace)
    yield terminal
    terminal.close()


async def test_a_terminal_and_a_phone_share_one_session(terminal, provider):
    async def see(*texts):
        await asyncio.to_thread(terminal.see, *texts)

    terminal.idle()
    terminal.send("/share")
    await see("Watch link", "▄", "/share off")
    control, watch = re.findall(LINK, terminal.text)
    echoes = [Call("bash", {"command": f"echo {word}"}) for word in ("first", "second")]
    provider.play(*echoes, Stream([], wait=600), "After the reload.")
    async with Visitor.at(control) as driver, Visitor.at(watch) as watcher:
        await driver.send("prompt", message="From the phone.")
        first = await driver.request()
        await see("From the phone.", "Allow it? $ echo first")
        await driver.send("approve", request=first, allowed=False, note="Not that one.")
        second = await driver.request(besides=first)
        await see("Denied Not that one.", "Allow it? $ echo second")
        assert "Allow it? $ echo first" not in terminal.text
        terminal.choose("Yes, once")
        await driver.see("<b>Allowed</b>")
        assert (await driver.send("approve", request=second, allowed=False)).status == 409
        await asyncio.to_thread(terminal.until, lambda: len(provider.requests) == 3)
        terminal.press(ESCAPE)
        await watcher.see("Stopped")
        terminal.idle()

        terminal.send("!!echo mine-$((6*7))")
        await see("mine-42")
        terminal.idle()
        edition = watcher.cursor.split(":")[0]
        terminal.send("/reload")
        await watcher.until(lambda: not watcher.cursor.startswith(edition))
        await driver.send("prompt", message="Go on.")
        await watcher.see("After the reload.")
        assert watcher.html.count("From the phone.") == 1
        assert b"mine-" not in watcher.stream.received
        await see("After the reload.")
        terminal.idle()
        terminal.send("/new")
        await watcher.until(lambda: watcher.ended)
        await see("Sharing has ended")
    assert terminal.quit() == 0
