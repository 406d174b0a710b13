"""A repository, frozen when the experiment begins, and laid out again for each trial.

It has the files as they are, without those that are ignored or hidden. History may hold the answer, so a task must
ask for it.
"""

import io
import os
import tarfile
from collections.abc import Collection, Sequence

from rienda.core.boundary import Boundary
from rienda.core.errors import UsageError
from rienda.core.globs import is_under
from rienda.core.tasks import to_the_end
from rienda.environment.copies import fresh_copy
from rienda.environment.host import find_program
from rienda.environment.repository import find_repository
from rienda.harness.boundaries import build_boundary, build_policy
from rienda.harness.project import Project
from rienda.lab.experiment import Start, Variant
from rienda.lab.history import read_history
from rienda.lab.overlay import make_folder, make_way, put, put_texts, remove
from rienda.lab.sections import without_section

_LARGEST = 1 << 30
_ONE_DATE = 946_684_800  # so that the same files give the same archive


def find_git(boundary: Boundary) -> str:
    if (git := find_program("git", boundary)) is None:
        raise UsageError("the lab needs git, which is not installed")
    return git


async def freeze(project: Project, withheld: Sequence[str], answers: Sequence[str], *, with_history: bool) -> Start:
    """Both `withheld` and `answers` are left out of the files, and no history may hold the latter."""
    root, settings = project.workspace or project.cwd, project.settings
    repository = find_repository(root)
    boundary = build_boundary(settings, build_policy(settings, root), root, repository, project.folders.all, ())
    async with fresh_copy(boundary, repository) as copy:
        left_out = {os.path.relpath(path, root) for path in (*withheld, *answers)} | {".git"}
        archive, history = await to_the_end(lambda: pack(copy.folder, left_out)), None
        if with_history:
            inside = [os.path.relpath(path, root) for path in answers if is_under(path, root)]
            history = await to_the_end(lambda: read_history(find_git(boundary), copy.folder, inside))
        return Start(archive, project.trusted, history)


def pack(folder: str, left_out: Collection[str] = ()) -> bytes:
    buffer = io.BytesIO()

    def portable(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if member.name in left_out or os.path.basename(member.name) == "__pycache__":
            return None
        if buffer.tell() + member.size > _LARGEST:
            raise UsageError(f"a task's files pass {_LARGEST >> 30} GB at {member.name}; ignore what it does not need")
        if member.issym() and is_under(member.linkname, folder):
            member.linkname = os.path.relpath(member.linkname, os.path.dirname(f"{folder}/{member.name}"))
        member.mtime, member.uid, member.gid, member.uname, member.gname = _ONE_DATE, 0, 0, "", ""
        member.mode = 0o755 if member.mode & 0o100 else 0o644  # as git has them, whatever the umask
        return member

    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in sorted(os.listdir(folder)):
            archive.add(os.path.join(folder, name), name, filter=portable)
    return buffer.getvalue()


def names_in(archive: bytes) -> list[str]:
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        return [member.name for member in files if not member.isdir()]


def text_in(archive: bytes, name: str) -> str | None:
    """None unless it is a regular file."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        file = next((files.extractfile(member) for member in files if member.name == name and member.isfile()), None)
        return file.read().decode(errors="surrogateescape") if file else None


def unpack(archive: bytes, root: str) -> None:
    """Over whatever is there."""
    os.makedirs(root, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for member in files:
            if member.issym():
                os.symlink(member.linkname, make_way(root, member.name))
            elif member.isdir():
                make_folder(root, member.name)
            elif file := files.extractfile(member):
                put(root, member.name, file.read(), member.mode & 0o777)


def lay_out(start: Start, variant: Variant, root: str) -> None:
    """The files that a trial of `variant` begins with."""
    unpack(start.archive, root)
    put_texts(root, variant.files)
    texts = dict(variant.files)
    for path, _, heading in (item.partition("#") for item in variant.omit):
        if not heading:
            remove(root, path)
        elif (text := texts.get(path, text_in(start.archive, path))) is not None:
            texts[path] = without_section(text, heading)
            put_texts(root, {path: texts[path]})
