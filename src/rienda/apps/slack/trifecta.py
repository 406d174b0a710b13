"""Which profiles join private data, untrusted content and a way out, and who has accepted that."""

from collections.abc import Iterator

from rienda import UsageError
from rienda.apps.slack.config import BOARD, HAND_OVER, Config, Profile
from rienda.repo.card import Row, Section, spelled
from rienda.tools import roster
from rienda.tools.contract import TRIFECTA, Label

# Before any tool: other people write the messages, and the reply itself can carry data away.
CHANNEL: tuple[Label, ...] = ("untrusted_content", "way_out")
OWN_TOOLS: dict[str, tuple[Label, ...]] = {BOARD: ("private_data", "untrusted_content"), HAND_OVER: ("way_out",)}


def labels_of(tool: str, profile: Profile, config: Config) -> tuple[Label, ...]:
    if tool in OWN_TOOLS:
        return OWN_TOOLS[tool]
    if tool not in roster.BUILT_IN:
        return config.options.labels.get(tool, TRIFECTA)
    labels, channels = roster.built_in(tool).labels, config.options.channels
    if profile.opens_sandbox or any(channels[name].workspace for name in config.channels_of(profile)):
        return labels
    return tuple(label for label in labels if label != "private_data")  # its folder holds only what the channel put


def joins_all(profile: Profile, config: Config) -> bool:
    return set(TRIFECTA) == set(CHANNEL).union(*(labels_of(tool, profile, config) for tool in profile.tools))


def require_accepted(config: Config) -> None:
    for tool in config.options.labels.keys() & {*OWN_TOOLS, *roster.BUILT_IN}:
        raise UsageError(f"{config.path}: labels.{tool}: this tool has labels of its own, which stay")
    for name, profile in config.options.profiles.items():
        if joins_all(profile, config) and not profile.accepted_by:
            private = [tool for tool in profile.tools if "private_data" in labels_of(tool, profile, config)]
            raise UsageError(
                f"{config.path}: profiles.{name} joins the lethal trifecta: private data ({', '.join(private)}), "
                "untrusted content (the channel's messages) and a way out (its replies). A message could talk it into "
                "posting whatever those tools can read. Remove them, or have the person who accepts that risk "
                f'write accepted_by = "THEIR NAME" under [profiles.{name}]'
            )


def card_sections(config: Config) -> list[Section]:
    profiles = [
        Section(f"Slack profile {name}", list(_rows(profile, config)))
        for name, profile in config.options.profiles.items()
    ]
    return [Section(f"Slack channels of {config.path.name}", list(_channels(config))), *profiles]


def _channels(config: Config) -> Iterator[Row]:
    for name, channel in config.options.channels.items():
        partner = config.partner(name)
        remarks = [
            f"{partner}, ${config.monthly_usd(partner):g} a month",
            f"profile {channel.profile}" if channel.profile in config.options.profiles else "no tools",
            f"teams {' '.join(channel.teams)}" if channel.teams else "our own team",
            "guests too" * channel.guests,
            "paused" * bool(channel.paused or config.options.paused),
        ]
        yield Row(name, "; ".join(filter(None, remarks)))


def _rows(profile: Profile, config: Config) -> Iterator[Row]:
    yield Row("the channel", spelled(CHANNEL))
    yield from (Row(tool, spelled(labels_of(tool, profile, config))) for tool in profile.tools)
    yield Row("each turn", ", ".join(f"{key}={value:g}" for key, value in profile.settings["limits"].items()))
    if not joins_all(profile, config):
        yield Row("trifecta", "not joined")
    elif profile.accepted_by:
        yield Row("trifecta", f"joined; accepted by {profile.accepted_by}", config.path.name)
    else:
        yield Row("trifecta", "joined, and nobody has accepted it, so the app does not start")
