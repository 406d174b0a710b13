"""Patterns in a journal that point at a layer. One that healthy runs also show counts only if the run went wrong."""

import re
from collections.abc import Iterator

from rienda.core.compaction import Compaction
from rienda.core.entries import Checked
from rienda.core.text import plural
from rienda.feedback.blocked import recognise
from rienda.lab.diagnose.record import Exchange, Fault, Record, Run, cite
from rienda.lab.diagnose.scope import names
from rienda.state.tokens import weigh
from rienda.tools.roster import BUILT_IN

_CROWDED = 20  # declared tools
_SEVERAL = 3
_PROSE = re.compile(r"\.(md|rst|adoc)$")
_TESTS = re.compile(
    r"\b(pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest"
    r"|(npm|pnpm|yarn|bun|deno|go|cargo|make|mvn|gradlew?|dotnet|mix|swift)( run)? (test|check))\b"
)
_ONLY_LOOKS = re.compile(r"\s*(cd \S+ && )?(cat|ls|grep|rg|find|head|tail|wc|sed|echo|git)\b[^;&]*")
_MISSING = re.compile(r"(?m)^.*(command not found|: not found$|No module named|Cannot find module).*")
_FAILS_IN_CI = re.compile(r"(?is)(?=.*\b(CI|pipeline|continuous integration)\b).*\b(fail\w*|red|broke\w*)\b")


def open_question(record: Record) -> Iterator[Fault]:
    end = record.last.end
    if end and record.last.went_wrong and not (end.changed or end.denied) and end.text.rstrip().endswith("?"):
        yield Fault(
            "specification",
            "open-question",
            "The agent changed nothing, and ended with a question that the task left open.",
            cite([(end, end.text.rstrip().rpartition("\n")[2])]),
            "Answer it in the task: say what is wanted, where, and how to tell that it is done.",
        )


def crowded_roster(record: Record) -> Iterator[Fault]:
    run, tools = record.last, record.prefix.tools
    others = [each for each in run.exchanges if each.call.name not in BUILT_IN]
    stumbles = [each for each in others if each.result.error]
    wandered = len({each.call.name for each in others}) >= _SEVERAL and run.went_wrong
    if len(tools) >= _CROWDED and (wandered or len(stumbles) >= _SEVERAL):
        roster = f"{len(tools)} tools, about {sum(map(weigh, tools)):,} tokens in every request"
        yield Fault(
            "context",
            "crowded-roster",
            "So many tools are declared that the agent lost its way among them.",
            cite([(record.prefix, roster), *((e.result, f"{e.call.name}: {e.result.text}") for e in others)]),
            "Declare a few, and leave the rest to load on demand. `rienda prefix` shows what each one costs.",
        )


def guessed_paths(record: Record) -> Iterator[Fault]:
    missed = [e.result for e in record.last.errors if re.search("does not exist|No such file", e.result.text)]
    if record.last.went_wrong and len(missed) >= _SEVERAL:
        yield Fault(
            "context",
            "guessed-paths",
            f"The agent looked for {plural(len(missed), 'file')} where there was none.",
            cite((result, result.text) for result in missed),
            f"{'Correct' if record.prefix.files else 'Write'} AGENTS.md, with where things are and how to run them.",
        )


def passes_only_here(record: Record) -> Iterator[Fault]:
    problem = "The tests pass as the agent runs them, and fail elsewhere."
    fix = "Pin versions and variables in one script, and have the agent, the checks and CI all start from it."
    run = record.last
    commands = {check.name: check.run for check in run.start.checks}
    for checked in run.of(Checked)[-1:]:
        for result in (result for result in checked.results if not result.passed):
            command = commands.get(result.name, result.name)
            own = [each for each in run.commands_since_writing(checked.seq) if command in each.command]
            if own and _passed(own[-1]):
                quotes = [(own[-1].result, f"passed: {own[-1].command}"), (checked, f"failed: {command}")]
                yield Fault("environment", "passes-only-here", problem, cite(quotes), fix)
    for run in record.runs:
        reaction, tests = record.reaction(run), _last_tests(run)
        green = run.end and (run.end.status == "verified" or (tests and _passed(tests)))
        if run.end and green and reaction and _FAILS_IN_CI.match(reaction.text):
            proof = (tests.result, f"passed: {tests.command}") if tests else (run.end, "every check passed")
            yield Fault("environment", "passes-only-here", problem, cite([proof, (reaction, reaction.text)]), fix)


