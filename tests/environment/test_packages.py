"""Package managers: the user's settings, one grant for their registries, and caches. Every index is the test's own."""

import asyncio
import base64
import io
import json
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path
from urllib.parse import quote

import pytest
from support.project import put
from support.sandboxes import assert_all_ran, bash, run_on, unseen
from support.servers import web_server

from rienda import Agent
from rienda.engine.approvals import Answer
from rienda.environment.network.registries import _REPORTERS
from rienda.testing import ScriptedModel

TOKEN = "sesame+sesame/sesame"
WHEEL = "/files/tiny-1.0-py3-none-any.whl"


def wheel():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("tiny.py", "")
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    return data.getvalue()


def tarball():
    manifest, entry = b'{"name": "tiny", "version": "1.0.0"}', tarfile.TarInfo("package/package.json")
    entry.size = len(manifest)
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(manifest))
    return data.getvalue()


def index(request):
    """For pip and npm, and only for whoever has the token."""
    accepted = f"Bearer {TOKEN}", "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()
    if request.headers["authorization"] not in accepted:
        return request.reply(b"", 401)
    release = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": f"https://{request.headers['host']}/tiny.tgz"}}
    pages = {
        "/simple/tiny/": ("text/html", f'<a href="{WHEEL}">tiny</a>'.encode()),
        WHEEL: ("application/zip", wheel()),
        "/tiny": ("application/json", json.dumps({"name": "tiny", "versions": {"1.0.0": release}}).encode()),
        "/tiny.tgz": ("application/gzip", tarball()),
    }
    kind, body = pages[request.path]
    return request.reply(body, content_type=kind, cache_control="max-age=600", date=request.date_time_string())


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
@pytest.mark.exhaustive
def test_installs_from_private_indexes_ask_once_and_are_cached(tls, workspace, home, monkeypatch):
    monkeypatch.setenv("WORD", TOKEN)
    monkeypatch.setenv("PATH", f"{sys.base_prefix}/bin", prepend=":")  # for its pip
    with web_server(index, tls) as server:
        a, b = f"a.test:{server.port}", f"b.test:{server.port}"
        pip_conf = f"[global]\nindex-url = https://me:{quote(TOKEN, '')}@{a}/simple\n"
        put(home, {".config/pip/pip.conf": pip_conf, ".npmrc": f"registry=https://{b}/\n//{b}/:_authToken=${{WORD}}\n"})
        put(workspace, {"package.json": "{}"})
        pip = "python3 -m pip install -q --retries 0"
        install = unseen(
            f"grep -q {a} ~/.config/pip/pip.conf && grep -q {b} ~/.npmrc && rm -rf lib node_modules"
            f" && {pip} --target lib tiny && npm install --no-audit --no-fund --fetch-retries 0 tiny"
        )
        options = {"sandbox": {"secrets": {"WORD": [a, b]}}, "project": True}
        first = run_on("bubblewrap", workspace, install, approver=lambda r: Answer(True, always=True), **options)
        assert not first.results[0].error, first.texts[0]
        server.requests.clear()
        assert_all_ran(run_on("bubblewrap", workspace, install, **options))
    assert [question.suggestion for question in first.of("approval_request")] == [f"network({a}, {b})"]
    assert (workspace / "lib/tiny.py").exists()
    assert (workspace / "node_modules/tiny/package.json").exists()
    assert not {WHEEL, "/tiny.tgz"} & {request.path for request in server.requests}
    assert not (home / ".npm").exists()
    assert not (home / ".cache/pip").exists()


def test_uv_prepares_a_copy_from_a_private_index_and_then_works_offline(tls, workspace, home, monkeypatch):
    (home / ".local/bin").mkdir(parents=True)
    shutil.copy(Path(sys.executable).with_name("uv"), home / ".local/bin")
    monkeypatch.setenv("PATH", f"{home}/.local/bin", prepend=":")
    monkeypatch.setenv("UV_INDEX_OWN_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_OWN_PASSWORD", TOKEN)
    put(workspace, {"pyproject.toml": '[project]\nname = "shop"\nversion = "1"\ndependencies = ["tiny"]\n'})

    async def prepared(settings):
        agent = Agent.from_project(workspace, model=ScriptedModel([]), settings=settings)
        async with agent, agent.fresh_copy() as copy:
            shutil.copy(Path(copy.folder, "uv.lock"), workspace)
            return [path.name for path in Path(copy.folder).glob(".venv/lib/*/site-packages/tiny.py")]

    with web_server(index, tls) as server:
        at = f"a.test:{server.port}"
        put(home, {".config/uv/uv.toml": f'[[index]]\nname = "own"\nurl = "https://{at}/simple"\ndefault = true\n'})
        sandbox = {"secrets": {"UV_INDEX_OWN_PASSWORD": [at]}, "network": [at]}
        assert asyncio.run(prepared({"sandbox": sandbox, "workspace": {"setup": "uv sync"}})) == ["tiny.py"]
    assert_all_ran(run_on("bubblewrap", workspace, bash("uv run python -c 'import tiny'"), project=True))


