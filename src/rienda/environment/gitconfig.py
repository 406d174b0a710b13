"""The git configuration of commands: the user's identity, habits, filters and hooks, and none of their credentials."""

import contextlib
import os
import re
import subprocess
from collections.abc import Mapping, Sequence

from rienda.core.boundary import Boundary, Root, Shield
from rienda.core.errors import RiendaError
from rienda.core.globs import Glob, display, is_under
from rienda.environment.host import ancestors, first_link, leads_through, read_regular, writable_folders
from rienda.environment.repository import ByCheckout, find_repository, find_root

# What decides the commits that git makes. Without a filter such as that of Git LFS, it would store the wrong content.
_CARRIED = "|".join(
    r"""
    user\.(name|email) init\.defaultbranch core\.(autocrlf|eol|commentchar|excludesfile|attributesfile|hookspath)
    pull\.(rebase|ff) push\.(default|followtags) fetch\.prune rebase\.(autostash|autosquash|updaterefs)
    merge\.(ff|conflictstyle) branch\.autosetup(merge|rebase) filter\..+\.(clean|smudge|process|required)
""".split()
)
# Git LFS stores every file that it looks at, even for `git status`.
_LFS_WHILE_READ_ONLY = (
    'test -w "$(git rev-parse --git-path objects)" || '
    'export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=lfs.storage GIT_CONFIG_VALUE_0="$TMPDIR/lfs"; '
)
_WITHHELD = "echo 'rienda: this filter is new to the workspace, and will work in the next session' >&2; exit 1"
_HOOK = re.compile(r"(pre|post|prepare|commit)-[a-z-]+")
_OF_THE_REPOSITORY = ("local", "worktree")

Row = tuple[str, str, str]  # a setting's scope, key and value


