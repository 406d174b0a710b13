"""What runs, and what has been allowed."""

import time

from rienda.core.errors import UsageError
from rienda.core.text import one_line
from rienda.harness.project import Project
from rienda.harness.trust import Trust
from rienda.views.terminal.dialogs import Choice, Option
from rienda.views.terminal.terminal import Terminal
from rienda.views.trust import loosening_lines


async def jobs(terminal: Terminal, _: str) -> None:
    running = terminal.agent.jobs.list()
    if not running:
        terminal.display.say("Nothing is running in the background.")
        return
    options = [
        Option(job, f"{job.number}  {one_line(job.command, 60)}", f"{time.time() - job.started:.0f} s")
        for job in running
    ]
    if job := await terminal.screen.show(Choice("Stop which job?", options)):
        await terminal.agent.jobs.stop(job.number)
        terminal.display.say(f"Stopped job {job.number}.")


async def forward(terminal: Terminal, port: str) -> None:
    if not (port.isdecimal() and 0 < int(port) < 1 << 16):
        raise UsageError("give the port that the server listens on, as in /forward 3000")
    outside = await terminal.agent.forward(int(port))
    terminal.display.say(f"http://127.0.0.1:{outside} now leads to port {port} of the sandbox.")


async def permissions(terminal: Terminal, _: str) -> None:
    granted = terminal.agent.permissions
    policy = granted.configured
    rules = {"allow": policy.allow, "ask": policy.ask, "deny": policy.deny}
    rows = [(verdict, rule.text) for verdict, listed in rules.items() for rule in listed]
    terminal.display.table([("mode", policy.mode), *rows, *(("remembered", rule) for rule in granted.remembered)])
    if not granted.remembered:
        terminal.display.say('Nothing is remembered: you have not answered "always" in this project.')
    elif rule := await terminal.screen.show(Choice("Revoke which?", [Option(r, r) for r in granted.remembered])):
        granted.revoke(rule)
        terminal.display.say(f"Revoked {rule}.")


async def reload(terminal: Terminal, _: str) -> None:
    if not (project := terminal.sessions.project()).trusted:
        await ask_for_trust(terminal, project)
    await terminal.sessions.reopen()
    terminal.display.say("Reloaded.")


async def trust(terminal: Terminal, _: str) -> None:
    if not (project := terminal.sessions.project()).loosening:
        terminal.display.say("This project's settings loosen nothing, so they need no trust.")
        return
    await ask_for_trust(terminal, project)
    if terminal.sessions.project().trusted != project.trusted:
        await terminal.sessions.reopen()


async def ask_for_trust(terminal: Terminal, project: Project) -> None:
    display = terminal.display
    display.print(map(display.style.warn, loosening_lines(project)))
    options = [
        Option("no", "No", "they are ignored; its restrictions and checks still apply"),
        Option("once", "For now"),
        Option("always", "Until they change"),
    ]
    choice = Choice("Trust these settings?", options, over=terminal.screen.editor, back="is no")
    answer, record = await terminal.screen.show(choice), Trust(project.data)
    if answer == "always":
        record.grant(project.loosening)
    elif answer == "no":
        record.revoke()
    if answer:
        terminal.sessions.trust_for_now(project if answer == "once" else None)
