"""A companion's folder, read and checked."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from rienda import UsageError
from rienda.apps.companion.rules import Rules
from rienda.apps.persona import Persona, Wording
from rienda.core.errors import did_you_mean
from rienda.core.events import Value
from rienda.core.tables import Table, read_table, read_text, require_known

FILE_NAME = "companion.toml"
Count = Annotated[int, Meta(ge=1, le=10**9)]
Refusal = Literal["paused", "visitor_limit", "daily_limit", "busy", "too_long", "failed"]

_WORDS = Path(__file__).with_name("texts.toml")
_EVERY_PLAN = "all"
_DOCUMENTS = (".md", ".markdown", ".txt", ".docx", ".pdf")  # other files are what editors and systems leave


class Limits(Table, kw_only=True):
    """The first three count messages in a day of UTC."""

    per_visitor: Count = 40
    per_address: Count = 120
    per_day: Count = 2000
    at_once: Count = 250
    message_characters: Annotated[int, Meta(ge=1, le=20_000)] = 2000
    reply_characters: Annotated[int, Meta(ge=1, le=20_000)] = 4000
    history_characters: Count = 8000
    conversations: Count = 2000
    keep_days: Count = 180


class Web(Table, kw_only=True):
    url: str | None = None
    proxies: Annotated[int, Meta(ge=0, le=8)] = 0
    user_header: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9-]+\Z")] | None = None

    def __post_init__(self) -> None:
        if self.user_header and not self.proxies:
            raise ValueError("anyone could send `user_header` unless a proxy sets it; set `proxies` too")


class _Texts(Table, kw_only=True):
    texts: dict[str, Wording] = field(default_factory=dict)


class Options(_Texts, kw_only=True):
    version: Literal[1]
    persona: str = "persona.toml"
    model: str | None = None
    limits: Limits = Limits()
    web: Web = Web()
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)


class Config(Value):
    """`knowledge` has a text for each plan, and `texts` every fixed one."""

    folder: Path
    options: Options
    persona: Persona
    rules: Rules
    knowledge: dict[str, str]
    texts: dict[str, Wording]

    @classmethod
    def read(cls, folder: Path) -> "Config":
        require_companion(folder)
        options, texts = read_table(folder / FILE_NAME, Options), read_table(_WORDS, _Texts).texts
        require_known(options.texts, texts, table="texts.", where=f"{folder / FILE_NAME}: ")
        persona, rules = Persona.read(folder / options.persona), read_table(folder / "rules.toml", Rules)
        return cls(folder, options, persona, rules, _knowledge(folder / "knowledge", rules), texts | options.texts)

    def text(self, name: str, language: str | None) -> str:
        return self.persona.word(self.texts[name], language).replace("{name}", self.persona.name)


def require_companion(folder: Path) -> None:
    if not os.path.exists(folder / FILE_NAME):
        raise UsageError(f"{folder} has no {FILE_NAME}; `rienda companion init` writes an example")


def _knowledge(folder: Path, rules: Rules) -> dict[str, str]:
    names, pages = [f"{plan}.md" for plan in (_EVERY_PLAN, *rules.plans)], {}
    for path in folder.glob("[!.]*"):
        if path.name in names:
            pages[path.stem] = read_text(path).strip()
        elif path.is_dir() or path.suffix.lower() in _DOCUMENTS:
            raise UsageError(f"{path} is of no plan, so the model would not get it; {did_you_mean(path.name, names)}")
    return {plan: "\n".join(filter(None, (pages.get(_EVERY_PLAN), pages.get(plan)))) for plan in rules.plans}
