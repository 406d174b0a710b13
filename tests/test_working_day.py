"""Two days in a TypeScript and Python monorepo, with the sandbox left on. Every server is the test's own."""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
from support.gitserver import git_server, store_password
from support.postgres import running_postgres
from support.project import commit, git, put
from support.sandboxes import bash, require, run_on, unseen
from support.servers import web_server

from rienda.engine.approvals import Answer
from rienda.environment.network.authority import issue
from rienda.testing import call

TOKEN, PASSWORD = "token-of-the-index", "password-of-the-remote"
BASIC = base64.b64encode(f"me:{TOKEN}".encode()).decode()

MONOREPO = {
    ".gitignore": "node_modules\n.venv\n__pycache__\n*.log\n",
    "package.json": json.dumps({"private": True, "workspaces": ["web"]}),
    "web/package.json": json.dumps(
        {"name": "web", "scripts": {"dev": "run-ts server.ts"}, "devDependencies": {"run-ts": "1.0.0"}}
    ),
    "web/server.ts": """
const day: number = 0;
require("http").createServer((_, reply) => reply.end(`Open on day ${day}`)).listen(5173, "127.0.0.1");
""",
    "api/requirements.txt": "shop-sql\n",
    "api/test_orders.py": """
import unittest
from shop_sql import query

class Orders(unittest.TestCase):
    def test_an_order_is_stored(self):
        self.assertEqual(query("insert into orders values (42) returning total"), "42")
""",
    ".githooks/pre-commit": "#!/bin/sh\ngit diff --cached --name-only > hook.log\n",
}
# The two private packages. The first stands in for a TypeScript runner: it erases the one annotation above.
RUN_TS = {
    "package.json": json.dumps({"name": "run-ts", "version": "1.0.0", "bin": {"run-ts": "run.js"}}),
    "run.js": '#!/usr/bin/env node\neval(require("fs").readFileSync(process.argv[2], "utf8").replace(": number", ""))',
}
SHOP_SQL = {
    "shop_sql.py": """
import os, subprocess

def query(sql):
    return subprocess.check_output(["psql", "-qAtc", sql, os.environ["DATABASE_URL"]], text=True).strip()
""",
    "shop_sql-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: shop-sql\nVersion: 1.0\n",
    "shop_sql-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "shop_sql-1.0.dist-info/RECORD": "",
}
TESTS = ".venv/bin/python -m unittest discover -s api"
# Into a file, where no redaction can make the test pass.
LOOK_EVERYWHERE = f"""
    {{ env; cat /proc/*/environ; npm config list -l; npm whoami; python3 -m pip config list; git config --list
      find ~ "$TMPDIR" "$XDG_CACHE_HOME" "${{GIT_CONFIG_SYSTEM%/*}}" -path "{sys.prefix}" -prune -o \\
           -type f ! -name seen.log -exec cat {{}} +
    }} > seen.log 2>&1; true
"""