def test_settings_arrive_without_their_secrets(tier, names, workspace, home, monkeypatch):
    files = {
        ".config/pip/pip.conf": "[global]\nindex-url = https://me:ses@me@a.test/simple\nproxy = http://me:sesame@p.test",
        ".config/uv/uv.toml": '[[index]]\nurl = "https://sesame@b.test/simple"\ndefault = true\n',
        ".npmrc": "\ufeff@own:registry=https://c.test/\r\n//c.test/:_authToken=sesame\r\n_auth=sesame\r\n",
        ".cargo/config.toml": '[registries.own]\nindex = "sparse+https://d.test/"\ntoken = "sesame"\n',
    }
    put(home, files)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://me:sesame's/\"x@e.test/simple https://f.test:81/@own")
    played = run_on(tier, workspace, *(unseen(f"cat ~/{name}") for name in files), bash("env"))
    pip, uv, npm, cargo, env = played.texts
    assert pip.split() == ["[global]", "index-url", "=", "https://a.test/simple"]
    assert tomllib.loads(uv) == {"index": [{"url": "https://b.test/simple", "default": True}]}
    assert npm.strip() == "@own:registry=https://c.test/"
    assert tomllib.loads(cargo) == {"registries": {"own": {"index": "sparse+https://d.test/"}}}
    assert "PIP_EXTRA_INDEX_URL=https://e.test/simple https://f.test:81/@own" in env
    assert "sesame" not in env


def test_a_bound_secret_is_a_placeholder_wherever_a_package_manager_keeps_it(bubblewrap, workspace, home, monkeypatch):
    def encoded(text):
        return base64.b64encode(text.encode()).decode()

    def npmrc(word):
        return f"//a.test/:_auth={encoded(f'me:{word}')}\n//b.test/:_password={encoded(word)}\n//b.test/:username=me\n"

    files = {
        ".npmrc": npmrc(TOKEN) + f"//c.test/:_auth={encoded('me:sesame')}\n//c.test/:username=me",
        ".netrc": f"machine a.test\n login me\n password {TOKEN}\nmachine c.test login me password sesame\n",
        ".cargo/config": '[registries.a]\nindex = "sparse+https://a.test/"\n[registries.c]\ntoken = "sesame"',
        ".cargo/credentials.toml": f'[registries.a]\ntoken = "Bearer {TOKEN}"\n[registry]\ntoken = "sesame"',
    }
    put(home, files)
    for name, value in {"B_INDEX": "sparse+https://b.test/", "B_TOKEN": TOKEN, "C_TOKEN": "sesame"}.items():
        monkeypatch.setenv(f"CARGO_REGISTRIES_{name}", value)
    monkeypatch.setenv("WORD", TOKEN)
    steps = "echo $WORD", "cat ~/.npmrc", "cat ~/.netrc", "cat ~/.cargo/config.toml", "env | grep ^CARGO_R | sort"
    played = run_on(bubblewrap, workspace, *map(unseen, steps), sandbox={"secrets": {"WORD": ["a.test"]}})
    word, npm, netrc, cargo, env = (text.strip() for text in played.texts)
    assert npm == npmrc(word).strip()
    assert netrc == f"machine a.test login me password {word}"
    assert tomllib.loads(cargo)["registries"] == {
        "a": {"index": "sparse+https://a.test/", "token": f"Bearer {word}"},
        "c": {},
    }
    assert env.split() == ["CARGO_REGISTRIES_B_INDEX=sparse+https://b.test/", f"CARGO_REGISTRIES_B_TOKEN={word}"]
    assert "sesame" not in cargo


def test_a_default_registry_is_the_one_that_the_users_program_reports(names, workspace, home, monkeypatch):
    monkeypatch.setattr("rienda.environment.network.registries._REPORTERS", {"npm": _REPORTERS["npm"]})
    for folder, host in ((workspace, "planted.test"), (home, "a.test")):
        put(folder, {"bin/npm": f"#!/bin/sh\necho https://{host}/ https://files.{host}/\n"})
        (folder / "bin/npm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{workspace}/bin:{home}/bin", prepend=":")
    steps = bash("curl -sS https://a.test"), bash("curl -sS https://planted.test")
    played = run_on("bubblewrap", workspace, *steps, approver=lambda _: False)
    suggestions = [question.suggestion for question in played.of("approval_request")]
    assert suggestions[0].endswith("a.test, files.a.test)")
    assert suggestions[1] == "network(planted.test)"


def test_a_store_that_the_user_lacks_is_the_projects_own(tier, workspace, home):
    assert_all_ran(run_on(tier, workspace, unseen("echo kept > ~/go/pkg/mod/new"), project=True))
    assert run_on(tier, workspace, unseen("cat ~/go/pkg/mod/new"), project=True).texts[0].strip() == "kept"
    assert not (home / "go").exists()


def test_the_users_own_store_is_used_and_never_altered(bubblewrap, user, workspace, home):
    put(home, {".cargo/registry/old": "old"})
    played = run_on(bubblewrap, workspace, unseen("cd ~/.cargo/registry; cat old; echo x > old; echo x > new"))
    assert played.texts[0].startswith("old")
    assert {path.name: path.read_text() for path in (home / ".cargo/registry").iterdir()} == {"old": "old"}
    overlay = ["bwrap", "--unshare-user", "--bind", "/", "/", "--overlay-src", home, "--tmp-overlay", home, "true"]
    assert played.results[0].error == bool(subprocess.run(overlay, capture_output=True).returncode)
