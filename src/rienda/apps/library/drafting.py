"""The one thing that a model does here: it drafts a card. Code checks the draft, and cuts its quotes from the text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

import rienda
from rienda.apps.library import form
from rienda.apps.library.cards import Draft, unquoted
from rienda.apps.library.library import Library
from rienda.apps.library.models import Agents
from rienda.apps.library.reading import Transcript
from rienda.apps.library.taxonomy import as_topic
from rienda.apps.library.words import Damaged, Language, Words, flat
from rienda.core.entries import RequestFailed
from rienda.core.events import Event, TextDelta
from rienda.core.text import one_line, to_json

if TYPE_CHECKING:
    from rienda import Agent

Progress = Callable[[int, int], object]  # how many of the model's readings are done, and how many there are

_ATTEMPTS = 3
_IDEAS, _QUOTES, _QUOTE_WORDS, _QUOTE_CHARACTERS = 4, 2, 3, 800
# A character for each token of the window leaves about two thirds of it for the instructions, answers and corrections.
_UNKNOWN_WINDOW, _LONGEST_PART = 16_000, 120_000
_LONGEST_REPLY = 4_000  # characters: the longest card that the form allows, with room to spare
_THOUGHTS = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)  # some local servers leave them in the reply
_NO_CARD = Words("El modelo no consiguió una ficha válida.", "The model gave no valid card.")


class BadDraft(Damaged):
    """A draft that cannot go on a card."""


def verified(draft: Draft, transcript: Transcript, chosen: Sequence[str] = ()) -> Draft:
    """`draft` with its quotes as the transcript has them, and any topics that were `chosen` for it. Raises BadDraft."""
    quotes, ideas = _cut(draft.fragmentos, transcript), list(filter(None, map(flat, draft.ideas)))
    topics = [flat(topic) for topic in chosen or draft.temas if as_topic(topic)]
    present = {"temas": topics, "idea": draft.idea.strip(), "ideas": ideas, "fragmentos": quotes}
    if empty := [name for name, value in present.items() if not value]:
        raise BadDraft(_lacking(empty))
    return replace(draft, temas=topics, ideas=ideas, fragmentos=quotes)


def _cut(quotes: Iterable[str], transcript: Transcript) -> list[str]:
    """Each quote in the transcript's own words. Raises BadDraft if one is not there."""
    found, absent = [], []
    for quote in filter(str.strip, quotes):
        if span := transcript.locate(quote) or transcript.locate(unquoted(quote), loosely=True):
            found.append(flat(transcript.text[span.start : span.end]))
        else:
            absent.append(one_line(quote, 200))
    if absent:
        es, en = " ".join(f"«{quote}»" for quote in absent), " ".join(f"“{quote}”" for quote in absent)
        raise BadDraft(
            Words(f"Este fragmento no aparece en el original: {es}", f"This quote is not in the original: {en}")
        )
    return list(dict.fromkeys(found))


def _lacking(fields: Iterable[str]) -> Words:
    names = ", ".join(fields)
    return Words(f"Al borrador le falta: {names}.", f"The draft lacks: {names}.")


