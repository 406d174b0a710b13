"""Installed packages: pinned copies of extensions, skills and prompts, from a git URL or a path."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import msgspec

from rienda.core.boundary import Boundary
from rienda.core.errors import RiendaError, UsageError, did_you_mean
from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.core.private import Versioned, make_private_folders, read_record, write_private
from rienda.core.text import without_credentials
from rienda.environment.host import find_program
from rienda.environment.repository import find_root
from rienda.harness.extensions.files import PACKAGES
from rienda.harness.folders import Folders, home_folder
from rienda.state.store import digest

_PARTS = ("extensions", "skills", "prompts", "commands", "agents")
_UNDER_THE_ROOT = re.compile(rb"""CLAUDE_PLUGIN_ROOT\}?"?/(\w(?:[\w.-]*\w)?)""")
_FORMAT = 1
_URL = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")
_INERT = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "protocol.ext.allow=never")
_REPOSITORY_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"}
_GIT_SECONDS = 600


class Package(Value):
    """`pin` is the commit, or for a path the digest of what was copied. An update follows `ref`."""

    name: str
    source: str
    ref: str | None
    pin: str
    holds: tuple[str, ...]


class _Record(Versioned):
    packages: list[Package]


class Packages:
    """A package that cannot be fetched leaves what is installed as it was."""

    def __init__(self, folders: Folders) -> None:
        self._folder, self._record = Path(folders.data, PACKAGES), Path(folders.data, "packages.json")

    def installed(self) -> dict[str, Package]:
        record = read_record(str(self._record), _Record, _FORMAT, "delete it, and install the packages again")
        return {package.name: package for package in record.packages} if record else {}

    def install(self, source: str, ref: str | None = None, name: str | None = None) -> Package:
        if not _URL.fullmatch(source):
            if not os.path.exists(source := os.path.abspath(os.path.expanduser(given := source))):
                raise UsageError(f"{given!r} is neither a git URL nor a path that exists")
            if ref:
                raise UsageError(f"--ref needs a git URL, such as file://{source}")
        name = name or re.sub(r"\.(git|py)$", "", re.split("[/:]", source.rstrip("/"))[-1]).lstrip(".")
        if not re.fullmatch(r"\w[\w.-]{0,99}", name):
            raise UsageError(f"{name!r} cannot name a package; give it another with --name")
        if (present := self.installed().get(name)) and present.source != source:
            raise UsageError(
                f"{name} is installed from {without_credentials(present.source)}; remove it, or use --name"
            )
        make_private_folders(str(self._folder))
        with tempfile.TemporaryDirectory(prefix=".", dir=self._folder) as scratch:
            origin, staged = Path(scratch, "clone") if _URL.fullmatch(source) else Path(source), Path(scratch, "new")
            commit = _clone(source, ref, origin) if _URL.fullmatch(source) else None
            holds = _stage(origin, staged, name)
            package = Package(name, source, ref, commit or _digest(staged), holds)
            if (target := self._folder / name).exists():
                target.rename(Path(scratch, "old"))
            staged.rename(target)
        self._save(self.installed() | {name: package})
        return package

    def update(self, name: str) -> Package:
        package = self._named(name)
        return self.install(package.source, package.ref, name)

    def remove(self, name: str) -> None:
        if (folder := self._folder / self._named(name).name).exists():
            shutil.rmtree(folder)
        self._save({other: package for other, package in self.installed().items() if other != name})

    def _named(self, name: str) -> Package:
        if name not in (installed := self.installed()):
            choice = did_you_mean(name, installed) if installed else "none is installed"
            raise UsageError(f"there is no package named {name!r}; {choice}")
        return installed[name]

    def _save(self, packages: dict[str, Package]) -> None:
        write_private(str(self._record), msgspec.json.encode(_Record(_FORMAT, list(packages.values()))))


def _stage(origin: Path, staged: Path, name: str) -> tuple[str, ...]:
    """Copies the parts, and returns what they hold. No link may lead out, or the pin would pin nothing."""
    if origin.is_file() and origin.suffix == ".py":
        (staged / "extensions").mkdir(parents=True)
        shutil.copyfile(origin, staged / "extensions" / origin.name)
    for part in _PARTS:
        if (origin / part).is_dir():
            _copy(origin / part, staged / part, origin)
    if not staged.exists() and (origin / "SKILL.md").is_file():
        _copy(origin, staged / "skills" / name, origin)
    if not (holds := sorted(str(path.relative_to(staged)) for path in staged.glob("*/[!.]*"))):
        raise UsageError(
            "that is no package: it has no SKILL.md, and nothing in extensions/, skills/, prompts/ or agents/"
        )
    documents = [path for path in staged.rglob("*.md") if path.is_file() and not path.is_symlink()]
    for named in {found.decode() for path in documents for found in _UNDER_THE_ROOT.findall(path.read_bytes())}:
        if (origin / named).exists() and not (staged / named).exists():
            _copy(origin / named, staged / named, origin, ".env", ".env.*")  # the sandbox may read all of it
    for path in staged.rglob("*"):
        _require_inside(path, staged)
    return tuple(holds)


def _copy(source: Path, target: Path, origin: Path, *left_out: str) -> None:
    _require_inside(source, origin)
    if source.is_dir():
        shutil.copytree(source, target, True, shutil.ignore_patterns(".git", "__pycache__", *left_out))
    else:
        shutil.copy(source, target, follow_symlinks=False)


def _require_inside(path: Path, folder: Path) -> None:
    if not is_under(os.path.realpath(path), os.path.realpath(folder)):
        raise UsageError(f"the package's {path.relative_to(folder)} is a link that leads out of it")


def _digest(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return digest(b"".join(os.fsencode(f"{p.relative_to(folder)}\0{digest(p.read_bytes())}\0") for p in files))


def _clone(url: str, ref: str | None, folder: Path) -> str:
    """Returns the commit that is checked out."""
    cloning = _git(
        folder.parent, "clone", "--quiet", "--no-checkout", "--template=", "--origin=origin", "--", url, folder.name
    )
    _require_success(cloning, f"{url} cannot be cloned")
    for candidate in (f"origin/{ref}", ref) if ref else ("HEAD",):
        found = _git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{candidate}^{{commit}}")
        if commit := found.stdout.strip():
            _require_success(_git(folder, "checkout", "--quiet", "--detach", commit), f"{commit} cannot be checked out")
            return commit
    raise UsageError(f"{without_credentials(url)} has no {f'branch, tag or commit {ref!r}' if ref else 'commits'}")


def _require_success(process: subprocess.CompletedProcess[str], problem: str) -> None:
    if process.returncode:
        raise RiendaError(without_credentials(f"{problem}: {process.stderr.strip()}"))


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    here = os.getcwd()
    if (git := find_program("git", Boundary(find_root(here) or here, home_folder(), ()))) is None:
        raise RiendaError("git is not installed")
    env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    try:
        return subprocess.run(
            [git, *_INERT, *arguments], cwd=folder, env=env, capture_output=True, errors="replace", timeout=_GIT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise RiendaError(f"git {arguments[0]} did not finish in {_GIT_SECONDS} s") from None
