"""Words as search compares them: without case, accents or endings, and hashed, so that numpy can scan them."""

import re
import unicodedata
from functools import lru_cache
from zlib import crc32

from Stemmer import Stemmer

_FILLERS = {
    "spanish": frozenset(
        """a al algo ante aqui asi aunque bueno cada como con cual cuales cuando cuanta cuantas cuanto cuantos de del
        desde donde e eh el ella ellas ellos en entonces entre era eran es esa esas ese eso esos esta estaba estan
        estas este esto estos fue fueron ha habia han hasta hay he la las le les lo los mas me mi muy ni no nos o os
        para pero por porque pues que quien quienes se ser si sin sobre son su sus tambien te tu un una unas uno unos
        y ya yo""".split()
    ),
    "english": frozenset(
        """a about also an and any are as at be been being but by can could d did do does for from had has have he her
        him his how i if in into is it its just ll m many me mm much my no not of oh okay on or our re s she should so
        some t than that the their them then there these they this those to uh um ve was we well were what when where
        which who whom whose why will with would yeah you your""".split()
    ),
}
# How people ask about a transcript, which tells nothing of what they look for: "what did they say about…"
_ASKING = frozenset(
    """say says said talk talks talked talking discuss discussed discusses discussing discussion discussions mention
    mentioned mentions think thinks thought opinion opinions summarize summarise summary explain explains explained
    regarding someone anyone dice dicen dijo dijeron habla hablan hablo hablaron menciona menciono comenta comento opina
    opinan piensa resume resumen explica explico explique alguien acerca""".split()
)
LANGUAGES = tuple(_FILLERS)
WORD = re.compile(r"[^\W_]+")


def words(text: str) -> list[str]:
    return WORD.findall(re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold())))


def language_of(found: list[str]) -> str:
    return max(LANGUAGES, key=lambda language: sum(map(_FILLERS[language].__contains__, found)))


def terms(found: list[str], language: str) -> list[int]:
    fillers = _FILLERS[language]
    return [_term(word, language) for word in found if word not in fillers]


def query_terms(query: str) -> list[frozenset[int]]:
    """For each word that means something, its term in each language: a library may hold both."""
    found = words(query)
    own = _FILLERS[language_of(found)]
    meant = [word for word in found if word not in own]
    meant = [word for word in meant if word not in _ASKING] or meant
    forms = ([term for language in LANGUAGES for term in terms([word], language)] for word in meant)
    return list(dict.fromkeys(map(frozenset, forms)))


@lru_cache(maxsize=65_536)
def _term(word: str, language: str) -> int:
    return crc32(f"{language} {Stemmer(language, 0).stemWord(word)}".encode())


def matching(query: str, text: str) -> list[str]:
    """The words of `text`, as it writes them, that count as words of `query`."""
    wanted, language = frozenset[int]().union(*query_terms(query)), language_of(words(text))
    return [word for word in set(WORD.findall(text)) if wanted.intersection(terms(words(word), language))]
