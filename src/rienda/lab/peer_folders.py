"""Pi's and omp's own folders hold code that they run. A trial gets copies, and so leaves nothing to a later run."""

import contextlib
import json
import os
import shutil
import sqlite3
from collections.abc import Sequence

from rienda.core.errors import RiendaError
from rienda.core.globs import is_under
from rienda.environment.host import first_link
from rienda.lab.experiment import Variant

_RECORDS = ("sessions", "logs")  # large, and perhaps of somebody who solved the task


def stand_ins(variant: Variant, kept: Sequence[str], scratch: str) -> dict[str, str]:
    """The copy of each folder that is not within those `kept`."""
    chosen = (os.environ | variant.env).get("PI_CODING_AGENT_DIR", "")
    named = [f"~/.{variant.agent}", f"~/.{variant.agent}/agent", chosen] if variant.agent else []
    copies: dict[str, str] = {}
    for folder in sorted(os.path.realpath(path) for path in map(os.path.expanduser, named) if os.path.isabs(path)):
        if os.path.isdir(folder) and not any(is_under(folder, other) for other in (*kept, *copies)):
            copies[folder] = copy = f"{scratch}/own-{len(copies)}"
            _copy(folder, copy)
    return copies


def _copy(folder: str, copy: str) -> None:
    def left_out(parent: str, names: list[str]) -> list[str]:
        records = _RECORDS if parent in (folder, f"{folder}/agent") else ()
        plain = (os.path.islink, os.path.isfile, os.path.isdir)
        return [name for name in names if name in records or not any(test(f"{parent}/{name}") for test in plain)]

    shutil.copytree(folder, copy, symlinks=True, ignore=left_out)
    for path in (f"{copy}/{inner}{name}" for inner in ("", "agent/") for name in ("auth.json", "agent.db")):
        try:
            if os.path.isfile(path) and not first_link(path):
                _drop_refresh_tokens(path)
        except (ValueError, TypeError, AttributeError, sqlite3.Error) as error:
            raise RiendaError(f"the sign-ins in {folder}{path.removeprefix(copy)} cannot be read: {error}") from None


def _drop_refresh_tokens(path: str) -> None:
    """Such a token works once. Were a trial to use it, the person would be signed out when the copy goes."""
    if path.endswith(".json"):
        with open(path, encoding="utf-8-sig") as file:
            sign_ins = json.loads(file.read().strip() or "{}")
        with open(path, "w") as file:
            json.dump({key: s | {"refresh": ""} if "refresh" in s else s for key, s in sign_ins.items()}, file)
    else:
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'auth_credentials'").fetchone():
                database.execute("UPDATE auth_credentials SET data = json_replace(data, '$.refresh', '')")
