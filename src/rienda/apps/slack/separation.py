"""Refuses whatever would let one partner's agent reach what another's has, or the files that govern them."""

import itertools
import os
from fnmatch import fnmatchcase
from pathlib import Path

from rienda import UsageError
from rienda.apps.slack.config import BOARD, HAND_OVER, Config, Profile, caseless
from rienda.core.boundary import Boundary
from rienda.environment.link import INTERPRETER
from rienda.environment.repository import find_repository
from rienda.environment.toolchains import readable_roots
from rienda.harness.folders import home_folder
from rienda.policy.rules import Rule
from rienda.tools.roster import BUILT_IN


def require_apart(config: Config) -> None:
    _require_distinct_names(config)
    _require_own_files_out_of_reach(config)
    _require_nothing_shared(config)
    _require_sandbox(config)


def _require_distinct_names(config: Config) -> None:
    spellings: dict[str, str] = {}
    for partner in config.partners:
        if (other := spellings.setdefault(caseless(partner), partner)) != partner:
            raise UsageError(f"the partners {other!r} and {partner!r} would be one on the board; spell them alike")


def _require_own_files_out_of_reach(config: Config) -> None:
    board = config.options.board
    governing = [config.path.resolve(), config.data, *([config.place(board.csv)] if board and board.csv else [])]
    for (partner, path), kept in itertools.product(_opened_to_partners(config), governing):
        if _overlap(path, kept):
            raise UsageError(f"{partner} could reach {kept} through {path}; keep them apart")
    if name := next((name for name in config.options.channels if _can_read_files(config.profile(name))), ""):
        for kept, root in itertools.product(governing, _open_to_every_sandbox(config.workspace(name))):
            if kept.is_relative_to(root):
                raise UsageError(
                    f"{config.partner(name)} could reach {kept}, since every sandbox may read {root}; "
                    "move it to a place such as /srv"
                )


def _require_nothing_shared(config: Config) -> None:
    opened = _opened_to_partners(config)
    for name, channel in config.options.channels.items():
        for path, (other, theirs) in itertools.product(_opened(config, name, kinds=("writable",)), opened):
            if other != config.partner(name) and _overlap(path, theirs):
                raise UsageError(f"{config.partner(name)} and {other} would share {path}; give each their own")
        repository = find_repository(str(config.workspace(name))) if channel.workspace else None
        if repository and not Path(repository.common_dir).is_relative_to(config.workspace(name)):
            raise UsageError(
                f"the workspace of {name} would open all of {repository.common_dir}; give it its own clone"
            )


def _require_sandbox(config: Config) -> None:
    for name, profile in config.options.profiles.items():
        if profile.sandbox.get("tier") == "off" or profile.sandbox.get("command"):
            raise UsageError(f"profiles.{name} leaves the sandbox, which is what keeps partners apart")
        for rule in filter(_opens_files, profile.policy.get("allow", ())):
            raise UsageError(f"profiles.{name} allows {rule}; name folders in sandbox.readable or sandbox.writable")


def _can_read_files(profile: Profile) -> bool:
    return any(tool not in (BOARD, HAND_OVER, "write") and not tool.startswith("mcp__") for tool in profile.tools)


def _open_to_every_sandbox(workspace: Path) -> list[str]:
    """The system's folders and the toolchains, such as /etc and /opt."""
    roots, _ = readable_roots(Boundary(str(workspace), home_folder(), ()), INTERPRETER)
    return [root.path for root in roots if root.access == "read"]


def _opens_files(text: str) -> bool:
    rule = Rule.parse(text, "/", "/")
    return any(fnmatchcase(tool, rule.name) for tool in BUILT_IN if tool != "bash")


def _opened_to_partners(config: Config) -> list[tuple[str, Path]]:
    return [(config.partner(name), path) for name in config.options.channels for path in _opened(config, name)]


def _opened(config: Config, channel: str, kinds: tuple[str, ...] = ("readable", "writable")) -> list[Path]:
    """What the operator has opened to a channel, besides the folder that the app makes for it."""
    workspace, sandbox = config.workspace(channel), config.profile(channel).sandbox
    paths = [(workspace / os.path.expanduser(path)).resolve() for kind in kinds for path in sandbox.get(kind, ())]
    outside = [path for path in paths if not path.is_relative_to(workspace)]
    return [workspace, *outside] if config.options.channels[channel].workspace else outside


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