def wheel(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return data.getvalue()


def tarball(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


DOWNLOADS = {"/shop_sql-1.0-py3-none-any.whl": wheel(SHOP_SQL), "/run-ts-1.0.0.tgz": tarball(RUN_TS)}


def package_index(request):
    """For pip and npm, and only for whoever has the token."""
    if (credentials := request.headers["authorization"]) not in (f"Bearer {TOKEN}", f"Basic {BASIC}"):
        return request.reply(b"", 401)
    for_pip, for_npm = DOWNLOADS
    release = json.loads(RUN_TS["package.json"]) | {"dist": {"tarball": f"https://{request.headers['host']}{for_npm}"}}
    pages = {
        "/simple/shop-sql/": ("text/html", f'<a href="{for_pip}">wheel</a>'),
        "/run-ts": ("application/json", json.dumps({"name": "run-ts", "versions": {"1.0.0": release}})),
        "/-/whoami": ("application/json", json.dumps({"username": f"holder of {credentials}"})),
    }
    if request.path in DOWNLOADS:
        return request.reply(DOWNLOADS[request.path], cache_control="max-age=600", date=request.date_time_string())
    kind, text = pages.get(request.path, ("text/plain", ""))
    return request.reply(text.encode(), 200 if text else 404, content_type=kind)


@pytest.fixture
def machine(monkeypatch):
    require("bubblewrap")
    if not all(map(shutil.which, ("npm", "node", "curl"))):
        pytest.skip("it needs npm, node and curl")
    monkeypatch.setenv("PATH", f"{sys.base_prefix}/bin", prepend=os.pathsep)  # for its pip


@pytest.fixture
def index(machine, home, monkeypatch):
    authority, tls = issue(["localhost"], str(home))
    with web_server(package_index, tls) as server:
        at = f"localhost:{server.port}"
        files = {
            "company.pem": authority,
            ".config/pip/pip.conf": f"[global]\nindex-url = https://me:{TOKEN}@{at}/simple\n",
            ".npmrc": f"registry=https://{at}/\n//{at}/:_authToken=${{INDEX_TOKEN}}\n",
            ".rienda/harness.toml": f'[sandbox]\nenv = ["DATABASE_URL"]\nsecrets = {{ INDEX_TOKEN = ["{at}"] }}\n',
        }
        put(home, files)
        monkeypatch.setenv("INDEX_TOKEN", TOKEN)
        monkeypatch.setenv("SSL_CERT_FILE", str(home / "company.pem"))
        yield server


@pytest.fixture
def sql(machine, monkeypatch):
    with running_postgres() as port:
        monkeypatch.setenv("DATABASE_URL", url := f"postgresql://shop@localhost:{port}/postgres")

        def query(text):
            return subprocess.check_output(["psql", "-qAtc", text, url], text=True).strip()

        query("create table orders (total int)")
        yield query


@pytest.fixture
def origin(workspace, home):
    commit(workspace, MONOREPO)
    (workspace / ".githooks/pre-commit").chmod(0o755)
    git(workspace, "commit", "--quiet", "--amend", "--all", "--no-edit")
    git(workspace, "config", "core.hooksPath", ".githooks")
    git(home, "clone", "--quiet", "--bare", workspace, "origin.git")
    with git_server(home, PASSWORD) as server:
        store_password(home, server.port, PASSWORD)
        git(workspace, "remote", "add", "--fetch", "origin", f"http://127.0.0.1:{server.port}/origin.git")
        yield home / "origin.git"


def person(question):
    """Has every answer remembered, but wants to see each push."""
    return Answer(True, always=question.tool != "git")


def work(workspace, day):
    """A session of its own. Returns the rules that its questions offered."""
    steps = {
        "npm": bash("rm -rf node_modules && npm install"),
        "pip": bash("python3 -m venv --clear --without-pip .venv && python3 -m pip --python .venv install -r api/req*"),
        "edit": call("edit", path="web/server.ts", edits=[{"old": f"= {day - 1};", "new": f"= {day};"}]),
        "test": bash(TESTS),
        "serve": bash("npm run dev -w web > dev.log 2>&1 &"),
        "visit": bash("curl -sS --retry 60 --retry-delay 1 --retry-connrefused http://localhost:5173/"),
        "commit": bash(f"git switch -c day-{day} && git add -A && git commit -m 'Day {day}' && git status --short"),
        "push": bash("git push -u origin HEAD"),
        "look": unseen(LOOK_EVERYWHERE),
    }
    played = run_on("bubblewrap", workspace, *steps.values(), project=True, approver=person, checks=[TESTS])
    results = dict(zip(steps, played.results, strict=True))
    assert {step: result.text for step, result in results.items() if result.error} == {}
    assert (played.result.status, played.result.denied, played.result.warnings) == ("verified", [], [])
    assert f"Open on day {day}" in results["visit"].text
    assert "web/server.ts" in (workspace / "hook.log").read_text()
    seen = (workspace / "seen.log").read_text(errors="replace")
    assert "holder of Bearer" in seen
    assert [secret for secret in (TOKEN, BASIC, PASSWORD) if secret in seen] == []
    return [question.suggestion for question in played.of("approval_request")]


def test_four_questions_on_the_first_day_and_only_the_push_on_the_second(workspace, index, sql, origin):
    registries, database, *of_git = work(workspace, day=1)
    assert f"localhost:{index.port}" in registries
    assert (database, of_git) == (f"network(localhost:{sql('show port')})", ["git(write)", "git(push origin)"])

    index.requests.clear()
    assert work(workspace, day=2) == ["git(push origin)"]
    assert not DOWNLOADS.keys() & {request.path for request in index.requests}

    assert git(origin, "log", "-2", "--format=%s by %an", "day-2") == "Day 2 by Test User\nDay 1 by Test User\n"
    assert git(workspace, "status", "--short", "--branch") == "## day-2...origin/day-2\n"
    assert sql("select count(*) from orders") == "4"  # the model's run of the tests and the check's, on each day
