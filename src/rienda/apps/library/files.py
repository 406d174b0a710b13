"""A library's files, by relative path. This runs on the host, in a folder that a sandboxed agent can write to, so no
link is followed and nothing but a regular file is opened."""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Iterator

from rienda.apps.library.words import Damaged, Words
from rienda.core.locks import try_lock

LARGEST = 20_000_000  # bytes. A day of speech is about one megabyte
_PATIENCE = 60  # seconds of waiting for a lock that is held for milliseconds


class Files:
    def __init__(self, root: str) -> None:
        self.root = root

    def read(self, path: str) -> bytes:
        with self._opened(path, os.O_RDONLY) as (descriptor, size), open(descriptor, "rb", closefd=False) as file:
            if size > LARGEST:
                raise too_large(path)
            return file.read()

    def write(self, path: str, data: bytes, *, mode: os.stat_result | None = None) -> None:
        """Makes a new file, on disk before it returns. It takes the permissions of `mode`."""
        with self._opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as (descriptor, _):
            with open(descriptor, "wb", closefd=False) as file:
                file.write(data)
            if mode:
                with contextlib.suppress(OSError):  # some drives have no permissions
                    os.fchmod(descriptor, mode.st_mode & 0o666)
            os.fsync(descriptor)

    def append(self, path: str, data: bytes) -> None:
        with self._opened(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as (descriptor, _):
            with open(descriptor, "ab", closefd=False) as file:
                file.write(data)
            os.fsync(descriptor)

    def replace(self, path: str, data: bytes, *, through: str) -> None:
        """Writes the whole file or nothing. `through` is a path for the unfinished file."""
        self.remove(through)
        self.write(through, data, mode=self.stat(path))
        self.move(through, path)

    def stat(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(f"{self.root}/{path}")
        except (OSError, ValueError):
            return None

    def names(self, folder: str, *, folders: bool = False) -> list[str]:
        """Its files, or else its folders, in order. A folder that does not exist has none."""
        if not self.stat(folder):
            return []
        with self._folder(folder, folder) as descriptor, os.scandir(descriptor) as found:
            return sorted(entry.name for entry in found if entry.is_dir(follow_symlinks=False) == folders)

    def move(self, source: str, target: str) -> None:
        (old, old_name), (new, new_name) = os.path.split(source), os.path.split(target)
        with self._folder(old, source) as origin, self._folder(new, target, create=True) as destination:
            os.rename(old_name, new_name, src_dir_fd=origin, dst_dir_fd=destination)

    def remove(self, path: str) -> None:
        """A file, or a folder with all that it holds."""
        if found := self.stat(path):
            with self._folder(os.path.dirname(path), path) as folder:
                if stat.S_ISDIR(found.st_mode):
                    import shutil

                    shutil.rmtree(os.path.basename(path), dir_fd=folder)
                else:
                    os.unlink(os.path.basename(path), dir_fd=folder)

    def make_folder(self, path: str) -> None:
        with self._folder(path, path, create=True):
            pass

    def sync(self, *paths: str) -> None:
        """Puts these files, or these folders' lists of names, on disk."""
        for path in filter(self.stat, paths):
            with self._folder(os.path.dirname(path), path) as folder:
                descriptor = os.open(os.path.basename(path), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    @contextlib.contextmanager
    def locked(self, *, shared: bool = False) -> Iterator[None]:
        """The lock is on the folder itself, so it needs no write and ends with its process."""
        descriptor, deadline = os.open(self.root, os.O_RDONLY), time.monotonic() + _PATIENCE
        try:
            while not try_lock(descriptor, shared=shared):
                if time.monotonic() > deadline:
                    es = "Otro programa está usando la biblioteca. Espera a que termine y vuelve a intentarlo."
                    raise Damaged(Words(es, "Another program is using the library. Let it finish, and try again."))
                time.sleep(0.01)
            yield
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def _opened(self, path: str, flags: int) -> Iterator[tuple[int, int]]:
        with self._folder(os.path.dirname(path), path, create=bool(flags & os.O_CREAT)) as folder:
            descriptor = os.open(os.path.basename(path), flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
            try:
                if not stat.S_ISREG((found := os.fstat(descriptor)).st_mode):
                    raise Damaged(Words(f"{path} no es un archivo.", f"{path} is not a file."))
                yield descriptor, found.st_size
            finally:
                os.close(descriptor)

    @contextlib.contextmanager
    def _folder(self, folder: str, subject: str, *, create: bool = False) -> Iterator[int]:
        """Any failure within the block is told as one of `subject`."""
        if ".." in subject.split("/") or "\0" in subject:
            raise Damaged(Words(f"{subject} queda fuera de la biblioteca.", f"{subject} is outside the library."))
        descriptor = os.open(self.root, os.O_RDONLY)
        try:
            for name in filter(None, folder.split("/")):
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                outer = descriptor
                descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=outer)
                os.close(outer)
            yield descriptor
        except OSError as error:
            raise Damaged(_failure(subject, error)) from None
        finally:
            os.close(descriptor)


def too_large(path: str) -> Damaged:
    limit = f"{LARGEST // 1_000_000} MB"
    es = f"{path} ocupa más de {limit}. Si es el audio o el vídeo, hace falta su transcripción."
    return Damaged(
        Words(es, f"{path} is larger than {limit}. If it is the recording, its transcript is what is needed.")
    )


def _failure(path: str, error: OSError) -> Words:
    if error.errno == errno.ENOENT:
        return Words(f"No existe {path}.", f"{path} does not exist.")
    if error.errno in (errno.ELOOP, errno.ENOTDIR):
        return Words(
            f"{path} es un enlace o está detrás de uno, y la biblioteca no sigue enlaces. Pon ahí el archivo mismo.",
            f"{path} is a link or lies behind one, and the library follows no link. Put the file itself there.",
        )
    return Words(f"No se puede usar {path}: {error.strerror}.", f"{path} cannot be used: {error.strerror}.")
