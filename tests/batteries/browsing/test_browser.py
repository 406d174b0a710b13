"""The real Chromium in the real sandbox. Every server is the test's own, on loopback."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import signal

import pytest
from support.browser import shared_processes
from support.crew import Crew, task, work
from support.processes import become_ordinary
from support.project import put, start_rienda, wait_until
from support.provider import Call
from support.sandboxes import assert_all_ran, bash, processes_named, require, run_on, then, yes
from support.servers import web_server

from rienda import Agent
from rienda.environment.worker.processes import descendants
from rienda.testing import ScriptedModel, call

pytestmark = [pytest.mark.usefixtures("bubblewrap")]
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")

SHOP = """
import http.server, pathlib
class Shop(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        pathlib.Path("order").write_bytes(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(303)
        self.send_header("Location", "/thanks.html")
        self.end_headers()
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Shop)
pathlib.Path("up").touch()
server.serve_forever()
"""
SERVE = bash("python3 shop.py >/dev/null 2>&1 & until test -e up; do sleep 0.01; done")
FORM = """<!doctype html><meta charset=utf-8><title>Order</title>
<form method=post onsubmit="return confirm('Really?')">
<label>Name <input name=name></label>
<label>Size <select name=size><option value=s>Small<option value=l>Large</select></label>
<button>Send</button></form>
<img src=gone.png alt=""><script>console.log("ready"); missing()</script>"""


def browser(action, **arguments):
    return call("browser", action=action, **arguments)


def on(name, action="click", **arguments):
    """Acts on the element of that name, by the ref that the model last saw for it."""

    def step(seen):
        refs = re.findall(rf'"{name}".*?\[ref=(\w+)\]', "\n".join(result.text for result in seen.results))
        return browser(action, ref=refs[-1], **arguments)

    return step


def run(workspace, *steps, tier="bubblewrap", **options):
    return run_on(tier, workspace, *steps, tools=["bash", "browser"], **options)


def page(html):
    return lambda request: request.reply(html.encode(), content_type="text/html")


def processes(mark):
    """Of this test's own, by a part of their command line."""
    return set(processes_named(mark)) & set(descendants(os.getpid())) - shared_processes()


def signalled(mark, number):
    def send():
        found = processes(mark)
        assert found
        for pid in found:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    return send


# It lists what is in the sandbox, which is all that the browser could leave behind.
LEFT = bash("cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -c -E 'c[h]rom|playw[r]ight|browser[.]driver'; true")


@needs_chromium
def test_a_form_is_filled_on_a_server_that_bash_started_and_a_crash_leaves_nothing(names, workspace, monkeypatch):
    monkeypatch.setattr("rienda.environment.pipes._GRACE_SECONDS", 60)  # to remove its profile, on a busy machine
    put(workspace, {"shop.py": SHOP, "index.html": FORM, "thanks.html": "<h1>Thank you</h1>"})
    played = run(
        workspace,
        SERVE,
        browser("open", url="localhost:8000"),
        on("Name", "type", text="Inés & co"),
        on("Size", "select", text="Large"),
        on("Send"),
        on("Send", accept=True),
        on("Send"),
        browser("console"),
        browser("screenshot"),
        browser("open", url="https://no.test"),
        then(signalled("--remote-debugging-pipe", signal.SIGKILL), browser("snapshot")),
        LEFT,
        bash("curl -sS localhost:8000/thanks.html; ls $(awk '$5 ~ /programs$/ {print $5}' /proc/self/mountinfo)"),
    )
    _, opened, _, _, dismissed, sent, stale, console, _, blocked, crashed, left, server = played.texts
    assert (workspace / "order").read_text() == "name=In%C3%A9s+%26+co&size=l"
    assert "Title: Order" in opened
    assert "And 1 more. See console.]" in opened
    assert "A dialog (confirm) said 'Really?', and was dismissed" in dismissed
    assert 'heading "Thank you"' in sent
    assert "is not a ref on the page as it is now" in stale
    assert [result.text for result in played.results if result.error] == [stale, blocked, crashed]
    assert "log: ready" in console
    assert "uncaught: ReferenceError: missing is not defined" in console
    assert "failed: GET http://localhost:8000/gone.png: HTTP 404" in console
    assert [image.media_type for image in played.results[8].images] == ["image/png"]
    assert (left.strip(), server.strip()) == ("0", "<h1>Thank you</h1>")
    assert [denial.subject for denial in played.result.denied] == ["no.test:443"]
    assert re.match("The browser (crashed|failed)", crashed)


@needs_chromium
@pytest.mark.exhaustive
def test_only_where_the_model_goes_becomes_a_question_and_a_crash_leaves_nothing(names, workspace):
    def answer(request):
        if request.path == "/start":
            return request.reply(b"", 302, location=f"http://b.test:{site.port}/")
        if request.path != "/":
            return request.reply(b"document.write('<p>from ' + new URL(document.currentScript.src).hostname)")
        scripts = "".join(f"<script src=//{name}.test:{site.port}/x.js></script>" for name in ("listed", "cdn"))
        noise = "<link rel=preconnect href=https://hint.test><iframe src=https://ads.test></iframe>"
        return page(f"<body>{scripts}{noise}<form><input autocomplete=email><input type=password></form>")(request)

    with web_server(answer) as site:
        played = run(
            workspace,
            browser("open", url=f"http://a.test:{site.port}/start"),
            browser("open", url=f"http://b.test:{site.port}/", hosts=[f"cdn.test:{site.port}"]),
            browser("open", url="https://no.test"),
            then(signalled("--remote-debugging-pipe", signal.SIGKILL), browser("snapshot")),
            LEFT,
            sandbox={"network": [f"listed.test:{site.port}"]},
            approver=lambda request: "no.test" not in request.subject,
        )
    first, second, declined, crashed, left = played.texts
    asked = [request.subject.partition(":")[0] for request in played.of("approval_request")]
    assert asked == ["a.test", "b.test", "cdn.test", "no.test"]
    assert set(names) == {"a.test", "b.test", "cdn.test", "listed.test"}
    assert ("from listed.test" in first, "from cdn.test" in first, "from cdn.test" in second) == (True, False, True)
    assert re.search(rf"Not loaded, since no rule allows them: cdn.test:{site.port}, ads.test:443\.", first)
    assert "The user declined a connection to no.test:443." in declined
    assert [denial.subject for denial in played.result.denied] == ["no.test:443"]
    assert re.match("The browser (crashed|failed)", crashed)
    assert left.strip() == "0"


@needs_chromium
@pytest.mark.exhaustive
def test_chromium_sends_nothing_of_its_own_even_where_every_host_is_allowed(names, workspace):
    put(workspace, {"index.html": FORM + "<input type=password><input autocomplete=cc-number>"})
    steps = (
        browser("open", url=f"file://{workspace}/index.html"),
        on("Name", "type", text="helo wrld"),
        bash("sleep 12"),
    )
    assert_all_ran(run(workspace, *steps, sandbox={"network": ["*"]}, approver=yes))
    assert names == []


@needs_chromium
@pytest.mark.exhaustive
def test_files_tabs_and_downloads_stay_in_the_sandbox(workspace, home):
    html = """<a href=b.html target=_blank>Other</a> <a href="data:text/plain,kept" download="../r.txt">Report</a>
    <input type=file aria-label=Photo onchange="this.files[0].text().then(t => document.body.append('got ' + t))">
    <button onclick="setTimeout(() => document.body.append('late ' + prompt('Who?')), 0)">Ask</button>
    <input aria-label=Find onkeydown="document.title = event.key"> <button disabled>Off</button>
    <iframe src=.env></iframe><iframe src=../diary.txt></iframe>"""
    put(workspace, {"a.html": html, "b.html": "<h1>Second</h1><p>a<p>b", "photo.txt": "a cat", ".env": "the eagle"})
    put(home, {"diary.txt": "the eagle"})
    played = run(
        workspace,
        browser("open", url=f"file://{workspace}/a.html"),
        on("Other"),
        on("Report"),
        browser("back"),
        on("Report"),
        lambda seen: bash("cat " + re.search(r"Downloaded to (.*)\]", seen.results[-1].text)[1]),
        on("Photo", "upload", path="photo.txt"),
        on("Ask", accept=True, text="Ana"),
        browser("wait", text="late Ana"),
        on("Find", "press", text="Escape"),
        on("Off"),
        then(lambda: put(workspace, {".env.local": "the eagle"}), browser("snapshot")),
    )
    _, other, elsewhere, back, _, downloaded, uploaded, _, waited, pressed, disabled, restarted = played.texts
    assert "(in a new tab; back leaves it)" in other
    assert 'heading "Second"' in other
    assert "is not a ref on the page" in elsewhere
    assert "/a.html\n" in back
    assert downloaded == "kept"
    assert "got a cat" in uploaded
    assert "late Ana" in waited
    assert "Title: Escape" in pressed
    assert "element is not enabled" in disabled
    assert "Use open" in restarted
    assert [result.error for result in played.results] == [False, False, True, *[False] * 7, True, True]
    assert not any("eagle" in text for text in played.texts)


@needs_chromium
@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("victim", "told"),
    [
        ("--type=renderer", "The page crashed"),
        ("run-driver", "The browser (crashed|failed)"),
        ("browser.driver", "The browser ended unexpectedly"),
    ],
)
def test_a_crash_is_named_and_leaves_nothing(workspace, victim, told):
    opening = browser("open", url=f"file://{workspace}/a.html")
    put(workspace, {"a.html": "<h1>Here</h1>"})
    again = opening, browser("close")
    played = run(workspace, opening, then(signalled(victim, signal.SIGKILL), browser("snapshot")), *again, LEFT)
    assert played.results[1].error
    assert re.search(told, played.texts[1])
    assert 'heading "Here"' in played.texts[2]
    assert played.texts[-1].split()[0] == "0"


