"""The operator's file, read and checked."""

import os
import unicodedata
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from rienda import Price, UsageError
from rienda.apps.persona import Filled, Language, Persona, Wording
from rienda.batteries.mcp.catalogue import prefix
from rienda.core.errors import did_you_mean
from rienda.core.events import Value
from rienda.core.tables import Table, read_table
from rienda.harness.extensions.batteries import DORMANT, FORWARDING
from rienda.harness.layers import validated
from rienda.policy.limits import Count
from rienda.tools.contract import Label
from rienda.tools.roster import BUILT_IN

BOARD, HAND_OVER = "board", "hand_over"  # the app's own tools
Notice = Literal["paused", "out_of_budget", "over_limit", "unchecked", "too_long", "failed", "handed_over"]
Id = Annotated[str, Meta(pattern=r"\A[A-Z][A-Z0-9_]*\Z")]
Name = Annotated[str, Meta(pattern=r"\A\w(?:[\w .&'-]{0,58}[\w.])?\Z")]  # it also names a folder
ToolName = Annotated[str, Meta(pattern=r"\A[A-Za-z_][\w-]*\Z")]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]
Pause = Wording | bool
Tables = dict[str, Any]

_TURN_LIMITS = {"turns": 10, "usd": 1.0, "seconds": 180}
_TOOLS = (BOARD, HAND_OVER, *BUILT_IN, *FORWARDING, *(tool for row in DORMANT.values() for tool in row.tools))
_SETTINGS = ("policy", "sandbox", "checks", "roles", "models", "providers", "fallback")
_NAMELESS = Persona(
    version=1,
    name="rienda",
    languages=("en",),
    character="You are an AI assistant that answers partners in Slack. Be brief, and answer in the person's language.",
)


class Channel(Table, kw_only=True):
    profile: str | None = None
    teams: Annotated[tuple[Id, ...], Meta(min_length=1)] | None = None
    paused: Pause = False
    partner: Name | None = None
    language: Language | None = None
    workspace: Filled | None = None
    guests: bool = False
    follow_threads: bool = False


class Profile(Table, kw_only=True):
    """From `limits` on, its keys are those of harness.toml."""

    tools: tuple[ToolName, ...] = ()
    accepted_by: Filled | None = None
    model: str | None = None
    instructions: Wording | None = None
    limits: Tables = field(default_factory=dict)
    policy: Tables = field(default_factory=dict)
    sandbox: Tables = field(default_factory=dict)
    checks: tuple[Tables, ...] = ()
    roles: Tables = field(default_factory=dict)
    models: Tables = field(default_factory=dict)
    providers: Tables = field(default_factory=dict)
    fallback: Tables = field(default_factory=dict)

    @property
    def settings(self) -> Tables:
        given = {name: table for name in _SETTINGS if (table := getattr(self, name))}
        return given | {"limits": _TURN_LIMITS | self.limits}

    @property
    def opens_sandbox(self) -> bool:
        """Whether its file tools and commands may reach more than their workspace."""
        return bool(self.sandbox or self.policy.get("allow"))


WEAKEST = Profile()


class Partner(Table, kw_only=True):
    monthly_usd: Dollars


class Board(Table, kw_only=True):
    csv: Filled | None = None
    github: Annotated[str, Meta(pattern=r"\A[\w.-]+/[\w.-]+\Z")] | None = None
    show: Annotated[tuple[Filled, ...], Meta(min_length=1)] = ("title", "status")
    id_column: Filled = "id"
    partner_column: Filled = "partner"
    partner_label: Annotated[str, Meta(pattern=r"\{partner\}")] = "partner:{partner}"

    def __post_init__(self) -> None:
        if bool(self.csv) == bool(self.github):
            raise ValueError("it needs either `csv` or `github`")


class _Texts(Table, kw_only=True):
    texts: dict[Notice, Wording] = field(default_factory=dict)


