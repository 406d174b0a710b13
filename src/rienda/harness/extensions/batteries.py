"""The extensions that ship with rienda. Each is imported only if a cheap test says that it has something to do."""

import os
from collections.abc import Callable

from rienda.core.events import Value
from rienda.engine.registry import Registry
from rienda.harness.folders import home_folder
from rienda.harness.options import Options


class Occasion(Value):
    options: Options
    registry: Registry

    def finds(self, *, project: str = "", config: str = "", home: str = "", packages: str = "") -> bool:
        """Whether any of these paths exists. Each argument lists them, with spaces between, from that folder."""
        if (here := self.options.project) is None:
            return False
        places = [(here.workspace, project), (here.folders.config, config), (home_folder(), home)]
        places += [(folder, packages) for folder in here.packages]
        return any(os.path.exists(f"{folder}/{path}") for folder, paths in places if folder for path in paths.split())


# A module of rienda.batteries, with a `setup`. They load in this order, after every other extension.
PROVIDING: dict[str, Callable[[Occasion], bool]] = {}

# These load last, when the roster is settled and they can describe it. Each adds a tool of its own name.
FORWARDING: dict[str, Callable[[Occasion], bool]] = {}