@needs_chromium
@pytest.mark.exhaustive
async def test_a_page_that_never_yields_is_ended_by_an_abort(workspace):
    put(workspace, {"a.html": '<button onclick="console.log(1); for (;;);">Spin</button>'})
    model = ScriptedModel(browser("open", url=f"file://{workspace}/a.html"), on("Spin"), LEFT, "Done.")
    async with Agent(model, workspace=workspace, tools=["bash", "browser"]) as agent:
        async for event in agent.stream("Go."):
            if event.type == "call_start" and event.subject.startswith("click"):
                asyncio.get_running_loop().call_later(1, agent.abort)
        assert not processes("chromium") | processes("run-driver")
        await agent.run("Again.")
    _, spun, left = model.requests[-1].results
    assert "The browser was closed, since the action had not finished" in spun.text
    assert left.text.split()[0] == "0"


@needs_chromium
@pytest.mark.exhaustive
def test_in_ask_mode_the_person_is_told_what_is_clicked_and_looking_is_free(workspace):
    put(workspace, {"a.html": "<button>Send</button>"})
    steps = browser("open", url="a.html"), browser("snapshot"), on("Send"), browser("click", ref="[ref=e2]")
    played = run(workspace, *steps, policy={"mode": "ask"}, approver=yes)
    opening, click, _ = played.of("approval_request")
    assert not any(result.error for result in played.results)
    assert (opening.suggestion, click.reason) == (
        "browser",
        '`browser click e2 (button "Send")` needs approval in this mode',
    )


