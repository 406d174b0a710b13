import asyncio
import contextlib
import json
import os
import threading

from support.browser import browse
from support.companion import EVERYTHING, change, declaring, stored_bytes
from support.provider import Hold, Say, chat_frames
from support.web import ask

from rienda.apps.companion.companion import Companion
from rienda.apps.companion.page import serving_chat
from rienda.apps.companion.page.visitors import network_of
from rienda.testing import ScriptedModel

JSON = {"Content-Type": "application/json"}


@contextlib.asynccontextmanager
async def served(site, model=None):
    async with Companion(site, model) as companion, serving_chat(companion) as server:
        yield companion, server


async def cookie(server):
    return {"Cookie": (await ask(server.port, "/session")).headers["set-cookie"].partition(";")[0]}


async def post(server, headers, message="Hello."):
    """The kind of the first piece, or else the status."""
    reply = await ask(server.port, "/message", json.dumps({"message": message}), JSON | headers)
    return json.loads(reply.body.split(b"\n")[0][6:])["kind"] if reply.status == 200 else reply.status


async def test_only_the_servers_own_cookie_is_an_identity_and_bad_requests_reach_no_model(site):
    async with served(site, model := ScriptedModel(declaring(**EVERYTHING))) as (companion, server):
        ana, bo = await cookie(server), await cookie(server)
        assert await post(server, ana, "\ud800 " + "😀" * 1998) == "text"
        name, (record,) = ana["Cookie"].partition("=")[0], companion.store.records()
        signature = bo["Cookie"].partition(".")[2]
        for forged in ("", record.user, f"{record.user}.", f"{record.user}.{signature}", "é.é"):
            assert await post(server, {"Cookie": f"{name}={forged}"}) == 401
            assert (await ask(server.port, "/profile", headers={"Cookie": f"{name}={forged}"})).status == 401
        assert json.loads((await ask(server.port, "/profile", headers=bo)).body) == {"facts": [], "given": []}
        assert await post(server, ana | {"Origin": "https://elsewhere.test"}) == 403
        assert (await ask(server.port, "/erase", "{}", ana | {"Content-Type": "text/plain"})).status == 415
        assert [await post(server, ana, text) for text in (7, "x" * 2001, "x" * 25_000)] == [400, "too_long", 413]
        assert (await ask(server.port, "/message", b"\xff", ana | JSON)).status == 400
        assert (await ask(server.port, "/companion.toml")).status == 404
    assert len(model.requests) == 1
    async with served(site, ScriptedModel()) as (_, server):  # the identity outlives the process
        profile = json.loads((await ask(server.port, "/profile", headers=ana | {"Accept-Language": "fr, es"})).body)
    assert profile["facts"][0] == ["Nivel con la IA", "principiante"]


async def test_neither_a_new_cookie_nor_a_claimed_address_escapes_the_limit(site, caplog):
    change(site / "companion.toml", "per_address = 120", "per_address = 2")
    async with served(site, ScriptedModel(*["Hi."] * 9)) as (_, server):
        visitors = [await cookie(server) | {"X-Forwarded-For": f"192.0.2.{number}"} for number in range(5)]
        answers = await asyncio.gather(*(post(server, headers) for headers in visitors))
    assert sorted(answers) == ["text"] * 2 + ["visitor_limit"] * 3
    assert caplog.text.count("set web.proxies") == 1

    change(site / "companion.toml", "# [web]", '[web]\nproxies = 1\nurl = "https://chat.example.com"')
    async with served(site, ScriptedModel(*["Hi."] * 9)) as (_, server):
        given = (await ask(server.port, "/session", headers={"Host": "chat.example.com"})).headers["set-cookie"]
        assert given.startswith("__Host-")
        assert given.endswith("HttpOnly; SameSite=Strict; Secure")
        chains = ["192.0.2.1, 2001:db8::1", "192.0.2.2, 2001:db8::2", "192.0.2.3, [2001:db8:0:1::3]:9", "192.0.2.4"]
        answers = [await post(server, await cookie(server) | {"X-Forwarded-For": chain}) for chain in chains]
    assert answers == ["text", "text", "visitor_limit", "text"]
    assert network_of("::ffff:192.0.2.1") == network_of(" 192.0.2.1:80") == "192.0.2.1"


async def test_a_proxy_can_say_who_is_signed_in(site):
    change(site / "companion.toml", "# [web]", '[web]\nproxies = 1\nuser_header = "X-User"')
    async with served(site, model := ScriptedModel("Hi.")) as (companion, server):
        companion.store.assign("josé", "canopy")
        assert [await post(server, headers) for headers in ({}, {"X-User": "josé".encode()})] == [401, "text"]
    assert "shared workspaces" in model.requests[0].system


async def shoot(page, name):
    if folder := os.environ.get("RIENDA_TEST_SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/{name}.png")


async def test_a_visit_in_chromium(site, provider):
    from playwright.async_api import expect

    markup = "Try <img src=x onerror=alert(1)> or [this](https://elsewhere.test)."
    held = Hold(chat_frames(Say('One moment <declare>{"level": "adv'))[:1], threading.Event())
    provider.play(declaring(markup, level="beginner"), declaring("Start with reminders.", **EVERYTHING), held)

    async def send(page, text):
        await page.get_by_role("textbox").fill(text)
        await page.keyboard.press("Enter")

    async def visit(browser):
        page = await browser.open(server.url)
        await send(page, "I have <b>never</b> used AI.")
        await expect(page.locator(".reply").last).to_have_text(markup)
        await expect(page.get_by_role("button", name="Send")).to_be_enabled()
        await send(page, "I run a bakery, and I want to automate my invoices.")
        await expect(page.locator(".action")).to_contain_text("The Sprout plan is yours")
        assert await page.locator("main :is(img, a, b)").count() == 0
        await shoot(page, "chat")
        await page.reload()
        await expect(page.locator(".reply").last).to_have_text("Start with reminders.")
        await send(page, "And then?")
        await expect(page.locator(".reply").last).to_have_text("One moment")  # while the provider is still writing
        await page.get_by_role("button", name="Your profile").click()
        await expect(page.locator("dd")).to_have_text(list(EVERYTHING.values()))
        await shoot(page, "profile")
        await page.get_by_role("button", name="Erase my profile").click()
        await expect(page.locator("main p")).to_have_text(["Your profile and this conversation are erased."])
        assert await asyncio.to_thread(held.hung_up.wait, 60)
        assert browser.problems == []
        assert all(url.startswith(server.url) for url in browser.requested)

    async def paused_visit(browser):
        page = await browser.open(server.url, width=1100, height=600, dark=True, locale="es-CO")
        await send(page, "Hola")
        await expect(page.locator(".notice")).to_contain_text("en pausa")
        await expect(page.get_by_role("textbox")).to_have_value("Hola")
        await shoot(page, "paused")

    async with served(site) as (companion, server):
        await browse(visit)
        assert b"invoices" not in stored_bytes(site)
        companion.store.pause("")
        await browse(paused_visit)
    assert len(provider.requests) == 3
