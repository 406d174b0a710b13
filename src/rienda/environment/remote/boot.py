"""The first thing that runs on the other machine. It takes the worker's source from its input, and installs nothing."""

import json
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Received:
    """An importer for modules that exist only as text."""

    def __init__(self, sources: "dict[str, str]") -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        return ModuleSpec(name, self, is_package="." not in name) if name in self._sources else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources[module.__name__], module.__name__, "exec"), vars(module))


def _take(size: int) -> bytes:
    """Unbuffered, because what follows belongs to the worker."""
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit("the connection closed")
    return data


if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("its python3 is older than 3.9")
    sys.meta_path.insert(0, _Received(json.loads(_take(int(sys.argv[1])))))
    import_module("worker.guest").main(greeting=sys.argv[2].encode())