@needs_chromium
@pytest.mark.exhaustive
async def test_read_only_mode_gets_a_browser_of_its_own_that_cannot_write(workspace):
    put(workspace, {"shop.py": SHOP.replace('"up"', '"/tmp/up"'), "index.html": FORM})
    serve = bash("rm -f /tmp/up; python3 shop.py >/dev/null 2>&1 & until test -e /tmp/up; do sleep 0.01; done")
    opening = browser("open", url="localhost:8000")
    model = ScriptedModel(opening, "Done.", browser("snapshot"), serve, opening, on("Send", accept=True), "Done.")
    async with Agent(model, workspace=workspace, tools=["bash", "browser"]) as agent:
        await agent.run("Go.")
        agent.set_mode("read-only")
        await agent.run("Again.")
    early, ended, _, opened, sent = model.requests[-1].results
    assert "did not open: Connection refused." in early.text
    assert "It also ends when the sandbox restarts or the mode changes. Use open." in ended.text
    assert (opened.error, sent.error, (workspace / "order").exists()) == (False, True, False)


@needs_chromium
@pytest.mark.exhaustive
def test_what_never_arrives_does_not_hang_it(names, workspace):
    pages = {
        "/poll": "<h1>Poll</h1><script>fetch('/never'); for (let i = 0; i < 30; i++) alert(i)</script>",
        "/lazy": "<h1 style='height: 20000px'>Lazy</h1><iframe loading=lazy src=/poll></iframe>",
        "/frame": "<h1>Frame</h1><iframe src=/never></iframe>",
        "/script": "<title>Script</title><script src=/never></script><h1>Late</h1>",
    }
    with web_server(lambda r: page(pages[r.path])(r) if r.path in pages else r.rfile.read(1)) as site:
        steps = [browser("open", url=f"http://a.test:{site.port}{path}") for path in pages]
        played = run(workspace, *steps, approver=yes)
    poll, lazy, frame, script = played.texts
    assert ('"Poll"' in poll, '"Poll"' in lazy, '"Frame"' in frame, "Title: Script" in script) == (True,) * 4
    assert ["Loading was stopped" in text for text in played.texts] == [False, False, False, True]


