"""Puts an add's questions to a person who is there to answer, in the terminal or inside rienda."""

from collections.abc import Awaitable, Callable, Sequence

from rienda.apps.library.curating import approve_topic
from rienda.apps.library.dates import spelled
from rienda.apps.library.facts import NAMES, Facts, Gap, type_name
from rienda.apps.library.library import Library
from rienda.apps.library.outcomes import Missing, Outcome, Unapproved
from rienda.apps.library.proposals import sort_topics
from rienda.apps.library.words import flat

Ask = Callable[[str, Sequence[str]], Awaitable[str | None]]  # one of the options, or any text if none; None declines
Attempt = Callable[..., Awaitable[Outcome]]  # `add` or `redo`, which takes the answers as keywords


async def with_answers(library: Library, attempt: Attempt, ask: Ask, given: Facts | None = None) -> Outcome:
    """Attempts until no question is left, or the person declines one. A redo has no `given`."""
    answers: dict[str, object] = {"given": given} if given else {}
    while True:
        outcome = await attempt(**answers)
        if isinstance(outcome, Missing) and (facts := await _facts(library, outcome, ask)):
            answers["given"] = given = facts.over(given or Facts())
        elif isinstance(outcome, Unapproved) and (topics := await _topics(library, outcome, ask)):
            answers |= {"topics": topics, "draft": outcome.draft}
        else:
            return outcome


async def _facts(library: Library, missing: Missing, ask: Ask) -> Facts | None:
    answers = {}
    for gap in missing.gaps:
        options = {_shown(library, gap, option): option for option in gap.options}
        question = library.say(f"¿Cuál es {NAMES[gap.field].es}?", f"What is {NAMES[gap.field].en}?")
        answer = await ask(f"{flat(missing.file)}: {library.say(gap.reason)} {question}", list(options))
        if not (answer and answer.strip()):
            return None
        answers[gap.field] = options.get(answer, answer)
    return Facts(**answers)


def _shown(library: Library, gap: Gap, option: str) -> str:
    return spelled(option, library.language) if gap.field == "date" else library.say(type_name(option))


async def _topics(library: Library, waiting: Unapproved, ask: Ask) -> list[str]:
    topics, yes = list(sort_topics(library, waiting.draft.temas)[0]), library.say("Sí", "Yes")
    about = f"{flat(waiting.file)}: {flat(waiting.draft.idea)}\n"
    for topic in waiting.proposed:
        es = f"El tema «{topic}» no está en tu taxonomía. ¿Lo añado?"
        question = library.say(es, f"The topic “{topic}” is not in your taxonomy. Shall I add it?")
        if (answer := await ask(about + question, [yes, "No"])) is None:
            return []
        topics += [approve_topic(library, topic)] if answer == yes else []
        about = ""
    if not topics and (known := list(library.topics())):
        chosen = await ask(
            library.say("¿Con cuál de tus temas la guardo?", "Which of your topics shall it have?"), known
        )
        topics += [chosen] if chosen else []
    return topics