class GitConfig:
    """Its files go in `folder`.

    `readable` is what commands must see in order to run the user's own hooks: each path, and where it leads. `shields`
    keep them from changing any.
    """

    def __init__(self, git: str | None, boundary: Boundary, folder: str) -> None:
        rows = _query(git, boundary.workspace) if git else []
        self._workspace, self._folder = boundary.workspace, folder
        # Git LFS is set up for whole machines, so its settings say nothing of this project.
        self._has_filters = any(re.match(r"filter\.(?!lfs\b)", key) for _, key, _ in rows)
        # The repository could name any file.
        own = {key: value for scope, key, value in rows if scope not in _OF_THE_REPOSITORY or key.startswith("user.")}
        usual = (os.environ.get("XDG_CONFIG_HOME") or f"{boundary.home}/.config") + "/git"
        self._ignored = _text(own.pop("core.excludesfile", f"{usual}/ignore"))
        self._attributes = _text(own.pop("core.attributesfile", f"{usual}/attributes"))
        self.shields = _hooks_to_protect([value for _, key, value in rows if key == "core.hookspath"], boundary)
        self.readable: dict[str, str] = {}
        if os.path.isabs(hooks := os.path.expanduser(own.get("core.hookspath", ""))):
            own["core.hookspath"] = os.path.realpath(hooks)
            self.readable = _hooks_to_show(hooks, boundary)
        self._settings = {key: value for key, value in own.items() if not key.startswith("filter.")}
        self._settings |= _filters(rows, self._attributes, boundary) | {
            "safe.directory": "*",
            # A grant ends with its command, and would cut short whatever git left running.
            "gc.autoDetach": "false",
            "maintenance.autoDetach": "false",
            "filter.hidden.clean": "if test -w %f; then cat; else git cat-file blob :%f; fi",
            "filter.hidden.smudge": "cat",
            "filter.hidden.required": "true",
        }

    def files(self, hidden: ByCheckout, added: Mapping[str, str]) -> dict[str, str]:
        """By name. Git must never commit a placeholder: a `hidden` path is ignored, or reads as it was last added."""
        others = [checkout for checkout in hidden if checkout and checkout.root != self._workspace]
        outer = [path for checkout, paths in hidden.items() if checkout not in others for path in paths]
        lists, own = self._lists("", _patterns(outer, self._workspace))
        settings = {"include.path": "/etc/gitconfig", **self._settings, **own, **added}
        for number, checkout in enumerate(others):
            more, own = self._lists(f"-{number}", _patterns(hidden[checkout], checkout.root))
            lists |= more | {f"gitconfig-{number}": config_text(own)}
            settings[f"includeIf.gitdir:{literally(checkout.git_dir)}.path"] = f"{self._folder}/gitconfig-{number}"
        return {**lists, "gitconfig": config_text(settings)}

    def stand_ins(self, hidden: ByCheckout, boundary: Boundary) -> list[Root]:
        """A copy of each `.git/info`, where the project's attributes could give a hidden file a filter of their own.

        Only the attributes there outrank them.
        """
        rules: dict[str, str] = {}
        for checkout, paths in hidden.items():
            if checkout is None or not (self._has_filters or _names_a_filter(paths, checkout.root)):
                continue
            if os.path.isdir(info := f"{checkout.common_dir}/info") and not first_link(info):
                rules[info] = rules.get(info, "") + _as_last_added(_patterns(paths, checkout.root))
        return [
            Root(info, "read", self._copy_info(info, attributes))
            for info, attributes in rules.items()
            if not boundary.hides(info) and not any(is_under(grant.path, info) for grant in boundary.grants)
        ]

    def _copy_info(self, info: str, more_attributes: str) -> str:
        os.mkdir(copy := f"{self._folder}/info-{os.urandom(6).hex()}")
        for name, more in {"attributes": more_attributes, "exclude": "", "grafts": "", "sparse-checkout": ""}.items():
            kept = "" if os.path.islink(path := f"{info}/{name}") else _text(path)
            if content := kept + more:
                with open(f"{copy}/{name}", "wb") as file:
                    file.write(os.fsencode(content))
        return copy

    def _lists(self, suffix: str, patterns: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
        """The ignore list and the attributes of one checkout, and the settings that name them."""
        ignore, attributes = f"gitignore{suffix}", f"gitattributes{suffix}"
        files = {ignore: "\n".join([self._ignored, *patterns]), attributes: self._attributes + _as_last_added(patterns)}
        folder = self._folder
        return files, {"core.excludesFile": f"{folder}/{ignore}", "core.attributesFile": f"{folder}/{attributes}"}


def _names_a_filter(paths: Sequence[str], root: str) -> bool:
    """Whether a `.gitattributes` on the way from `root` to one of the paths does."""
    folders = {folder for path in paths for folder in ancestors(os.path.dirname(path)) if is_under(folder, root)}
    return any("filter=" in _text(f"{folder}/.gitattributes") for folder in folders)


def _patterns(paths: Sequence[str], root: str) -> list[str]:
    return ["/" + re.sub(r"[\s*[\\]", "?", display(path, root)) for path in paths]


def _as_last_added(patterns: Sequence[str]) -> str:
    return "".join(f"\n{pattern} filter=hidden\n{pattern}/** filter=hidden" for pattern in patterns)


def literally(path: str) -> str:
    """As a pattern of git's that matches it alone."""
    return re.sub(r"[*?[\\]", r"\\\g<0>", path)


def config_text(settings: Mapping[str, str]) -> str:
    """A configuration file that holds these settings."""
    text = ""
    for key, value in settings.items():
        heading, _, name = key.rpartition(".")
        section, *subsection = heading.split(".", 1)
        text += f"[{' '.join([section, *map(_quoted, subsection)])}]\n\t{name} = {_quoted(value)}\n"
    return text


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _text(path: str) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(read_regular(os.path.realpath(os.path.expanduser(path)), 1 << 20))
    return ""


def _filters(rows: Sequence[Row], attributes: str, boundary: Boundary) -> dict[str, str]:
    """A filter's command may hold a credential, so only those that the workspace uses are carried over.

    Where one cannot run, git must fail. By default it would store the content that the filter was to change.
    """
    carried: dict[str, dict[str, str]] = {}
    used, cleaning = {"lfs"}, set[str]()
    for scope, key, value in (row for row in rows if row[1].startswith("filter.")):
        name, _, part = key.removeprefix("filter.").rpartition(".")
        parts = carried.setdefault(name, {})
        if scope in _OF_THE_REPOSITORY:
            used.add(name)
        else:
            parts[part] = _LFS_WHILE_READ_ONLY * (name == "lfs" and part in ("clean", "process")) + value
        if part == "clean":
            cleaning.add(name)
    if carried.keys() - used:
        used.update(re.findall(r"(?m)^[^#\n]*\sfilter=(\S+)", f"{attributes}\n{_workspace_attributes(boundary)}"))
    for name, parts in carried.items():
        if name not in used:
            carried[name] = {"clean": _WITHHELD, "smudge": _WITHHELD, "required": "true"}
        elif name in cleaning:
            carried[name] = {"clean": "cat", "smudge": "cat", **parts, "required": "true"}
    return {f"filter.{name}.{part}": value for name, parts in carried.items() for part, value in parts.items()}


def _workspace_attributes(boundary: Boundary) -> str:
    from rienda.environment.host_git import HostGit

    repository = find_repository(boundary.workspace)
    text = _text(f"{repository.common_dir}/info/attributes") if repository else ""
    search = ("grep", "--no-index", "--exclude-standard", "--no-color", "-h", "filter=", "--", "*.gitattributes")
    with contextlib.suppress(RiendaError):
        folder, wild = repository.root if repository else boundary.workspace, {"GIT_LITERAL_PATHSPECS": "0"}
        text += "\n" + HostGit(boundary, seconds=10)(folder, *search, env=wild, may_fail=True)
    return text


def _hooks_to_protect(named: Sequence[str], boundary: Boundary) -> list[Shield]:
    """The folders that are parts of the workspace. The user's own git runs what is there."""
    workspace, root = boundary.workspace, find_root(boundary.workspace) or boundary.workspace
    folders = {os.path.realpath(os.path.join(root, os.path.expanduser(name))) for name in named} - {workspace}
    return [
        Shield(Glob(folder), "read", "protected: core.hooksPath", "make this change yourself")
        for folder in sorted(folders)
        if is_under(folder, workspace) and not boundary.shield(folder)
    ]


def _hooks_to_show(folder: str, boundary: Boundary) -> dict[str, str]:
    """The hooks, each one's `.d` folder, and what they name beside them, as in `${0%/*}/lib.sh`.

    The rest of the folder may be anything, such as the user's dotfiles. Nothing is shown that a command could choose.
    """
    try:
        names = os.listdir(folder)
    except OSError:
        return {}
    hooks = [name for name in filter(_HOOK.fullmatch, names) if os.access(f"{folder}/{name}", os.X_OK)]
    writable = writable_folders(boundary)
    hooks = [name for name in hooks if not leads_through(f"{folder}/{name}", writable)]
    beside = {name for hook in hooks for name in (f"{hook}.d", *re.findall(r"/(\w[\w.-]*)", _text(f"{folder}/{hook}")))}
    shown: dict[str, str] = {}
    for name in sorted({*hooks, *beside.intersection(names)}):
        real = os.path.realpath(path := f"{folder}/{name}")
        if not is_under(boundary.home, real) and not leads_through(path, writable):
            shown[f"{os.path.realpath(folder)}/{name}"] = real
    return shown


def _query(git: str, workspace: str) -> list[Row]:
    """Each setting that may be carried over."""
    command = [git, "config", "--null", "--show-scope", "--get-regexp", f"^({_CARRIED})$"]
    try:
        found = subprocess.run(command, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    rows = re.findall(r"([^\0]*)\0([^\0\n]*)(\n?)([^\0]*)\0", os.fsdecode(found))
    return [(scope, key, value if given else "true") for scope, key, given, value in rows]
