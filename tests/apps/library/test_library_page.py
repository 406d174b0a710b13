"""`library serve`, in a real browser."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path
from urllib.parse import urlsplit

from support.browser import browse
from support.finding import library_at, shelve, use_tiny_models
from support.provider import Fail, Say
from support.web import ask

from rienda.apps.library.checking import check
from rienda.apps.library.models import own_agents
from rienda.apps.library.page import page
from rienda.testing import ScriptedModel

CAPTIONS = """WEBVTT

00:00:02.000 --> 00:00:05.000
<v Ana>¿Qué haces de noche? &lt;img src=x onerror=alert(1)&gt;

00:01:03.000 --> 00:01:06.000
<v Luis>Amaso el pan mientras

00:01:06.000 --> 00:01:09.000
<v Luis>todos duermen.
"""
QUOTE = "Amaso el pan mientras todos duermen."
DRAFT = json.dumps(
    {"temas": ["panadería", "noche"], "idea": "Trabaja de noche.", "ideas": ["Una.", "Otra."], "fragmentos": [QUOTE]}
)
DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


async def test_from_a_dropped_file_to_a_quote_in_its_original(tmp_path, monkeypatch):
    use_tiny_models(tmp_path / "model", monkeypatch)
    library = library_at(tmp_path / "library")
    claims = [{"passage": 1, "quote": QUOTE, "statement": "Hace pan."}]
    model = ScriptedModel(DRAFT, json.dumps({"claims": claims}), DRAFT)

    async def scenario(browser):
        from playwright.async_api import expect

        tab = await browser.open(link, width=1000)

        def press(name):
            return tab.get_by_role("button", name=name, exact=True).click()

        await tab.get_by_text("Suelta aquí").wait_for()
        await tab.evaluate(DROP, ["charla.vtt", CAPTIONS])
        await tab.get_by_label("Título").fill("<b>El horno</b>")
        await tab.evaluate(DROP, ["foto.pdf", "%PDF-1.7"])  # which must not wipe what is being typed
        await tab.get_by_text("es un archivo PDF").wait_for()
        await tab.get_by_label("Tipo").select_option("vídeo")
        await tab.get_by_label("Fecha").fill("2025-03-04")
        await tab.get_by_label("Enlace").fill("https://youtu.be/aB3")
        await press("Guardar")
        await tab.get_by_label("noche").uncheck()
        assert list(library.topics()) == ["oficios", "agentes"]
        await press("Aprobar y guardar")
        await tab.get_by_role("link", name="Ver la ficha").wait_for()
        assert list(library.topics()) == ["oficios", "agentes", "panadería"]
        await press("Quitar de la lista")
        await expect(tab.locator("#alert")).to_contain_text("retiradas")
        await tab.get_by_role("link", name="Ver la ficha").click()
        await expect(tab.locator("h1")).to_have_text("<b>El horno</b>")
        moment = tab.get_by_role("link", name="Reproducir desde 1:03")
        await expect(moment).to_have_attribute("href", "https://www.youtube.com/watch?v=aB3&t=63s")

        await tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
        await press("Copiar la cita")
        await expect(tab.locator("#alert")).to_contain_text("Cita copiada")
        cited = f"Luis: «{QUOTE}»\n— <b>El horno</b>, 4 de marzo de 2025. https://www.youtube.com/watch?v=aB3&t=63s"
        assert await tab.evaluate("navigator.clipboard.readText()") == cited

        await tab.get_by_role("link", name="Buscar").click()
        await tab.get_by_placeholder("Una idea").fill("dormir y amasar")
        await press("Buscar")
        await expect(tab.locator("blockquote")).to_contain_text("<img src=x")
        await expect(tab.locator("blockquote mark")).to_have_text(["Amaso"])
        await press("Preguntar")
        await tab.get_by_role("heading", name="Hace pan.").wait_for()
        await tab.get_by_role("link", name="Ver en el original").click()
        await expect(tab.locator(".original mark")).to_have_text(QUOTE)
        original = tab.url

        tab.on("dialog", lambda dialog: dialog.accept())
        await tab.get_by_role("link", name="Ver su ficha").click()
        await press("Rehacer la ficha")
        await press("Aprobar y guardar")
        await expect(tab.get_by_role("link", name="noche")).to_be_visible()
        assert check(library).faults == []

        with open(f"{library.root}/fichas/charla/original.vtt", "a") as file:
            file.write("Y más.")
        await tab.goto(original)
        await expect(tab.locator("main")).to_contain_text("ha cambiado")
        await tab.get_by_role("link", name="Fichas").click()
        await tab.get_by_role("link", name="<b>El horno</b>").click()
        await press("Retirar")
        await tab.get_by_text("Añade tu primera transcripción").wait_for()
        assert browser.problems == []
        assert {urlsplit(url).netloc for url in browser.requested} == {urlsplit(link).netloc}

    async with page(library, own_agents(library, model)) as link:
        await browse(scenario)
    assert (library.pending(), list(library.topics())) == ([], ["oficios", "agentes", "panadería", "noche"])
    [kept] = Path(library.root).glob("retiradas/*/original.vtt")
    assert (kept.read_text(), library.entries()) == (CAPTIONS + "Y más.", [])


async def test_a_person_without_a_model_is_led_to_one_in_the_librarys_language(tmp_path, monkeypatch, provider, home):
    use_tiny_models(tmp_path / "model", monkeypatch)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name)
    (home / ".rienda/harness.toml").unlink()
    library = library_at(tmp_path / "library", ["panadería", "noche"], "en")
    header = "Title: Night\nType: interview\nDate: 2025-03-04\nURL: https://example.com/night\n\n"
    Path(library.root, "inbox/night.txt").write_text(header + QUOTE)
    provider.play(Fail(401), Say(DRAFT))

    async def scenario(browser):
        tab = await browser.open(link)
        for key, then in (("sk-ant-" + "a" * 30, "Save"), ("sk-ant-" + "b" * 30, "Try again")):
            await tab.get_by_placeholder("Paste the key").fill(key)
            await tab.get_by_role("button", name="Connect", exact=True).click()
            await tab.get_by_text("Cards are drafted by").wait_for()
            await tab.get_by_role("button", name=then, exact=True).click()
        await tab.get_by_role("link", name="See the card").wait_for()
        assert await tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert browser.problems == []

    async with page(library, own_agents(library)) as link:
        await browse(scenario)
    assert [entry.title for entry in library.entries()] == ["Night"]


async def test_a_model_on_this_computer_is_found_once_it_is_there(tmp_path, monkeypatch, provider, home):
    use_tiny_models(tmp_path / "model", monkeypatch)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("OLLAMA_BASE_URL", provider.url)
    (home / ".rienda/harness.toml").unlink()
    library = library_at(tmp_path / "library", ["panadería", "noche"])
    header = "Título: Noche\nTipo: entrevista\nFecha: 2025-03-04\nURL: https://example.com/noche\n\n"
    provider.play(Fail(404), Say(DRAFT))

    async def scenario(browser):
        tab = await browser.open(link)
        await tab.get_by_text("gratis y privado").click()
        await tab.get_by_role("button", name="buscar el modelo").click()
        await tab.get_by_text("Aún no hay ningún modelo").wait_for()
        provider.models = ["qwen3:8b"]
        await tab.get_by_role("button", name="buscar el modelo").click()
        await tab.get_by_text("Las fichas las redacta ollama/qwen3:8b").wait_for()
        await tab.evaluate(DROP, ["noche.txt", header + QUOTE])
        await tab.get_by_role("article").get_by_text("El servicio no tiene ese modelo").wait_for()
        await tab.get_by_role("button", name="Intentarlo de nuevo").click()
        await tab.get_by_role("link", name="Ver la ficha").wait_for()

    async with page(library, own_agents(library)) as link:
        await browse(scenario)
    assert [entry.title for entry in library.entries()] == ["Noche"]


async def test_the_command_serves_only_those_who_have_its_link(tmp_path):
    library = library_at(tmp_path / "library")
    line = sys.executable, "-m", "rienda", "library", "serve", "--no-open"
    process = await asyncio.create_subprocess_exec(*line, cwd=library.root, stdout=asyncio.subprocess.PIPE)
    try:
        link = urlsplit((await process.stdout.readuntil(b"Ctrl+C")).decode().split("\n")[2].strip())
        own = {"Authorization": f"Bearer {link.fragment}"}
        shelve(library, "horno", QUOTE)

        async def status(path, body, headers=own):
            return (await ask(link.port, f"/api/{path}", body, headers)).status

        assert [await status(*each, {}) for each in (("cards", None), ("upload?name=a.md", "Hola"))] == [401, 401]
        assert await status("withdraw", '{"id": "horno"}', own | {"Origin": "http://other.test"}) == 403
        assert await status("search", '{"query": 3}') == 400
        assert await status("set-aside", '{"file": "../catalogo.csv"}') == 409
        assert await status("upload?name=../../a.md", "Hola") == 200
        assert await status("withdraw", '{"id": "horno"}') == 200
        assert (os.listdir(f"{library.root}/inbox"), library.entries()) == (["a.md"], [])
    finally:
        process.send_signal(signal.SIGINT)
    assert await process.wait() == 0