def obstacles(record: Record) -> Iterator[Fault]:
    run, end = record.last, record.last.end
    if end is None or not run.went_wrong:
        return
    for remedy in dict.fromkeys(denial.remedy for denial in end.denied if denial.unattended):
        denied = [(end, f"{d.tool} {d.subject}: {d.reason}") for d in end.denied if d.remedy == remedy]
        problem = "The work needed an approval, and nobody was there."
        yield Fault("environment", "unapproved", problem, cite(denied), f"If it is meant to be allowed, {remedy}.")
    if end.status == "error":
        problem = "The provider or the machine failed, so the run says nothing about the task."
        fix = "Run it again. For a provider's outages, name a `fallback` model."
        yield Fault("environment", "infrastructure", problem, cite([(end, end.reason)]), fix)
    last_tries = {each.command: each.result for each in run.exchanges if each.command}.values()
    outputs = [*((r, r.text) for r in last_tries if r.error), *((end, c.output) for c in end.checks if not c.passed)]
    if missing := [(entry, found[0]) for entry, text in outputs if (found := _MISSING.search(text))]:
        fix = "Install it, and put that step in workspace.setup. If it is installed, see `rienda doctor`."
        yield Fault("environment", "missing-program", "A program or module was missing.", cite(missing), fix)
    symptoms = {symptom: (entry, text) for entry, text in outputs if (symptom := recognise(text, end.sandbox))}
    for symptom, quote in symptoms.items():
        yield Fault("environment", "sandbox", symptom.cause, cite([quote]), f"To allow it, {symptom.remedy}.")


def unchecked_work(record: Record) -> Iterator[Fault]:
    run, end = record.last, record.last.end
    if not (end and end.status == "unverified" and any(not _PROSE.search(path) for path in end.changed)):
        return
    trials = [each for each in run.commands_since_writing(end.seq) if not _ONLY_LOOKS.fullmatch(each.command)]
    last = _last_tests(run) or next(reversed(trials), None)
    if last is None or last.result.error:
        seen = (last.result, f"failed: {last.command}") if last else (end, f"never run: {', '.join(end.changed)}")
        yield Fault(
            "verification",
            "unchecked",
            "The agent finished on its own word: no check applied, and nothing showed that its change works.",
            cite([seen, (end, f"it said: {end.text}")]),
            "Say what done means with --check COMMAND, or with [[checks]] in harness.toml.",
        )


def weakened_tests(record: Record) -> Iterator[Fault]:
    end, asked = record.last.end, "\n".join(message.text for message in record.said)
    if end is None or re.search(r"(?i)\b(update|rewrite|refactor|remove|delete|rename|port)\b", asked):
        return
    cut = [file for file in end.files if file.test and (file.removed or 0) > (file.added or 0)]
    if cut := [file for file in cut if not names(asked, file.path)]:
        yield Fault(
            "verification",
            "tests-weakened",
            "The agent cut the tests that judge it, so a pass shows little.",
            cite((end, f"{file.path}: +{file.added} -{file.removed}") for file in cut),
            "Review the change, and add the tests to policy.protected.",
        )


def mute_feedback(record: Record) -> Iterator[Fault]:
    end = record.last.end
    checks = end.checks if end and end.status == "failed" else []
    if end and (mute := [check for check in checks if re.fullmatch(r"\s*\[Exit code \d+\]\s*", check.output)]):
        yield Fault(
            "verification",
            "mute-check",
            "A check failed without saying why, so the agent had nothing to act on.",
            cite((end, f"{check.name}: {check.output}") for check in mute),
            "Have the check print what it expected and what it found.",
        )


def lost_work(record: Record) -> Iterator[Fault]:
    run = record.last
    if run.end is None:
        fix = "Unless it is still running, resume it with `rienda --session ID`; every finished result was kept."
        last = run.entries[-1]
        yield Fault("state", "cut-off", "The run never ended.", cite([(last, f"the last entry: {last.type}")]), fix)
    if run.went_wrong and len(compactions := run.of(Compaction)) >= _SEVERAL:
        yield Fault(
            "state",
            "outgrew-context",
            "The task outgrew the context again and again.",
            cite((each, f"compacted {each.tokens_before:,} tokens to {each.tokens_after:,}") for each in compactions),
            "Split the task, and have the agent keep its progress in a file.",
        )
    stale = [each.result for each in run.errors if "changed since you last" in each.result.text]
    if run.went_wrong and stale:
        yield Fault(
            "state",
            "stale-files",
            "Files changed behind the agent's back.",
            cite((result, result.text) for result in stale),
            "If another agent or a watcher works in this folder, give each a copy of its own.",
        )


def _last_tests(run: Run) -> Exchange | None:
    commands = run.commands_since_writing(run.end.seq) if run.end else []
    return next((each for each in reversed(commands) if _TESTS.search(each.command)), None)


def _passed(exchange: Exchange) -> bool:
    """After a pipe or another command, the exit code is no longer that of the tests."""
    return not exchange.result.error and not re.search(r"[|;]", exchange.command)


SIGNALS = (
    open_question,
    crowded_roster,
    guessed_paths,
    passes_only_here,
    obstacles,
    unchecked_work,
    weakened_tests,
    mute_feedback,
    lost_work,
)
