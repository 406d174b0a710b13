"""Whether the paths and commands in a project's instructions still work."""

import os
import shlex
from collections.abc import AsyncIterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from rienda import Execute, Place
from rienda.core.effects import Transfer
from rienda.core.globs import display, is_under
from rienda.environment.generated import GENERATED
from rienda.harness import tryout
from rienda.harness.inspection import permissions_of
from rienda.harness.project import Project
from rienda.instructions.context_files import ContextFile
from rienda.policy.gate import decide
from rienda.repo.decay.commands import existence_tests, only_verifies
from rienda.repo.decay.findings import Finding, of_trial
from rienda.repo.decay.mentions import Mention, mentions
from rienda.repo.files import read_text
from rienda.repo.init.tree import Tree
from rienda.tools.shell_effects import effects_of

_SECONDS = 120  # for a command that is merely mentioned


async def examine_instructions(
    project: Project, files: Sequence[ContextFile], tried: set[str]
) -> AsyncIterator[Finding]:
    """Only the project's own files count. The commands in `tried` are not run again."""
    root = project.workspace
    if root is None or project.settings.sandbox.command:
        return
    found: dict[tuple[str, str, str, tuple[str, ...]], tuple[Mention, Finding, str]] = {}
    for file in (file for file in files if is_under(file.path, root)):
        name = display(file.path, root)
        blank_lines = (text := read_text(root, name) or "")[: len(text) - len(text.lstrip("\ufeff \t\r\n"))].count("\n")
        for mention in mentions(file.text):
            finding = Finding(mention.kind, mention.text, where=f"{name}:{mention.line + blank_lines}")
            folder = os.path.dirname(name)
            found.setdefault((mention.kind, mention.text, folder, mention.setting), (mention, finding, folder))
    paths, pending = _Paths(root), []
    for mention, finding, folder in found.values():
        if mention.kind == "path" and paths.has(mention.text, folder):
            yield finding
        elif mention.text not in tried:
            pending.append((mention, finding, folder))
    try:
        if pending:
            async with tryout.in_copy(project, granted=False) as sandbox:
                for mention, finding, folder in pending:
                    if mention.kind == "command":
                        yield await _command(project, sandbox, mention, finding, folder)
                    elif not await _ignored(sandbox, mention.text, folder):
                        yield replace(finding, state="broken", reason="It does not exist")
    except tryout.CannotTry as error:
        for mention, finding, _ in pending:
            broken = mention.kind == "path"
            yield replace(
                finding, state="broken" if broken else "untried", reason="It does not exist" if broken else str(error)
            )


class _Paths:
    def __init__(self, root: str) -> None:
        self._root = root

    def has(self, path: str, folder: str) -> bool:
        """From the page's folder, from the root, or as the end of a longer path: pages leave out `src/shop/`."""
        if any(os.path.lexists(os.path.join(self._root, start, path)) for start in (folder, "")):
            return True
        return not path.startswith("./") and f"/{os.path.normpath(path)}\0" in self._everything

    @cached_property
    def _everything(self) -> str:
        found = []
        for folder, children, files in os.walk(self._root):
            found += [f"{folder[len(self._root) :]}/{name}\0" for name in (*children, *files)]
            children[:] = [name for name in children if name not in (".git", *GENERATED)]
        return "".join(found)


async def _ignored(sandbox: tryout.Tryout, path: str, folder: str) -> bool:
    """What git ignores is made by a build or by each person, so it need not be there."""
    return (await sandbox.run(f"git check-ignore -q -- {shlex.quote(path)}", folder=folder)).passed


async def _command(
    project: Project, sandbox: tryout.Tryout, mention: Mention, finding: Finding, folder: str
) -> Finding:
    boundary, line = sandbox.sandbox.boundary, " && ".join([*mention.setting, mention.text])
    tree = Tree.of(project)
    # A page in a package speaks of that package. One in docs/ or .claude/ speaks of the project.
    folder = folder if os.path.basename(finding.where).startswith(("AGENTS", "CLAUDE")) and folder != ".claude" else ""
    effects = effects_of(line, Place(os.path.join(boundary.workspace, folder), sandbox.sandbox))
    commands = [effect for effect in effects if isinstance(effect, Execute)]
    decision = decide(permissions_of(project, boundary.workspace).policy, boundary, "bash", effects, None)
    leaves = any(isinstance(e, Transfer) or (isinstance(e, Execute) and (e.repository or e.tracking)) for e in effects)
    if all(map(only_verifies, commands)) and not leaves:
        if decision.verdict == "allow" and not decision.grants:
            return of_trial(finding, await sandbox.run(line, folder=folder, seconds=_SECONDS))
        reason = decision.reason or "It would leave the boundary"
    else:
        reason = "Only what tests, lints or builds is run"
    for command in commands:
        for test, fault in existence_tests(command, tree / folder):
            if not (await sandbox.run(test, folder=folder)).passed:
                return replace(finding, state="broken", reason=fault)
        if command.words[0] != "cd" or len(command.words) != 2:
            break  # what follows may need what this one makes
        folder = os.path.normpath(os.path.join(folder, command.words[1]))
        if folder.startswith(("/", "..", "~")):
            break
    return replace(finding, state="untried", reason=reason)
