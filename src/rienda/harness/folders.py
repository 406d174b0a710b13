"""Where rienda keeps the user's settings and data."""

from __future__ import annotations

import os

from rienda.core.events import Value
from rienda.core.globs import is_under


class Folders(Value):
    config: str
    data: str
    cache: str

    @classmethod
    def of_user(cls) -> Folders:
        if home := os.environ.get("RIENDA_HOME"):
            home = os.path.realpath(os.path.expanduser(home))
            return cls(home, home, os.path.join(home, "cache"))
        from platformdirs import user_cache_dir, user_config_dir, user_data_dir

        return cls(*(os.path.realpath(folder("rienda")) for folder in (user_config_dir, user_data_dir, user_cache_dir)))

    @property
    def all(self) -> list[str]:
        return list({self.config: None, self.data: None, self.cache: None})

    @property
    def projects(self) -> str:
        return os.path.join(self.data, "projects")

    def project_data(self, workspace: str) -> str:
        return os.path.join(self.projects, _project_name(workspace))

    def project_cache(self, workspace: str) -> str:
        return os.path.join(self.cache, "projects", _project_name(workspace))

    def workspace_around(self, path: str) -> str | None:
        """The nearest folder above the resolved `path` in which rienda has worked, so that a command may have made it.

        A workspace that holds the home folder does not count: nothing was kept from its commands.
        """
        home = home_folder()
        while not is_under(home, path := os.path.dirname(path)) and not is_under(path, self.config):
            if os.path.isdir(self.project_data(path)) or os.path.isdir(self.project_cache(path)):
                return path
        return None

    def company(self, workspace: str) -> str:
        """The log that the sessions in one workspace share. No sandbox can reach it."""
        return os.path.join(self.cache, "company", _project_name(workspace))


def home_folder() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def _project_name(workspace: str) -> str:
    from hashlib import sha256

    return f"{os.path.basename(workspace)[:40]}-{sha256(os.fsencode(workspace)).hexdigest()[:16]}"