async def draft_card(library: Library, title: str, transcript: Transcript, agents: Agents, progress: Progress) -> Draft:
    """A long transcript is read in parts, each by a fresh agent, and their drafts are merged. Raises BadDraft."""
    instructions, heading = _instructions(library.topics(), library.language), f"Title: {title}\n\n"

    async def drafted(prompt: str) -> Draft:
        async with agents(instructions) as agent:
            return await _converse(agent, heading + prompt, transcript, library.language)

    async with agents(instructions) as agent:
        room = min(agent.state.window or _UNKNOWN_WINDOW, _LONGEST_PART)
        if len(transcript.text) <= room:
            progress(0, 1)
            whole = f"{heading}<transcript>\n{transcript.text}\n</transcript>"
            return await _converse(agent, whole, transcript, library.language)
    parts, drafts = _parts(transcript.text, room), list[Draft]()
    for done, part in enumerate(parts):
        progress(done, len(parts) + 1)
        drafts.append(await drafted(f"Part {done + 1} of {len(parts)}.\n\n<transcript>\n{part}\n</transcript>"))
    progress(len(parts), len(parts) + 1)
    while len(drafts) > 1:
        size = max(2, room // max(len(to_json(draft)) for draft in drafts))
        groups = [drafts[at : at + size] for at in range(0, len(drafts), size)]
        drafts = [await drafted(_merging(group)) if len(group) > 1 else group[0] for group in groups]
    return drafts[0]


async def _converse(agent: Agent, prompt: str, transcript: Transcript, language: Language) -> Draft:
    """What is right in a reply is kept, and only the rest is asked for again."""
    kept, wanted = dict[str, Any](), list(form.FIELDS)
    for _ in range(_ATTEMPTS):
        reply, problems = await _reply(agent, f"{prompt}\n\n{form.blank(wanted, language)}"), dict[str, Words]()
        for field, value in form.filled(reply, wanted).items():
            try:
                kept[field] = _within_form(field, value, transcript)
            except BadDraft as fault:
                problems[field] = fault.words
        if not (wanted := [field for field in form.FIELDS if field not in kept and field != "dudas"]):
            return Draft(**kept)
        absent = [field for field in wanted if field not in problems]
        problem = reduce(Words.then, [*problems.values(), *[_lacking(absent)] * bool(absent)])
        prompt = problem.of(language)
    raise BadDraft(_NO_CARD.then(problem))


async def _reply(agent: Agent, prompt: str) -> str:
    """A small model may write until its window is full, which takes many minutes, so it is stopped in time."""
    heard = ""

    def listen(event: Event) -> None:
        nonlocal heard
        if isinstance(event, RequestFailed):
            heard = ""
        elif isinstance(event, TextDelta) and _runs_on(heard := heard + event.text):
            agent.abort()

    stop_listening = agent.subscribe(listen)
    try:
        result = await agent.run(prompt)
    finally:
        stop_listening()
    if result.status == "limit":
        raise BadDraft(_NO_CARD.then(Words(f"({result.reason})", f"({result.reason})")))
    if result.status not in ("verified", "unverified") and not _runs_on(heard):
        raise rienda.RunFailed(result)
    return _THOUGHTS.sub("", heard or result.text)


def _runs_on(reply: str) -> bool:
    return len(reply) > _LONGEST_REPLY and len(_THOUGHTS.sub("", reply)) > _LONGEST_REPLY


def _within_form(field: str, value: str | list[str], transcript: Transcript) -> str | list[str]:
    """A person may write more or less than the card's form asks for. A model may not."""
    if field == "fragmentos":
        quotes = _cut(value, transcript)
        if quotes := [text for text in quotes if len(text.split()) >= _QUOTE_WORDS and len(text) <= _QUOTE_CHARACTERS]:
            return quotes[:_QUOTES]
        raise BadDraft(Words("Un fragmento debe ser de una o dos frases.", "A quote must be a sentence or two."))
    if field == "ideas":
        if len(ideas := list(dict.fromkeys(value))) >= 2:
            return ideas[:_IDEAS]
        raise BadDraft(Words("Hacen falta de dos a cuatro ideas.", "The card needs two to four ideas."))
    return value


def _instructions(topics: Mapping[str, str], language: str) -> str:
    name = "English" if language == "en" else "Spanish"
    new = f"a broad one that other transcripts could share, in {name}, in lower case and with hyphens for spaces"
    if topics:
        listed = "".join(f"\n  - {topic}{f' ({about})' if about else ''}" for topic, about in topics.items())
        choice = (
            f"Only if none of these fits, propose {new}; the owner will decide. Else take their names from:{listed}"
        )
    else:
        choice = f"The library has none yet, so propose them: each {new}."
    return files(__package__).joinpath("texts/draft.md").read_text("utf-8").format(topics=choice, language=name)


def _merging(drafts: list[Draft]) -> str:
    cards = "\n".join(to_json(draft).decode() for draft in drafts)
    return f"These are the cards of its parts, in order. Make one card of them, with quotes from theirs.\n\n{cards}"


def _parts(text: str, room: int) -> list[str]:
    """Of about one size, cut at a line's end or else a sentence's or a word's."""
    parts = []
    while len(text) > room:
        size = len(text) // -(-len(text) // room)
        ends = (text.rfind(mark, size * 3 // 4, min(size * 11 // 10, room)) for mark in ("\n", ". ", " "))
        cut = next((end + 1 for end in ends if end > 0), size)
        parts.append(text[:cut])
        text = text[cut:]
    return [*parts, text]
