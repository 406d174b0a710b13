"""What a call would do, described before it runs so that the gate can judge it."""

from typing import Literal

from rienda.core.events import Value

Words = tuple[str, ...]
GitAction = Literal["write", "fetch", "push"]

# These stand in a command's words for what only the running shell knows. Both are noncharacters of Unicode.
ANY_TEXT = "\ufdd0"  # stays within its word: "$name", or a file name's *
ANY_WORDS = "\ufdd1"  # may be split into several: $name

LOOPBACK = ("127.0.0.1", "::1")  # the addresses of `localhost`


def is_known(word: str) -> bool:
    return ANY_TEXT not in word and ANY_WORDS not in word


class Target(Value):
    """A path as the call names it and as it resolves, and the nearest part of it that exists."""

    named: str
    path: str
    existing: str

    @property
    def missing(self) -> bool:
        return self.existing != self.path


class Read(Value):
    """`implied` marks an operand of a command, which is allowed wherever the command is."""

    target: Target
    implied: bool = False


class Write(Value):
    target: Target
    implied: bool = False


class Execute(Value):
    """One simple command. An `allow` rule must match its `assignments` and `words`.

    A `deny` or `ask` rule may also match any of its `spellings`, such as the command that `sudo` runs. `repository`
    holds the git folders that it must write to, the common one first; with `upstreams`, that includes the configuration
    of branches. A plain push needs only the `tracking` folders. `git` is set for git's everyday commands.
    """

    text: str
    words: Words
    read_only: bool = False
    spellings: tuple[Words, ...] = ()
    repository: tuple[str, ...] = ()
    assignments: Words = ()
    git: GitAction | None = None
    tracking: tuple[str, ...] = ()
    upstreams: bool = False
    resumed: bool = False  # it was passed as it started, and this call only lets it go on


class Opaque(Value):
    """Code that runs on the host. It is `granted` if the program that made the agent passed it in."""

    read_only: bool
    granted: bool


class Connect(Value):
    """A connection that leaves the sandbox. `host` is a name, an address, or a unix socket's path with port 0."""

    host: str
    port: int


class RefChange(Value):
    """What a push does to one ref of the remote. `name` is a branch's, or else the whole ref."""

    name: str
    kind: Literal["new", "ahead", "forced", "deleted"]

    @property
    def destructive(self) -> bool:
        return self.kind in ("forced", "deleted")


class Transfer(Value):
    """A fetch or a push with the user's credentials. A push without `changes` only looks where the remote stands.

    `remote` is empty if it is not known. `preview` lists the commits for the person.
    """

    direction: Literal["fetch", "push"]
    remote: str = ""
    url: str = ""
    changes: tuple[RefChange, ...] = ()
    preview: str = ""

    @property
    def destructive(self) -> bool:
        return any(change.destructive for change in self.changes)


Effect = Read | Write | Execute | Opaque | Connect | Transfer


def only_reads(effect: Effect) -> bool:
    return isinstance(effect, Read) or (isinstance(effect, Execute | Opaque) and effect.read_only)
