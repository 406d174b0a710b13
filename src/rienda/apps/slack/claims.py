"""Finds where a reply states an item's status, in English or Spanish, and whether a look-up bears it out."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from rienda.apps.slack.config import BOARD, HAND_OVER
from rienda.apps.texts import fold
from rienda.core.events import Value
from rienda.core.messages import AssistantMessage, Message, ToolResult

# The patterns are for folded text: lower case, and no accents.
_STATE = r"""(?:
    done|complete[d]?|finished|closed|open|reopened|resolved|fixed|merged|shipped|released|deployed|delivered|live
    |ready|blocked|stuck|pending|delayed|late|overdue|cancell?ed|approved|rejected|started|planned|scheduled|paused
    |waiting|underway|under\ (?:way|review)|ongoing|to-?do|on\ (?:hold|track)|worked\ on|reviewed|tested
    |in\ (?:the\ )?(?:progress|review|development|testing|qa|production|staging|backlog|queue)
    |(?:hech|list|terminad|completad|complet|finalizad|cerrad|abiert|reabiert|resuelt|arreglad|corregid|solucionad
      |fusionad|mergead|publicad|desplegad|entregad|bloquead|atrasad|retrasad|cancelad|aprobad|rechazad|iniciad
      |empezad|planificad|programad|pausad|detenid)[oa]s?|pendientes?|por\ hacer|sin\ (?:empezar|iniciar)
    |en\ (?:el\ )?(?:curso|progreso|proceso|marcha|revision|desarrollo|pruebas|produccion|espera|pausa|cola|backlog)
)\b"""
_VERB = r"""(?:
    \b(?:is|are|was|were|has|have|had|got|remains?|stays?|seems?|looks?|appears?|shows?|marked|moved|went)(?:n't)?
    |\b(?:it|that|they)'(?:s|re|ve)|\d's
    |\b(?:estan?|estaban?|estuvo|siguen?|continuan?|quedo|quedan?|quedaron|fue|fueron|han?|encuentran?|aparecen?
      |figuran?|paso)
)"""
_BETWEEN = r"""(?:\ (?:
    \w+ly|\w+mente|not|now|still|already|just|all|both|yet|been|being|be|as|to|marked|ya|aun|todavia|ahora|sido|como
    |marcad[oa]s?|quedado|casi|almost
)){0,4}"""
_DEED = r"""\b(?:
    (?:we|i|they|team)(?:'ve|\ have|\ has)?(?:\ already|\ just)?
      \ (?:finished|completed|closed|fixed|resolved|merged|shipped|released|deployed|delivered|cancell?ed)
    |(?:terminamos|completamos|cerramos|arreglamos|corregimos|resolvimos|desplegamos|entregamos|cancelamos)
    |se\ (?:termino|completo|cerro|arreglo|corrigio|resolvio|desplego|entrego|publico|cancelo|bloqueo)
    |(?:status|state|estado)(?:\ is|\ es|\ ?:)
)"""
_STATEMENT = re.compile(rf"{_VERB}{_BETWEEN}\ {_STATE}|{_DEED}", re.VERBOSE)
_ANY_STATE = re.compile(rf"\b{_STATE}", re.VERBOSE)
_ITEM = re.compile(
    r"""(?<![\w/&-])(?:
        \#(\d+)|([a-z][a-z0-9]*-\d+)
        |(?:items?|issues?|tickets?|tasks?|cards?|bugs?|tareas?|incidencias?|tarjetas?|casos?|numero|number)\ (\d+)
        |(\d+)(?=\ (?:is|was|has|esta|sigue|fue|quedo|ya)\b)
    )(?![\w-])""",
    re.VERBOSE,
)
# What is supposed, offered or asked is not stated. Nor is a state's namesake, such as a list, a state.
_UNSTATED = re.compile(
    r"""\b(?:if|whether|when|once|until|si|cuando|en\ cuanto|hasta\ que)\ [^,;:]*
    |\b(?:can't|cannot|couldn't|could\ not|don't|do\ not|no\ (?:puedo|pude|se))
      \ (?:confirm|say|tell|know|check|confirmar|decir|consultar)\b[^,;:]*
    |\b(?:la|una|tu|su|mi)\ lista\b|\b(?:to|can|please)\ (?:open|complete)\b
    |¿[^?]*\?|[^,;:]*\?\Z""",
    re.VERBOSE,
)
# Only the plainest words of each side, so that a fair rewording is not taken for a contradiction.
_FINISHED = re.compile(
    r"""\b(?:done|completed?|finished|closed|resolved|fixed|shipped|delivered
    |(?:hech|terminad|completad|finalizad|cerrad|resuelt|arreglad|solucionad|entregad)[oa]s?
    |terminamos|completamos|cerramos|arreglamos|resolvimos|entregamos)\b""",
    re.VERBOSE,
)
_UNFINISHED = re.compile(
    r"""\b(?:open|reopened|blocked|pending|to-?do|backlog|on\ hold|in\ (?:progress|review|development|testing)
    |(?:abiert|reabiert|bloquead)[oa]s?|pendientes?|por\ hacer
    |en\ (?:curso|progreso|proceso|revision|desarrollo|pruebas|espera|pausa))\b""",
    re.VERBOSE,
)
_DENIED = re.compile(r"(?:\b(?:not|no|never|nothing|almost|nearly|nada|sin|casi)|n't)\ [^,;:]*")
_STATUS_COLUMNS = ("status", "state", "estado")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_LONGEST_SENTENCE = 1000
_NO_LOOK_UP = (HAND_OVER, "write", "edit", "todo")  # they only give back what the model has said


class LookUps(Value):
    """The items of one turn: those that a tool was asked for, those that it gave, and the ids in what it gave.

    `statuses` are the board's, by item.
    """

    tried: set[str]
    found: set[str]
    quoted: set[str]
    statuses: dict[str, str]

    @classmethod
    def among(cls, turn: Sequence[Message]) -> "LookUps":
        calls = {c.id: c for message in turn if isinstance(message, AssistantMessage) for c in message.calls}
        done = cls(set(), set(), set(), {})
        for result in turn:
            if isinstance(result, ToolResult) and result.call_id in calls and result.name not in _NO_LOOK_UP:
                asked = set(map(item_id, re.findall(r"[a-z0-9-]*\d\b", fold(calls[result.call_id].arguments))))
                done.tried.update(asked)
                if not result.error:
                    shown = set(_items(fold(result.text)))
                    done.found.update(asked or {""}, () if result.name == BOARD else shown)
                    done.quoted.update(shown)
                    done.statuses.update(_status_in(result.text) if result.name == BOARD else {})
        return done

    def covers(self, item: str) -> bool:
        """An item's own text may hold what only looks like an id, such as UTF-8, but not another item's."""
        if _among(item, self.found):
            return True
        return item in self.quoted and all(_series(item) != _series(found) for found in self.found)


def item_id(text: str) -> str:
    """As it is compared. A spreadsheet turns 007 into 7, or 7.0."""
    return re.sub(r"\A#?\s*0*(?=.)|(?<=\d)[.,]0+\Z", "", fold(text))


def unchecked(reply: str, question: str, look_ups: LookUps, *, has_board: bool) -> list[str]:
    """The items whose status the reply states without a look-up. An empty name stands for one that is not named.

    Without a board, only statements about a named item count.
    """
    lacking: list[str] = []
    for sentence in _statements(reply):
        if named := _items(sentence):
            lacking += [item for item in named if not look_ups.covers(item)]
        elif meant := _items(_plain(reply)) or _items(_plain(question)):
            unasked = [item for item in meant if not (_among(item, look_ups.tried) or look_ups.covers(item))]
            lacking += unasked if look_ups.found else meant
        elif has_board and not look_ups.found:
            lacking.append("")
    return list(dict.fromkeys(lacking))


def contradicted(reply: str, look_ups: LookUps) -> list[str]:
    """The items that the reply only calls finished while the board says that they are not, or the other way round."""
    statuses, stated = look_ups.statuses, defaultdict[str, set[bool]](set)
    for sentence in _statements(reply):
        named = _items(sentence)
        for item in statuses:
            if any(_among(name, {item}) for name in named) if named else len(statuses) == 1:
                stated[item] |= _sides(sentence)
    return [
        item
        for item, sides in stated.items()
        if sides and (true := _sides(_plain(statuses[item]))) and not sides & true
    ]


def _sides(text: str) -> set[bool]:
    """True for finished, and False for unfinished. "Not blocked" says neither."""
    affirmed = _DENIED.sub("", text)
    sides = {True} if _FINISHED.search(affirmed) else set()
    if _UNFINISHED.search(affirmed) or any(map(_FINISHED.search, _DENIED.findall(text))):
        sides.add(False)
    return sides


def _status_in(result: str) -> dict[str, str]:
    try:
        item = msgspec.json.decode(result, type=dict[str, str])
    except ValueError:  # it was cut to size
        return {}
    return {item_id(item["id"]): value for column, value in item.items() if fold(column) in _STATUS_COLUMNS}


def _statements(reply: str) -> Iterator[str]:
    for whole in map(_plain, _SENTENCE_END.split(reply)):
        for start in range(0, len(whole), _LONGEST_SENTENCE):
            sentence = _UNSTATED.sub("", whole[start : start + _LONGEST_SENTENCE])
            # Beside an id, as in a list or a table, a state needs no verb.
            if _STATEMENT.search(sentence) or (_ITEM.search(sentence) and _ANY_STATE.search(sentence)):
                yield sentence


def _plain(text: str) -> str:
    text = re.sub(r"(?i)\bsí\b", "yes", text)  # without its accent it would be "if"
    return fold(re.sub(r"[*_`~\"“”«»]", " ", text).replace("\u2019", "'").replace("\u2011", "-"))


def _items(text: str) -> list[str]:
    return [item_id("".join(groups)) for groups in _ITEM.findall(text)]


def _among(item: str, ids: set[str]) -> bool:
    """ "Item 12" may be ACME-12."""
    return item in ids or (item.isdigit() and any(known.endswith(f"-{item}") for known in ids))


def _series(item: str) -> str:
    return item.rpartition("-")[0]
