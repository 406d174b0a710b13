"""What every sandbox may read besides the workspace: the system, and the toolchains that the user already has."""

import contextlib
import os
from collections.abc import Iterator

from rienda.core.boundary import Boundary, Root
from rienda.core.globs import is_under
from rienda.environment.host import leads_through, read_regular

_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix /gnu /snap /run/current-system /home/linuxbrew
    /var/lib/dpkg /var/lib/rpm /var/lib/texmf /var/lib/gems /var/cache/fontconfig
    /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Applications/Xcode.app /Library/Apple
    /Library/Developer /Library/Frameworks /Library/Java /Library/Perl /Library/Python /Library/Ruby /Library/TeX
    /Library/Preferences/com.apple.dt.Xcode.plist /private/var/db/dyld /private/var/db/timezone /private/var/select
""".split()
# Root owns these, so file modes would not keep them from a sandbox that root started.
_SYSTEM_SECRETS = """
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/letsencrypt /etc/wireguard
    /etc/sudoers /etc/sudoers.d /etc/kubernetes /etc/NetworkManager/system-connections
""".split()
# Under the home folder. Never a folder that also holds credentials, as .cargo, .gem and .m2 do.
IN_HOME = """
    .pyenv .nvm .volta .fnm .asdf .rbenv .rvm .sdkman .rustup .cargo/bin .cargo/registry .bun/bin .deno/bin
    .local/bin .local/lib .local/pipx .local/share/pipx .local/share/uv/python .local/share/uv/tools
    .local/share/mise .local/share/fnm .local/share/pnpm .local/share/virtualenvs .virtualenvs
    .cache/pypoetry/virtualenvs .cache/node/corepack .tool-versions .config/git/ignore go/bin go/pkg/mod
    .m2/repository .nix-profile
""".split()
_INSTALLATION_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "PYENV_ROOT", "NVM_DIR", "RUSTUP_HOME")
_INSTALLATION_MARKS = ("pyvenv.cfg", "conda-meta", "bin/java", "pkg/tool", "shims")
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include")


def readable_roots(boundary: Boundary, interpreter: str) -> tuple[list[Root], dict[str, str]]:
    """The roots, and the links by which some of them are named (such as /bin for /usr/bin)."""
    roots: dict[str, Root] = {}
    links: dict[str, str] = {}

    def visible(path: str) -> bool:
        inside_home = is_under(path, boundary.home)
        return any(is_under(path, root) and inside_home == is_under(root, boundary.home) for root in roots)

    for named in dict.fromkeys(_candidates(boundary, interpreter)):
        if not os.path.exists(named) or leads_through(named, _projects(boundary)):
            continue
        real = os.path.realpath(named)
        if is_under(boundary.home, real) and named not in _SYSTEM:
            continue
        if named != real and not visible(named):
            links[named] = real
        if not visible(real):
            roots[real] = Root(real, "read")
    present = (path for path in _SYSTEM_SECRETS if os.path.exists(path) and not os.path.islink(path))
    secrets = [Root(os.path.realpath(path), "none") for path in present]  # on a Mac, /etc is a link
    return [*roots.values(), *secrets], links


def _candidates(boundary: Boundary, interpreter: str) -> Iterator[str]:
    yield from _SYSTEM
    yield from (os.path.join(boundary.home, name) for name in IN_HOME)
    yield from filter(os.path.isabs, (os.environ.get(name, "") for name in _INSTALLATION_VARIABLES))
    yield from _installation(os.path.dirname(interpreter))
    for folder in map(os.path.normpath, filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep))):
        if leads_through(folder, _projects(boundary)):
            yield from _base_python(os.path.dirname(folder))
        elif not any(is_under(folder, system) for system in _SYSTEM):
            yield from _installation(folder)
            yield from _linked_from(folder)
    for name in (".venv", "venv"):
        yield from _base_python(os.path.join(boundary.workspace, name))


def _projects(boundary: Boundary) -> list[str]:
    """Where a toolchain may be a command's work, and so opens nothing."""
    return [folder for folder in (boundary.workspace, boundary.origin) if folder]


def _installation(programs: str) -> Iterator[str]:
    """What the programs in a folder need in order to run."""
    parent = os.path.dirname(programs)
    if programs.endswith("/node_modules/.bin") or any(os.path.exists(f"{parent}/{m}") for m in _INSTALLATION_MARKS):
        yield parent
        yield from _base_python(parent)
    elif os.path.basename(programs) in ("bin", "sbin"):
        yield from (os.path.join(parent, name) for name in _BESIDE_PROGRAMS)
    yield programs


def _linked_from(folder: str) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for target in [os.path.realpath(entry.path) for entry in entries if entry.is_symlink()]:
            if os.path.isfile(target) and os.access(target, os.X_OK):
                beside = os.path.dirname(target)
                yield from _installation(beside) if os.path.basename(beside) == "bin" else [target]


def _base_python(venv: str) -> Iterator[str]:
    """The Python that a virtual environment was made from.

    The sandbox may have written this file, so it can open nothing but the folders of a real Python installation.
    """
    with contextlib.suppress(OSError, ValueError):
        for line in os.fsdecode(read_regular(os.path.realpath(f"{venv}/pyvenv.cfg"), 1 << 16)).splitlines():
            key, _, programs = map(str.strip, line.partition("="))
            prefix = os.path.dirname(programs)
            parts = [os.path.join(prefix, name) for name in ("bin", "lib", "include")]
            named = key == "home" and programs.startswith("/") and programs == os.path.normpath(parts[0])
            if named and any(os.path.isfile(f"{parts[1]}/{name}/os.py") for name in os.listdir(parts[1])):
                yield from (part for part in parts if not os.path.islink(part))
