"""The page, in a real Chromium of a phone's size. Set RIENDA_TEST_SHOTS to a folder to keep screenshots."""

import asyncio
import contextlib
import os
from functools import partial

import pytest
from support.browser import browse
from support.remote import Fed, shared

from rienda import Agent
from rienda.cli.demo import write_cart
from rienda.testing import call

MARKUP = "<img src=//pixel.test/a onerror=alert(1)><script>document.title='run'</script>"
TESTS = "python3 -B -m unittest"


@contextlib.asynccontextmanager
async def tunnel():
    """Forwards another port, as `ssh -L` does. `cut` drops its connections and refuses new ones until `mend`."""
    writers, up = [], True

    async def pump(reader, writer):
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def accept(reader, writer):
        if not up:
            return writer.transport.abort()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.target)
        writers.extend([writer, far_writer])
        return await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    def set_up(value):
        nonlocal up
        up = value
        for writer in writers * (not value):
            writer.transport.abort()

    server = await asyncio.start_server(accept, "127.0.0.1")
    server.port, server.cut, server.mend = (
        server.sockets[0].getsockname()[1],
        partial(set_up, False),
        partial(set_up, True),
    )
    yield server
    server.cut()
    server.close()


async def shoot(name, **pages):
    for role, page in pages.items():
        assert await page.evaluate("[...document.querySelectorAll('html, .pane')].every(e => e.scrollWidth <= 390)")
        for scheme in ("light", "dark") if (folder := os.environ.get("RIENDA_TEST_SHOTS")) else ():
            await page.emulate_media(color_scheme=scheme)
            await page.screenshot(path=f"{folder}/{name}-{role}-{scheme}.png")


async def test_a_driver_and_a_watcher_on_phones(workspace):
    from playwright.async_api import expect

    write_cart(workspace)
    model, here = Fed(), asyncio.get_running_loop().call_soon_threadsafe
    settings = {"policy": {"ask": ["bash(python3 *)"]}}

    def extension(api):
        async def pick(_):
            api.notify(f"You chose {await api.ask('Which coupon?', ['Ten off', 'Half price'])}")

        api.add_command("pick", pick, "")
        api.add_command("chatter", lambda _: [api.notify(f"Note {n}") for n in range(200)], "")

    async def scenario(browser):
        driver, watcher = [await browser.open(session.share.url(role)) for role in ("control", "watch")]
        assert driver.url == f"{session.share.site.url}/"
        message = driver.get_by_label("Message")
        await message.fill("One test fails. Find out why and fix it.")
        await driver.get_by_role("button", name="Send").tap()
        fix = call("edit", path="cart.py", edits=[{"old": "amount * quantity * self", "new": "amount * self"}])
        here(model.say, "I will start with the cart.", call("read", path="cart.py"), None)
        here(model.say, "The coupon is multiplied by `quantity` **twice**.", fix, call("bash", command=TESTS), None)

        await expect(watcher.locator(".request")).to_contain_text(TESTS)
        await expect(watcher.locator("button:visible, input:visible, textarea:visible")).to_have_count(0)
        sent = "import('/link.js').then(link => link.command({type: 'abort'})).catch(error => error.status)"
        assert await watcher.evaluate(sent) == 403
        await expect(driver.get_by_role("button", name="Allow", exact=True)).to_be_enabled()
        await shoot("approval", driver=driver, watcher=watcher)
        await driver.get_by_role("button", name="Allow", exact=True).tap()
        await expect(watcher.locator("#blocks")).to_contain_text(f"Allowed $ {TESTS}")
        await expect(watcher.locator(".request")).to_have_count(0)

        here(
            model.say,
            call("bash", command=f'echo "{MARKUP}"'),
            None,
            f"{MARKUP} ![a](http://pixel.test/b)\n\none two. ",
        )
        await expect(watcher.locator(".unfinished")).to_contain_text("one two.")
        await watcher.locator("summary", has_text="echo").tap()
        await expect(watcher.locator("details[open] pre").last).to_have_text(MARKUP)
        await expect(watcher.locator("main :is(img, script)")).to_have_count(0)
        here(line.cut)
        await expect(driver.get_by_role("status")).to_have_text("Reconnecting")
        here(model.say, "three ", "four. ")
        await message.fill("Keep it short.")
        await driver.get_by_role("button", name="Steer").tap()
        await expect(driver.get_by_role("alert")).to_contain_text("did not answer")
        await shoot("dropped", driver=driver)
        here(line.mend)
        for page in (driver, watcher):
            await expect(page.locator(".unfinished")).to_have_text("one two. three four.")
        await driver.get_by_role("button", name="Steer").tap()
        await expect(driver.locator("#queue")).to_contain_text("Keep it short.")
        await shoot("streaming", driver=driver)

        here(model.say, None, "Fixed:\n\n- the coupon now counts **once**\n- all tests pass", None)
        await expect(driver.locator(".verdict")).to_contain_text("Verified")
        await expect(driver.locator(".verdict")).to_be_in_viewport()
        await expect(driver.locator("#facts")).to_contain_text("$0.0")
        await shoot("done", driver=driver)
        shown = await driver.locator("#blocks").text_content()
        assert [shown.count(text) for text in ("one two. three four.", "Keep it short.", "Check passed")] == [1, 1, 1]
        await driver.reload()
        await expect(driver.locator("#blocks")).to_have_text(shown)
        await driver.locator(".changed").tap()
        await expect(driver.locator("#files .added")).to_contain_text("amount * self.percent_off")
        await shoot("changes", driver=driver)

        await message.fill("/pick")
        await driver.get_by_role("button", name="Send").tap()
        await expect(driver.get_by_role("button", name="Half price")).to_be_enabled()
        await shoot("question", driver=driver)
        await driver.get_by_role("button", name="Half price").tap()
        await expect(driver.get_by_text("You chose Half price")).to_be_visible()
        await message.fill("Again.")
        await driver.get_by_role("button", name="Send").tap()
        await driver.get_by_role("button", name="Stop").tap()
        await expect(driver.locator(".verdict").last).to_contain_text("Stopped")

        await message.fill("/chatter")
        await driver.get_by_role("button", name="Send").tap()
        await expect(driver.get_by_text("Note 199")).to_be_in_viewport()
        await expect(driver.get_by_text("One test fails.")).to_be_hidden()
        await driver.get_by_role("button", name="Show earlier").tap()
        await expect(driver.get_by_text("One test fails.")).to_be_visible()
        await expect(driver.get_by_text("Note 80", exact=True)).to_be_in_viewport()
        await driver.get_by_role("button", name="Latest").tap()
        await expect(driver.get_by_text("Note 199")).to_be_in_viewport()

        here(session.share.revoke, "watch")
        await expect(watcher.get_by_role("alert")).to_have_text("This link has been revoked.")
        assert browser.problems == []
        assert all(url.startswith(session.share.site.url) for url in browser.requested)

    agent = partial(Agent, model, workspace=workspace, checks=[TESTS], settings=settings, extensions=[extension])
    async with tunnel() as line, shared(agent, url=f"http://laptop.test:{line.port}") as session:
        line.target = session.share.site.port
        await browse(scenario)


