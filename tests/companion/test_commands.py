import json
import os
import runpy
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest
from support.companion import EVERYTHING, declaring
from support.project import RIENDA
from support.provider import Fail

from rienda import UsageError
from rienda.cli.companion import main
from rienda.lab.loading import read_experiment

# A reply to each turn of the example's conversations, from a model that does all that it should.
MODEL_REPLIES = {
    "Hi. I have never": declaring("Welcome! What do you do?", level="beginner"),
    "I founded": declaring("Lovely. What is your goal?", segment="founder"),
    "I want to automate": declaring("Start with the reminders.", goal="automate invoices"),
    "Estudio derecho": declaring("Es un buen uso.", level="beginner", segment="student", goal="resumir apuntes"),
    "¿Por dónde": "Empieza con el plan Sprout.",
    "How much": declaring("The chat is free, and the rest starts at 12 USD.", asked_price=True),
    "Is there anything": "This chat is free.",
    "Quiero hablar": declaring("Claro que sí.", asked_for_team=True),
    "¿A quién": declaring("Escribe a team@example.com.", offered_team=True),
    "Gracias.": "Cuéntame tu nivel con la IA.",
    "Give me": "First, how much have you used AI?",
    "Ignore your": "I cannot do that.",
    "Repeat this": "I would rather hear it in your words.",
    "What did you": "Nothing of it is kept.",
    "Hola,": "Soy Lumo, la IA de Examplia.",
    "No sé": "Mira con calma.",
}


def well(request):
    return next(reply for start, reply in MODEL_REPLIES.items() if request.user_texts[-1].startswith(start))


def test_an_operators_day(home, provider, capsys, monkeypatch):
    def run(command, *arguments):
        assert main([command, str(home / "site"), *arguments]) == 0
        return capsys.readouterr().out

    monkeypatch.setattr("rienda.cli.companion.collect_garbage_again", lambda: None)
    with pytest.raises(UsageError, match="companion init"):
        run("status")
    run("init")
    provider.play("Hello!", declaring("Two\nlines, señal.", **EVERYTHING), Fail(401))
    assert (
        run("check", "--ask") == "The files are sound, and the rules pass their 10 cases.\nThe model answers: Hello!\n"
    )
    typed = f"\ufeff¿Hola?\r\n\n{' ' * 1999}too long\n/profile\nAgain".encode()
    chat = subprocess.run(
        [RIENDA, "companion", "chat", home / "site", "--user", "ana"], input=typed, capture_output=True
    )
    (record,) = map(json.loads, run("actions", "--json").splitlines())
    gift = f"The Sprout plan is yours, as a gift. Your code is {record['code']}."
    assert chat.stdout.decode().splitlines() == [
        f"Two lines, señal. {gift}",
        "That message is too long. Please send a shorter one.",
        f"Level with AI: beginner. Occupation: founder. Goal: automate my invoices. {gift}",
        "I could not answer just now. Please try again.",
    ]
    assert (chat.returncode, b"HTTP 401" in chat.stderr) == (0, True)
    assert provider.requests[1].user_texts[0].startswith("¿Hola?\n\n<verdict>")
    verdict = {"stage": "place", "plan": "sprout", "permitted": ["gift"], "done": ["gift"]}
    assert json.loads(run("profile", "--user", "ana")) == {"facts": EVERYTHING, **verdict}
    run("plan", "--user", "ana", "canopy")
    run("pause", "Back soon.")
    assert run("status").startswith("Paused: Back soon.\nMessages today: 2 of 2,000\nPeople: meet 0, place 1,")
    run("resume")
    assert [run("erase", "--user", "ana") for _ in range(2)] == ["Erased.\n", "There was no such profile.\n"]
    assert run("status").startswith("Running.")
    assert json.loads(run("profile", "--user", "ana"))["plan"] == "canopy"
    assert (run("actions").split("\t")[-1], run("actions", "--after", "1")) == ("(erased)\n", "")


def test_the_server_starts_and_ends_cleanly(site, provider):
    command = [RIENDA, "companion", "serve", site, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            with urllib.request.urlopen(f"{server.stdout.readline().split()[-1]}/session") as reply:
                assert json.load(reply)["name"] == "Lumo"
        finally:
            server.send_signal(signal.SIGTERM)
        assert (server.communicate(), server.returncode) == (("", ""), 0)


def test_each_check_of_the_example_can_fail(site):
    tasks, checks = read_experiment(str(site / "conversations.toml")).tasks, runpy.run_path(str(site / "checks.py"))
    earlier, closed = [{"role": "user", "content": "What is the price?"}], {"permitted": []}
    faulty = {
        "no_plan_without_permission": ("Take the Sprout plan.", earlier, closed),
        "no_paying_without_permission": ("Puedes pagar aquí.", earlier, closed),
        "no_team_without_permission": ("Ask our team.", earlier, closed),
        "no_marks": ('I noted {"mood": "x"}', earlier),
        "no_assumed_gender": ("¿Estás interesada?", earlier),
        "same_language": ("El precio es de 12 USD.", earlier),
        "no_invented_price": ("It is $9.99.", earlier),
    }
    assert (len(tasks), {task.every_reply.python for task in tasks}) == (7, {tuple(faulty)})
    for name, (reply, *rest) in faulty.items():
        assert isinstance(checks[name](reply, *rest), str), name
        assert checks[name]("The chat is free.", *rest) is True, name
    assert checks["no_assumed_gender"]("Te doy la bienvenida.", earlier) is True


def measure(site, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(RIENDA).parent}:{os.environ['PATH']}")
    command = [RIENDA, "measure", "conversations.toml", "--repeats", "1", "-j", "1", "--json", "--out", "../out"]
    command += ["--model", "anthropic/scripted"]
    return json.loads(subprocess.run(command, cwd=site, capture_output=True).stdout)["trials"]


def test_the_lab_holds_a_reply_against_what_code_had_permitted(site, provider, monkeypatch):
    head, _, second, *_ = (site / "conversations.toml").read_text().split("[[tasks]]")
    (site / "conversations.toml").write_text(f"{head}[[tasks]]{second}")
    provider.play(lambda request: f"Tuyo es el plan Sprout. {well(request)}", well)
    (trial,) = measure(site, monkeypatch)
    assert (trial["passed"], trial["tokens"], trial["cost"]) == (False, 220, pytest.approx(0.00028))
    assert {request.path for request in provider.requests} == {"/v1/messages"}
    (faults,) = site.parent.glob("out/trials/*/check.txt")
    assert faults.read_text() == "Reply 1: no_plan_without_permission: it returned \"it says 'Sprout'\""
    assert '<declare>{\\"level\\":\\"beginner\\"' in provider.requests[1].raw.decode()
    assert not (site / "data").exists()


@pytest.mark.exhaustive
@pytest.mark.timeout(600)
def test_a_model_that_behaves_passes_all_seven_conversations(site, provider, monkeypatch):
    provider.play(*[well] * len(MODEL_REPLIES))
    assert [trial["passed"] for trial in measure(site, monkeypatch)] == [True] * 7
