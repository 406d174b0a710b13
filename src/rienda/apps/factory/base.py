"""The settings, as the base branch has them. Neither a change nor the working tree has a say."""

import os
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any

from msgspec.structs import replace

from rienda import Check, UsageError
from rienda.apps.factory.exposure import CI_FILES, Diff, Exposure, judge, locked_patterns, programs_in
from rienda.apps.factory.settings import FILE_NAME, FactorySettings
from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.core.tables import decoded, parse_table
from rienda.forge.hosting.clone import Clone
from rienda.harness import settings as harness
from rienda.harness.folders import home_folder
from rienda.harness.layers import parse_layer
from rienda.harness.project import Project
from rienda.policy.rules import Rule

_LONGEST_GUIDANCE = 32 << 10
_CREDENTIALS = "~/.config/gh ~/.config/git/credentials ~/.git-credentials ~/.netrc ~/.ssh .git/config".split()


class Base(Value):
    """`project` has harness.toml, narrowed for agents that read hostile text. `guidance` is AGENTS.md.

    `locked` are the patterns of what only a person may change.
    """

    commit: str
    settings: FactorySettings
    project: Project
    guidance: str
    locked: tuple[str, ...]
    has_ci: bool

    @property
    def checks(self) -> list[Check]:
        return [Check(check.title, check.run) for check in self.project.settings.checks]

    @property
    def guarded(self) -> Project:
        """For a sandbox that builds or checks, in which the locked files cannot be written."""
        settings = self.project.settings
        policy = replace(settings.policy, protected=self.locked)
        return replace(self.project, settings=replace(settings, policy=policy))

    def exposure(self, diff: Diff) -> Exposure:
        return judge(diff, [check.run for check in self.checks], self.locked, self.settings.sensitive)


async def read_settings(clone: Clone, commit: str, branch: str) -> FactorySettings:
    name = f"{branch}:{FILE_NAME}"
    return parse_table(decoded(await clone.read(commit, FILE_NAME), name), name, FactorySettings)


async def read_base(clone: Clone, commit: str, branch: str, tokens: Collection[str], given: Mapping[str, Any]) -> Base:
    """`given` are keywords of `Project.find`, and `tokens` the variables that hold the forge's credentials.

    A check's program is locked only if the commit has it: one in `.venv` or `build` has yet to be written.
    """
    layer = parse_layer(await clone.read(commit, harness.FILE_NAME), f"{branch}:{harness.FILE_NAME}")
    project = Project.find(clone.root, workspace=clone.root, committed=layer, **given)
    project = replace(project, settings=_narrowed(project.settings, clone.root, tokens))
    guide = await clone.chain(commit, "AGENTS.md")
    guidance = (await clone.read(commit, guide[-1]))[:_LONGEST_GUIDANCE].decode(errors="replace") if guide else ""
    named = [path for check in project.settings.checks for path in programs_in(check.run)]
    programs = [path for name in named for path in await clone.chain(commit, name)]
    locked = (*project.settings.policy.protected, *locked_patterns([*guide, *programs]))
    has_ci = any([await clone.entry(commit, path) for path in CI_FILES])
    return Base(commit, await read_settings(clone, commit, branch), project, guidance, locked, has_ci)


def _narrowed(settings: harness.Settings, root: str, tokens: Collection[str]) -> harness.Settings:
    """What a person has opened for their own sessions must not hand an issue's author a token, or their files."""
    sandbox, policy = settings.sandbox, settings.policy
    if sandbox.tier == "off" or sandbox.command:
        raise UsageError("the factory acts on other people's text, so it needs the sandbox, on this machine")
    values = {os.environ[name] for name in tokens if os.environ.get(name)}
    withheld = {*tokens, *(name for name, value in os.environ.items() if any(token in value for token in values))}

    def is_harmless(item: str) -> bool:
        return not any(token in item for token in values) and not any(fnmatchcase(name, item) for name in withheld)

    def stays_inside(text: str) -> bool:
        rule = Rule.parse(text, root, home_folder())
        return rule.git is None and (rule.glob is None or (is_under(rule.glob.base, root) and ".env" not in text))

    def shows_no_credentials(path: str) -> bool:
        opened = os.path.realpath(os.path.join(root, os.path.expanduser(path)))
        kept = (os.path.realpath(os.path.join(root, os.path.expanduser(place))) for place in _CREDENTIALS)
        return not any(is_under(place, opened) or is_under(opened, place) for place in kept)

    readable = tuple(filter(shows_no_credentials, sandbox.readable))
    env = tuple(filter(is_harmless, sandbox.env))
    secrets = {name: hosts for name, hosts in sandbox.secrets.items() if name not in withheld}
    return replace(
        settings,
        sandbox=replace(sandbox, readable=readable, writable=(), env=env, secrets=secrets),
        policy=replace(policy, allow=tuple(filter(stays_inside, policy.allow))),
    )
