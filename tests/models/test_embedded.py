"""llama.cpp inside rienda's process, with a toy model in place of a real one."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest
from models.toy_gguf import toy_gguf
from support.project import put, rienda, start_rienda

from rienda.core.errors import UsageError
from rienda.models import embedded
from rienda.models.select import ModelSettings, open_model
from rienda.models.transport import Client, TransportError

pytestmark = pytest.mark.skipif(not embedded.is_installed(), reason="the `local` extra is not installed")
RUN = ("-p", "Go.", "--no-tools", "--mode", "json", "--model")


@pytest.fixture
def toy(home):
    put(home, {"toy.gguf": toy_gguf()})
    return str(home / "toy.gguf")


async def status_of(url, headers):
    client = Client(url, headers)
    try:
        async with client.request("/v1/chat/completions", b'{"messages": [], "max_tokens": 1}', 20) as response:
            return response.status
    finally:
        client.close()


async def test_its_server_is_private_and_ends_with_the_model(toy):
    model = await open_model(toy, None, {}, None)
    url = model.server.listening_address
    assert url.startswith("http://127.0.0.1:")
    assert [await status_of(url, headers) for headers in ({}, {"authorization": "Bearer other"})] == [401, 401]
    await model.close()

    async def until_it_has_stopped():
        async with asyncio.timeout(20):
            while await status_of(url, {}):
                await asyncio.sleep(0.01)

    with pytest.raises(TransportError):
        await until_it_has_stopped()


async def test_its_name_opens_it_again_from_another_folder(toy, home, workspace, monkeypatch):
    known = {"~/toy.gguf": ModelSettings(context=512)}
    monkeypatch.chdir(home)
    await (first := await open_model("toy.gguf", None, known, None)).close()
    monkeypatch.chdir(workspace)
    await (again := await open_model(first.name, None, known, None)).close()
    assert (first.name, again.name, again.context) == (toy, toy, 512)


async def test_each_thinking_level_uses_the_one_server(toy):
    first = await open_model(toy, None, {}, None)
    again = await open_model(f"{toy}:high", None, {}, None, opened=[first])
    assert (again.server is first.server, first.thinking, again.thinking) == (True, None, "high")
    await first.close()
    await again.close()


async def test_once_downloaded_it_is_found_when_nothing_else_is(toy, monkeypatch):
    monkeypatch.setattr(embedded, "downloaded", lambda: toy)
    await (model := await open_model(None, None, {}, None)).close()
    assert model.name == "local"


def test_a_run_is_free_and_prints_nothing_of_llama_cpp_s(toy, home, workspace):
    put(home, {".rienda/harness.toml": '[models.local]\npath = "~/toy.gguf"\nmax_output = 2\n'})
    run = rienda(workspace, *RUN, "local")
    assert (run.end["text"], run.end["usage"]["cost"], run.stderr) == ("aa" * 4, 0, "")
    assert (run.code, run.end["reason"]) == (4, "the model's reply kept hitting its output limit")


def test_ctrl_c_ends_it_cleanly_in_the_middle_of_a_reply(toy, workspace):
    with start_rienda(workspace, *RUN, toy) as process:
        next(line for line in process.stdout if b'"text_delta"' in line)
        process.send_signal(signal.SIGINT)
        last, noise = process.stdout.readlines()[-1], process.stderr.read()
    assert (process.returncode, json.loads(last)["status"], noise) == (130, "aborted", b"")


def test_it_can_be_stopped_the_moment_it_has_loaded(toy):
    """As after a Ctrl-C during loading. In a process of its own, because the failure is a hang."""
    script = f"from rienda.models.embedded import _serve\nfor _ in range(3): _serve({toy!r}, '', 256, 'key')"
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


def test_a_model_that_is_cut_short_is_one_line_of_error(home, workspace):
    put(home, {"cut.gguf": toy_gguf()[:20_000]})
    run = rienda(workspace, *RUN, str(home / "cut.gguf"))
    assert (run.code, len(run.stderr.splitlines())) == (1, 1), run.stderr
    assert "cut.gguf" in run.stderr


@pytest.mark.parametrize(
    ("name", "shown"),
    [("none.gguf", "No such file"), ("page.gguf", "is not a GGUF model"), ("pipe.gguf", "is not a file")],
)
async def test_a_path_that_is_no_model_is_refused(home, name, shown):
    put(home, {"page.gguf": "<html>"})
    os.mkfifo(home / "pipe.gguf")
    with pytest.raises(UsageError, match=f"{name}.*{shown}"):
        await open_model(f"local/~/{name}", None, {}, None)


async def test_a_template_that_cannot_be_read_is_refused(toy):
    with pytest.raises(UsageError, match="chat template cannot be read"):
        await open_model("local", None, {"local": ModelSettings(path=toy, template="~/none.jinja")}, None)


async def test_a_missing_extra_is_named(monkeypatch, toy):
    monkeypatch.setattr("rienda.core.extras.find_spec", lambda name: None if name == "xllamacpp" else find_spec(name))
    with pytest.raises(UsageError, match="`local` extra"):
        await open_model(toy, None, {}, None)
