"""What a call would do, described before it runs so that the gate can judge it."""

from rienda.core.events import Value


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
    """One simple command. A word that only the running shell can know is None.

    `wrapped` are the commands that it runs in turn, as `sudo` or `xargs` do. `repository` holds the git folders
    that it must write to.
    """

    text: str
    words: tuple[str | None, ...]
    read_only: bool = False
    wrapped: tuple[tuple[str | None, ...], ...] = ()
    repository: tuple[str, ...] = ()


class Opaque(Value):
    """Code that runs on the host. It is `granted` if the program that made the agent passed it in."""

    read_only: bool
    granted: bool


Effect = Read | Write | Execute | Opaque


def only_reads(effect: Effect) -> bool:
    return isinstance(effect, Read) or (isinstance(effect, Execute | Opaque) and effect.read_only)