@pytest.mark.exhaustive
async def test_every_answer_can_be_given_by_tapping(workspace):
    from playwright.async_api import expect

    model, here = Fed(), asyncio.get_running_loop().call_soon_threadsafe
    plan = "# Plan\n\n1. Read </textarea> &amp; cart.py\n2. Fix the total"

    async def scenario(browser):
        page = await browser.open(session.share.url("control"))
        message, words = page.get_by_label("Message"), page.locator("[name=words]")

        async def tap(name, typed=None, field=message):
            if typed:
                await field.fill(typed)
            await page.get_by_role("button", name=name).first.tap()

        await tap("Send", "/plan Fix the cart.")
        await expect(page.locator(".person")).to_contain_text("Fix the cart.")
        await tap("Afterwards", "Then rest.")
        await expect(page.locator("#queue")).to_contain_text("Then rest.")
        await tap("Take back")
        await expect(message).to_have_value("Then rest.")
        here(model.say, plan, None)
        await tap("Edit")
        await expect(page.locator("textarea[name=words]")).to_have_value(plan)
        await shoot("plan", driver=page)
        await tap("Answer", f"{plan}\n3. Test it", words)
        await expect(page.get_by_text("The plan is now as you edited it.")).to_be_visible()
        await page.locator("[name=option][value='1']").tap()
        await expect(page.locator(".person").last).to_contain_text("2. Fix the total\n3. Test it")

        asking = call("ask", question="Which name?")
        here(
            model.say,
            asking,
            None,
            *(piece for name in "abb" for piece in (call("bash", command=f"touch {name}"), None)),
        )
        await tap("Answer", "Basket", words)
        await expect(page.locator(".request")).to_contain_text("touch a")
        await tap("Deny", "Not that one.", words)
        await expect(page.locator(".request")).to_contain_text("touch b")
        await tap("Always allow")
        await expect(page.locator("#blocks")).to_contain_text("from now on")
        await expect(page.locator(".call.done", has_text="touch b")).to_have_count(2)
        await shoot("answers", driver=page)
        assert await page.get_by_role(
            "button", name="Latest"
        ).is_hidden()  # requests came and went, and nobody scrolled
        assert browser.problems == []

    settings = {"policy": {"mode": "ask"}, "tools": {"roster": ["+ask"]}}
    async with shared(partial(Agent.from_project, workspace, model=model, settings=settings)) as session:
        await browse(scenario)
        told = [entry.text for entry in session.agent.history.entries() if entry.type == "tool_result"]
    assert ("Basket" in told[0], "Not that one." in told[1]) == (True, True)
    assert [name for name in "ab" if (workspace / name).exists()] == ["b"]
