"""A fresh copy of a workspace, as a value that can be given wherever a folder can."""

from msgspec.structs import replace

from rienda.core.boundary import Boundary, Root
from rienda.core.events import Value


class Copy(Value):
    """`borrowed` are the folders of the `origin` in which the copy's git history lies."""

    folder: str
    origin: str
    borrowed: tuple[str, ...] = ()

    def __fspath__(self) -> str:
        return self.folder

    def adapt(self, boundary: Boundary) -> Boundary:
        """A boundary around `folder`, that shows nothing of the original but its history."""
        roots = [Root(self.origin, "none"), *(Root(path, "read") for path in self.borrowed)]
        return replace(boundary, roots=(*boundary.roots, *(roots if boundary.enforced else ())), origin=self.origin)
