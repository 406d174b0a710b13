"""From settings to the policy that the gate applies and the boundary that the sandbox enforces."""

import os
import sys
from collections.abc import Iterator, Sequence

from rienda.core.boundary import Access, Boundary, Root, Shield
from rienda.core.errors import UsageError
from rienda.core.globs import Glob, is_under, is_wild
from rienda.environment.repository import Repository
from rienda.environment.sandbox import Recipe, Sandbox
from rienda.environment.tiers import AUTOMATIC, Tier
from rienda.forge.service import GitService
from rienda.harness.folders import home_folder
from rienda.harness.keys import provider_keys
from rienda.harness.project import Project
from rienda.harness.settings import Settings
from rienda.policy.rules import Policy, Rule

# What would make git, rienda, another agent or an editor run something outside the sandbox, or loosen its own rules.
_PROTECTED = """
    .git ./harness.toml ./.rienda ./.mcp.json ./.husky ./.githooks ./.claude/settings.json
    ./.claude/settings.local.json ./.claude/hooks ./.codex ./.gemini/settings.json ./.cursor/hooks.json
    ./.cursor/mcp.json ./.pi ./.omp ./.opencode ./opencode.json ./.vscode/settings.json ./.vscode/tasks.json
    ./.vscode/mcp.json ./.zed ./features.toml ./features.status.json
""".split()
_HIDDEN = (".env", ".env.*")
_EXAMPLES = ("*.example", "*.sample", "*.template", "*.dist", "*.example.*", "*.sample.*")
_PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


def build_policy(settings: Settings, workspace: str, home: str | None = None) -> Policy:
    def parse(texts: Sequence[str]) -> tuple[Rule, ...]:
        return tuple(Rule.parse(text, workspace, home or home_folder()) for text in texts)

    policy = settings.policy
    allow = (*policy.allow, *(f"network({host})" for host in settings.sandbox.network))
    return Policy(policy.mode, parse(allow), parse(policy.ask), parse(policy.deny))


def build_boundary(
    settings: Settings,
    policy: Policy,
    workspace: str,
    repository: Repository | None,
    private: Sequence[str],
    artifacts: Sequence[str],
) -> Boundary:
    """`private` are rienda's own folders and files, of which the sandbox may read only `artifacts`."""
    home, sandbox = home_folder(), settings.sandbox
    enforced = sandbox.tier != "off"
    writable: Access = "read" if policy.mode == "read-only" else "write"

    def resolve(path: str) -> str:
        if is_wild(path) and not os.path.lexists(os.path.join(workspace, path)):
            raise UsageError(f"sandbox.readable and sandbox.writable take paths, and {path!r} is a pattern")
        return os.path.realpath(os.path.join(workspace, os.path.expanduser(path)))

    readable = [resolve(path) for path in sandbox.readable]
    roots = [Root(home, "none")] if enforced else [Root("/", writable)]
    git_folder = [repository.common_dir] if repository else []
    outside = [path for path in (*readable, *git_folder) if not is_under(path, workspace)]
    roots += [Root(path, "read") for path in outside if enforced]
    roots += [Root(path, writable) for path in (*map(resolve, sandbox.writable), workspace)]
    own_code = [path for path in {_PACKAGE, *map(os.path.realpath, (sys.prefix, sys.base_prefix))} if path != workspace]
    opened = Boundary(workspace, home, tuple(roots))
    roots += [Root(path, "read") for path in own_code if enforced and opened.access(path) == "none" and path != home]
    roots += [Root(path, "none") for path in private if enforced and not is_under(workspace, path)]
    roots += [Root(path, "read") for path in artifacts]
    shields = build_shields(settings, policy, workspace, home, readable)
    # The host runs its own code, and trusts its own repository's configuration.
    kept = [path for path in own_code if enforced and opened.access(path) == "write" and not is_under(workspace, path)]
    shields += [
        Shield(Glob(path), "read", "protected: rienda's own installation", "install rienda elsewhere") for path in kept
    ]
    shields += [Shield(Glob(path), "read", "protected: .git") for path in git_folder if path != f"{workspace}/.git"]
    if repository and (hooks := repository.hooks_folder()):
        shields.append(Shield(Glob(hooks), "read", "protected: core.hooksPath", "make this change yourself"))
    local = (endpoint for rule in policy.allow for endpoint in rule.endpoints if endpoint.host == "localhost")
    ports = tuple(port for endpoint in local for port in endpoint.ports)
    return Boundary(
        workspace, home, tuple(roots), tuple(shields), env=sandbox.env, local_ports=ports, enforced=enforced
    )


def repository_boundary(settings: Settings, repository: Repository) -> Boundary:
    """What commands can write in `repository`. That is all that the host needs to know in order to run git there."""
    return build_boundary(settings, build_policy(settings, repository.root), repository.root, repository, (), ())


def build_sandbox(
    settings: Settings,
    boundary: Boundary,
    repository: Repository | None,
    project: Project | None,
) -> Sandbox:
    """With a `project`, the sandbox's cache lasts from one session to the next."""
    choice = settings.sandbox.tier
    tiers: Sequence[Tier] = AUTOMATIC if choice == "auto" or choice == "off" else (choice,)
    recipe = Recipe(
        tiers=tiers,
        git_folders=tuple({repository.common_dir: None, repository.git_dir: None}) if repository else (),
        aside=os.path.join(project.data, "set-aside") if project else None,
        cache=project.folders.project_cache(project.workspace or boundary.workspace) if project else None,
        withheld=provider_keys(settings),
        secrets=settings.sandbox.secrets,
        services=[GitService(repository, boundary)] if repository else (),
    )
    return Sandbox(boundary, recipe)


def build_shields(
    settings: Settings, policy: Policy, workspace: str, home: str, readable: Sequence[str]
) -> list[Shield]:
    return [*_rule_shields(policy), *_standard_shields(settings, policy, workspace, home, readable)]


def _rule_shields(policy: Policy) -> Iterator[Shield]:
    """A path that a rule keeps from one tool is kept from every command too."""
    for verdict, rules in (("deny", policy.deny), ("ask", policy.ask)):
        for rule in rules:
            if rule.glob:
                access: Access = "none" if rule.on_reads else "read"
                yield Shield(rule.glob, access, f"{verdict}: {rule.text}", f"remove the rule from policy.{verdict}")


def _standard_shields(
    settings: Settings, policy: Policy, workspace: str, home: str, readable: Sequence[str]
) -> Iterator[Shield]:
    # Only a rule that spells out .env reveals it: `read(**)` does not.
    named = [rule.glob for rule in policy.allow if rule.glob and rule.on_reads and ".env" in rule.text]
    named += [Glob(path) for path in readable if ".env" in os.path.basename(path)]
    if os.path.isfile(os.path.join(workspace, ".env", "pyvenv.cfg")):  # a virtual environment, not a secret
        named.append(Glob(os.path.join(workspace, ".env")))
    examples = [Glob.parse(".env" + suffix, workspace) for suffix in _EXAMPLES]
    for pattern in _HIDDEN:
        remedy = "add the file to sandbox.readable"
        yield Shield(Glob.parse(pattern, workspace), "none", "hidden: .env", remedy, (*examples, *named))
    for pattern in (*_PROTECTED, *settings.policy.protected):
        rule = f"protected: {pattern.removeprefix('./')}"
        yield Shield(Glob.parse(pattern, workspace, home), "read", rule, "make this change yourself")