@needs_chromium
@pytest.mark.exhaustive
async def test_a_subagent_has_a_browser_in_its_own_sandbox(workspace):
    put(workspace, {"shop.py": SHOP, "index.html": FORM})
    crew = Crew([task("Look."), browser("snapshot")], {"Look.": [SERVE, browser("open", url="localhost:8000")]})
    await work(workspace, crew, tools=["+task", "+browser"])
    assert "Title: Order" in crew.results("Look.")[1]
    assert crew.results()[1] == "No page is open. Use open."
    assert not processes("chromium")


@needs_chromium
@pytest.mark.exhaustive
def test_the_toolbox_finds_it_and_it_dies_with_rienda(provider, workspace):
    put(workspace, {"a.html": "<h1>Here</h1>"})
    opening = {"call": "browser", "arguments": {"action": "open", "url": f"file://{workspace}/a.html"}}
    provider.play(Call("toolbox", opening), Call("bash", {"command": "touch waiting; sleep 99"}))
    with start_rienda(workspace, "-p", "Go.", "--tools", "+toolbox") as rienda:
        wait_until((workspace / "waiting").exists, 90)
        chromium = processes("chromium")
        rienda.kill()
    assert 'heading "Here"' in provider.requests[-1].body["messages"][-1]["content"]
    assert chromium
    wait_until(lambda: chromium.isdisjoint(processes_named("chromium")))


async def attempt(workspace, program, *steps, limits=None):
    settings = {"browser": {"program": program}, "limits": limits or {}}
    model = ScriptedModel(browser("open", url="localhost:1"), *steps, "Done.")
    async with Agent.from_project(workspace, model=model, tools=["bash", "browser"], settings=settings) as agent:
        await agent.run("Go.")
    return [result.text for result in model.requests[-1].results]


def fake(workspace, script):
    put(workspace, {"chrome": f"#!/bin/sh\n{script}\n"})
    (workspace / "chrome").chmod(0o755)
    return str(workspace / "chrome")


async def test_a_missing_browser_is_named(workspace, home):
    (missing,) = await attempt(workspace, "no-such-browser")
    (unseen,) = await attempt(workspace, fake(home, ""))
    assert "browser.program is 'no-such-browser', which is no program" in missing
    assert "add its folder to sandbox.readable" in unseen


@pytest.mark.exhaustive
async def test_a_browser_that_cannot_start_has_its_say(workspace):
    said, left = await attempt(workspace, fake(workspace, "echo libnss3.so is missing >&2; exit 127"), LEFT)
    assert said.startswith("The browser did not start: libnss3.so is missing")
    assert left.split()[0] == "0"


async def test_a_browser_that_hangs_is_ended_by_the_limit(workspace):
    program = fake(workspace, "trap '' TERM; setsid sh -c 'sleep 99; : chrome' & sleep 99")
    said, left = await attempt(workspace, program, LEFT, limits={"command_seconds": 3})
    assert "The browser was closed" in said
    assert "Timed out after 3 s" in said
    assert left.split()[0] == "0"


@pytest.mark.parametrize(
    ("policy", "step", "told"),
    [
        ({"mode": "ask"}, browser("open", url="a.test"), "`browser open a.test` needs approval in this mode"),
        ({"mode": "ask"}, browser("snapshot"), "No page is open. Use open."),
        ({"mode": "listed"}, browser("click", ref="e1"), "is not listed in policy.allow"),
        ({"deny": ["browser"]}, browser("screenshot"), "denied by the rule browser"),
        ({"deny": ["network(*.test)"]}, browser("open", url="a.test"), "connecting to a.test:443 is denied"),
        ({}, browser("open", url="file:///WORKSPACE/.env"), ".env is hidden or outside the sandbox"),
        ({}, browser("upload", ref="e1", path="~/.gitconfig"), "is hidden or outside the sandbox"),
        ({}, browser("open", url="javascript:alert(1)"), "it must start with one of http://, https://, file://"),
        ({}, browser("select", ref="e1"), "select needs text"),
    ],
)
def test_what_is_refused_starts_nothing(workspace, monkeypatch, policy, step, told):
    monkeypatch.setattr("rienda.batteries.browser.chromium.running", None)
    put(workspace, {".env": "A=1"})
    step = call("browser", **json.loads(step.arguments.replace("/WORKSPACE", str(workspace))))
    assert told in run(workspace, step, policy=policy).texts[0]


