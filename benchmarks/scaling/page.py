"""Opens a link in Chromium, and waits until the page holds a text. Usage: page.py LINK TEXT [FRAGMENT]"""

import shutil
import sys

from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"]
DRAWN = "text => document.body.textContent.includes(text) && document.body.offsetHeight"

link, text, *fragments = sys.argv[1:]
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
    page = browser.new_page(bypass_csp=True)
    page.goto(link)
    for fragment in fragments:
        page.evaluate("fragment => location.hash = fragment", fragment)
    page.wait_for_function(DRAWN, arg=text, polling=100, timeout=120_000)
    browser.close()
