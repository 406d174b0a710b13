"""The repository's remotes and the user's ways of reaching them, as they were when the session began."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence

from rienda.core.boundary import Boundary
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.core.text import without_credentials
from rienda.environment.host import find_program, leads_through, trusted_search_path, writable_folders
from rienda.environment.repository import Repository

Setting = tuple[str, str]

_TRANSPORT = re.compile(
    r"(credential|http|ssh|protocol)\..*|core\.(sshcommand|askpass|gitproxy)|(fetch|transfer)\.fsck.*"
)
_OF_A_REMOTE = ("proxy", "proxyauthmethod", "uploadpack", "receivepack", "promisor", "partialclonefilter")
_PROGRAM_VARIABLES = ("GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "SSH_ASKPASS", "GIT_PROXY_COMMAND", "GIT_EXEC_PATH")
_TRANSPORT_VARIABLE = re.compile(r"GIT_(SSH|SSL|HTTP|PROXY|ASKPASS|ALLOW_PROTOCOL|EXEC_PATH).*")


class Remote(Value):
    """The URLs are final: `insteadOf` has been applied. With a `refusal`, the host must not use it."""

    name: str
    fetch_url: str
    push_urls: Mapping[str, str]  # by what git in the sandbox may call each, since it lacks the user's `insteadOf`
    own: tuple[Setting, ...]  # by the last part of their key
    refusal: str

    def push_url(self, named: str) -> str:
        """Git pushes to each URL of a remote in turn, and names it."""
        first, *others = set(self.push_urls.values())
        if others and named not in self.push_urls:
            raise RiendaError(
                f"{without_credentials(named)} was no URL for pushes to {self.name} when the session began"
            )
        return self.push_urls.get(named, first)


class Remotes(Value):
    """`settings` and `env` are all that the host's git gets."""

    git: str
    by_name: Mapping[str, Remote]
    settings: tuple[Setting, ...]
    env: Mapping[str, str]
    object_format: str


def read_remotes(repository: Repository, boundary: Boundary) -> Remotes | None:
    """A remote that lies where the sandbox can write is left out: the host would run its hooks."""
    writable = writable_folders(boundary)
    git = find_program("git", boundary)
    if git is None or leads_through(f"{boundary.home}/.ssh", writable):
        return None
    config: list[Setting] = []
    doubts: list[str] = []
    for path, key, value in _entries(git, repository.root):
        if not path or not leads_through(path, writable) or is_under(os.path.realpath(path), repository.common_dir):
            config.append((key, value))
        elif key.startswith("include"):  # what that brings in cannot be told from the user's own
            doubts.append(f"git's configuration includes {path}, which commands can change")
    transport = tuple(setting for setting in config if _TRANSPORT.fullmatch(setting[0]))
    doubts += _doubts([*transport, *((name, os.environ.get(name, "")) for name in _PROGRAM_VARIABLES)], writable)
    remotes = {}
    for name in dict.fromkeys(found[1] for key, _ in config if (found := re.fullmatch(r"remote\.(.+)\.url", key))):
        own = tuple((part, value) for part in _OF_A_REMOTE for value in _values(config, f"remote.{name}.{part}"))
        fetch_url, push_urls = _urls(config, name, repository.root)
        if not any(_is_in(url, writable) for url in (fetch_url, *push_urls.values())):
            refusal = next(iter([*doubts, *_doubts(own, writable)]), "")
            remotes[name] = Remote(name, fetch_url, push_urls, own, refusal)
    object_format = "sha256" if ("extensions.objectformat", "sha256") in config else "sha1"
    return Remotes(git, remotes, transport, _environment(writable), object_format)


def _entries(git: str, root: str) -> Iterator[tuple[str, str, str]]:
    """Each setting's file, if it comes from one, its key and its value."""
    command = [git, "config", "--list", "--null", "--show-origin"]
    try:
        listed = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return
    for origin, key, given, value in re.findall(r"([^\0]*)\0([^\0\n]*)(\n?)([^\0]*)\0", os.fsdecode(listed)):
        path = os.path.join(root, origin.removeprefix("file:")) if origin.startswith("file:") else ""
        yield path, key, value if given else "true"


def _values(config: Sequence[Setting], key: str) -> list[str]:
    return [value for name, value in config if name == key]


def _urls(config: Sequence[Setting], name: str, root: str) -> tuple[str, dict[str, str]]:
    """The URL to fetch from, and those to push to."""

    def rewritten(url: str, kind: str) -> str | None:
        bases = {
            prefix: key[len("url.") : -len(kind) - 1]
            for key, prefix in reversed(config)
            if key.startswith("url.") and key.endswith(f".{kind}") and url.startswith(prefix)
        }
        longest = max(bases, key=len, default=None)
        return None if longest is None else bases[longest] + url[len(longest) :]

    def final(urls: list[str]) -> dict[str, str]:
        return {url: rewritten(url, "insteadof") or url for url in urls}

    urls = _values(config, f"remote.{name}.url")
    for_pushing = {url: found for url in urls if (found := rewritten(url, "pushinsteadof"))}
    pushed = final(_values(config, f"remote.{name}.pushurl")) or for_pushing or final(urls)
    by_either_name = {named: _anchored(url, root) for given, url in pushed.items() for named in (given, url)}
    return _anchored(final(urls)[urls[0]], root), by_either_name


def _anchored(url: str, root: str) -> str:
    """A local remote as an absolute path."""
    if url.startswith("file://"):
        from urllib.parse import unquote

        return "/" + unquote(url.removeprefix("file://").partition("/")[2])
    if re.match(r"[^/]*:", url):
        return url
    while url.startswith("../"):  # no command can change where this leads, although it starts in the workspace
        root, url = os.path.dirname(root), url.removeprefix("../")
    return os.path.join(root, os.path.expanduser(url))


def _is_in(url: str, writable: Sequence[str]) -> bool:
    return url.startswith("/") and any(leads_through(url.rstrip("/") + suffix, writable) for suffix in ("", ".git"))


def _doubts(settings: Sequence[Setting], writable: Sequence[str]) -> Iterator[str]:
    for key, value in settings:
        for word in re.split(r"""[\s'"=!;]+""", value):
            if (path := os.path.expandvars(os.path.expanduser(word))).startswith("/") and leads_through(path, writable):
                yield f"{without_credentials(key)} names {path}, which commands can change"


def _environment(writable: Sequence[str]) -> dict[str, str]:
    """The user's own, but no search path leads to where the sandbox writes, and nothing waits for a terminal."""
    env = {}
    for name, value in os.environ.items():
        if name.endswith("PATH") and not (value := trusted_search_path(value, writable)):
            continue
        if not name.startswith("GIT_") or _TRANSPORT_VARIABLE.fullmatch(name):
            env[name] = value
    return env | {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