@needs_chromium
@pytest.mark.exhaustive
@pytest.mark.parametrize(("tier", "without_its_own"), [("bubblewrap", True), ("off", False)])
def test_an_ordinary_users_chromium_is_always_in_a_sandbox(provider, workspace, tmp_path, tier, without_its_own):
    put(workspace, {"a.html": "<h1>Here</h1>", "tier.toml": f'[sandbox]\ntier = "{tier}"'})
    opening, waiting = {"action": "open", "url": "a.html"}, {"command": "touch waiting; sleep 99"}
    provider.play(Call("browser", opening), Call("bash", waiting))
    ordinary = (lambda: become_ordinary(tmp_path)) if os.geteuid() == 0 else None
    flags = "--tools", "+browser", "--config", "tier.toml"
    with start_rienda(workspace, "-p", "Go.", *flags, preexec_fn=ordinary) as rienda:
        wait_until((workspace / "waiting").exists, 90)
        assert bool(processes("--no-sandbox")) == without_its_own
        rienda.terminate()
    assert 'heading "Here"' in provider.requests[-1].body["messages"][-1]["content"]


@needs_chromium
@pytest.mark.exhaustive
def test_without_a_sandbox_a_deny_rule_stops_redirects_and_a_pages_requests(workspace):
    def serve(request):
        if request.path == "/away":
            return request.reply(b"", 302, location=there)
        worker = f"new Worker(URL.createObjectURL(new Blob([`fetch('{there}')`])))"
        return page(f"<h1>Here</h1><img src=/away><iframe src={there}></iframe><script>{worker}</script>")(request)

    with web_server() as denied, web_server(serve) as site:
        there, policy = f"http://127.0.0.1:{denied.port}/", {"deny": [f"network(localhost:{denied.port})"]}
        steps = (browser("open", url=f"127.0.0.1:{site.port}/{path}") for path in ("", "away"))
        played = run(workspace, *steps, tier=None, sandbox={"tier": "off"}, policy=policy)
    assert 'heading "Here"' in played.texts[0]
    assert f"no rule allows them: 127.0.0.1:{denied.port}" in played.texts[0]
    assert "Denied: connecting to" in played.texts[1]
    assert (denied.requests, len(played.result.denied)) == ([], 1)


@needs_chromium
@pytest.mark.exhaustive
def test_under_landlock_it_needs_all_of_the_network(workspace):
    require("landlock")
    with web_server(page("<h1>Hello</h1>")) as site:
        step = browser("open", url=f"localhost:{site.port}")
        refused = run(workspace, step, tier="landlock")
        granted = run(workspace, step, tier="landlock", sandbox={"network": ["0.0.0.0:*"]})
    assert (refused.results[0].error, refused.result.status) == (True, "blocked")
    assert 'heading "Hello"' in granted.texts[0]


@needs_chromium
@pytest.mark.exhaustive
def test_a_slip_loses_neither_the_page_nor_a_download_and_frames_are_waited_for(workspace):
    html = """<a href="data:,one" download=r.txt>One</a> <a href="data:,two" download=r.txt>Two</a>
    <input type=file aria-label=Photo> <iframe srcdoc="<p>Paid"></iframe>
    <select aria-label=Month><option value=1>0<option value=2>1</select> <input type=date aria-label=Day>"""
    put(workspace, {"a.html": html})
    played = run(
        workspace,
        browser("open", url="a.html"),
        on("Photo", "upload", path="gone.txt"),
        browser("wait", text="Paid"),
        on("Month", "select", text="1"),
        on("Day", "type", text="01/02/2020"),
        on("One"),
        on("Two"),
        lambda seen: bash("cat " + " ".join(re.search(r"Downloaded to (.*)\]", r.text)[1] for r in seen.results[-2:])),
    )
    _, upload, waited, selected, day, *_, downloads = played.texts
    assert upload.endswith("gone.txt: No such file or directory.")
    assert waited.startswith("Page: ")
    assert 'option "1" [selected]' in selected
    assert day.startswith("The field did not take '01/02/2020'")
    assert downloads == "onetwo"
