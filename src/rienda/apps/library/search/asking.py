"""An answer is a list of claims. One is kept only if code finds its quote in the original that it cites."""

from __future__ import annotations

import asyncio
import re
from importlib.resources import files

import rienda
from rienda.apps.library.library import Library
from rienda.apps.library.models import Agents
from rienda.apps.library.reading import Span, Transcript
from rienda.apps.library.search.filters import Filters
from rienda.apps.library.search.finder import Finder
from rienda.apps.library.search.hits import Hit, Source
from rienda.apps.library.words import Damaged, Words, flat
from rienda.core.events import Value

_PASSAGES, _CLAIMS, _ATTEMPTS, _QUOTE_WORDS = 8, 6, 2, 3
_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|«([^»]+)»')


class Claim(Value):
    """The statement is the model's. The evidence is the original's."""

    statement: str
    evidence: Hit


class Answer(Value):
    """Without claims, there is not enough evidence."""

    claims: list[Claim]
    notes: list[Words]


class Proposed(Value):
    passage: int
    quote: str
    statement: str


class Proposal(Value):
    claims: list[Proposed]


async def answer(finder: Finder, question: str, filters: Filters, agents: Agents) -> Answer:
    library, results = finder.library, await asyncio.to_thread(finder.search, question, _PASSAGES, filters)
    claims: list[Claim] = []
    failed: list[Proposed] = []
    if hits := results.hits:
        instructions = files(__package__).joinpath("answer.md").read_text("utf-8")
        async with agents(instructions.format(language=library.say("Spanish", "English"))) as agent:
            prompt = _prompt(question, hits)
            for _ in range(_ATTEMPTS):
                try:
                    proposed = (await agent.run(prompt, output=Proposal)).claims[:_CLAIMS]
                except rienda.RunFailed as failure:
                    if failure.result.status != "limit":
                        raise
                    es = f"El modelo no dio una respuesta que se pueda comprobar ({failure.result.reason})."
                    note = Words(es, f"The model gave no answer that can be checked ({failure.result.reason}).")
                    return Answer(claims, [*results.notes, note])
                checked = [await asyncio.to_thread(_verified, library, hits, each) for each in proposed]
                claims = [claim for claim in checked if claim] or claims
                if not (failed := [each for each, claim in zip(proposed, checked, strict=True) if not claim]):
                    break
                quotes = "\n".join(f"- {each.quote}" for each in failed)
                prompt = f"These quotes, or words that their statements quote, are not in the passages:\n{quotes}\n"
                prompt += "Give the whole answer again. Copy whole sentences exactly, or leave the claim out."
    dropped = Words(
        f"Afirmaciones descartadas porque su cita no está en el original: {len(failed)}.",
        f"Claims dropped because their quote is not in the original: {len(failed)}.",
    )
    return Answer(list(dict.fromkeys(claims)), results.notes + [dropped] * bool(failed))


def _prompt(question: str, hits: list[Hit]) -> str:
    passages = (
        f"<passage number={number}>\nFrom: {hit.title}, {hit.date}. Speaking: {hit.speaker or 'not stated'}\n"
        f"{hit.quote}\n</passage>"
        for number, hit in enumerate(hits, 1)
    )
    return "\n\n".join([*passages, f"Question: {question}"])


def _verified(library: Library, hits: list[Hit], proposed: Proposed) -> Claim | None:
    """The original is opened again: it may have changed while the model read. A wrong number alone is forgiven."""
    if len(proposed.quote.split()) < _QUOTE_WORDS or not proposed.statement.strip():
        return None
    inner = ["".join(groups) for groups in _QUOTED.findall(proposed.statement)]
    for _, hit in sorted(enumerate(hits, 1), key=lambda numbered: numbered[0] != proposed.passage):
        try:
            source = Source(library, library.entry(hit.id))
        except Damaged:
            continue
        passage = source.transcript.part(Span(hit.start, hit.end))
        if (span := _located(passage, proposed.quote)) and all(_located(passage, words) for words in inner):
            return Claim(flat(proposed.statement), source.hit(Span(hit.start + span.start, hit.start + span.end)))
    return None


def _located(passage: Transcript, quote: str) -> Span | None:
    return passage.locate(quote) or passage.locate(quote, loosely=True)