class Options(_Texts, kw_only=True):
    version: Literal[1] = 1
    persona: Filled | None = None
    model: str | None = None
    data: Filled | None = None
    paused: Pause = False
    team_channel: Id | None = None
    monthly_usd: Dollars = 100.0
    unknown_price: Price = Price(input=10, output=50)
    at_once: Count = 32
    message_characters: Count = 12_000
    channels: dict[Id, Channel] = field(default_factory=dict)
    profiles: dict[str, Profile] = field(default_factory=dict)
    partners: dict[Name, Partner] = field(default_factory=dict)
    board: Board | None = None
    servers: dict[str, Tables] = field(default_factory=dict)
    labels: dict[ToolName, tuple[Label, ...]] = field(default_factory=dict)


class Config(Value, dict=True):
    """`path` is absolute, and `texts` has every fixed one."""

    path: Path
    options: Options
    persona: Persona
    texts: dict[Notice, Wording]

    @classmethod
    def read(cls, path: Path) -> "Config":
        from rienda.apps.slack.separation import require_apart  # it builds on this module

        options, path = read_table(path, Options), path.absolute()
        persona = path.parent / (options.persona or "persona.toml")
        texts = read_table(Path(__file__).with_name("texts.toml"), _Texts).texts | options.texts
        config = cls(path, options, Persona.read(persona) if options.persona or persona.exists() else _NAMELESS, texts)
        try:
            _require_coherent(config)
            require_apart(config)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None
        return config

    @cached_property
    def data(self) -> Path:
        return self.place(self.options.data or f"data/{self.path.stem}")

    @property
    def partners(self) -> list[str]:
        return list(dict.fromkeys(map(self.partner, self.options.channels)))

    def place(self, given: str) -> Path:
        return (self.path.parent / os.path.expanduser(given)).resolve()

    def partner(self, channel: str) -> str:
        return self.options.channels[channel].partner or channel

    def monthly_usd(self, partner: str) -> float:
        return self.options.partners.get(partner, self.options).monthly_usd

    def profile(self, channel: str) -> Profile:
        return self.options.profiles.get(self.options.channels[channel].profile or "", WEAKEST)

    def channels_of(self, profile: Profile) -> list[str]:
        return [channel for channel in self.options.channels if self.profile(channel) is profile]

    def folder(self, channel: str) -> Path:
        """A channel that is given to another partner starts empty."""
        return self.data / "partners" / self.partner(channel) / channel

    def workspace(self, channel: str) -> Path:
        given = self.options.channels[channel].workspace
        return self.place(given) if given else self.folder(channel) / "workspace"

    def word(self, wording: Wording, channel: str | None = None) -> str:
        language = self.options.channels[channel].language if channel else None
        return self.persona.word(wording, language).replace("{name}", self.persona.name)

    def text(self, notice: Notice, channel: str | None = None) -> str:
        return self.word(self.texts[notice], channel)

    def doubts(self) -> list[str]:
        known = self.options.profiles
        return [
            f"channels.{name} has no tools: {channel.profile!r} is no profile; {did_you_mean(channel.profile, known)}"
            for name, channel in self.options.channels.items()
            if channel.profile is not None and channel.profile not in known
        ]


def _require_coherent(config: Config) -> None:
    options = config.options
    if not options.channels:
        raise UsageError("it names no channel; add a table such as [channels.C0123456789]")
    if options.team_channel in options.channels:
        raise UsageError("team_channel hears of every partner, so it cannot also be one of the channels")
    for name in options.partners.keys() - set(config.partners):
        raise UsageError(f"partners.{name} has no channel; {did_you_mean(name, config.partners)}")
    servers = tuple(map(prefix, options.servers))
    for name, profile in options.profiles.items():
        validated(profile.settings, f"profiles.{name}")
        for tool in profile.tools:
            if tool not in _TOOLS and not tool.startswith("mcp__"):
                raise UsageError(f"profiles.{name} has {tool!r}, which is no tool; {did_you_mean(tool, _TOOLS)}")
            if tool == BOARD and not options.board:
                raise UsageError(f"profiles.{name} has {tool}, which needs a [board] table")
            if tool == HAND_OVER and not options.team_channel:
                raise UsageError(f"profiles.{name} has {tool}, which needs team_channel")
            if tool.startswith("mcp__") and not tool.startswith(servers):
                raise UsageError(f"profiles.{name} has {tool}, whose server is in no [servers.NAME] table")


def caseless(name: str) -> str:
    """For partners' names. Accents stay, since Peña and Pena may be two."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
