"""An experiment's folder. Each trial is written down as it ends, and each cent as it is spent, so nothing is lost."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.core.locks import try_lock
from rienda.core.private import make_private_folders, write_private
from rienda.core.text import to_json
from rienda.lab.outcome import FORMAT, Finding, Outcome, Results

T = TypeVar("T")

RESULTS, REPORT, _COVER, _LEDGER = "results.json", "report.html", "experiment.json", "spent.log"


class _Versioned(Value):
    version: int


class _Cover(_Versioned):
    fingerprint: str
    date: str


class Notebook:
    """Use it with `contextlib.closing`. Meanwhile no other process can."""

    def __init__(self, folder: Path, fingerprint: str, date: str) -> None:
        self.folder = folder
        try:
            make_private_folders(str(folder))
            if not (folder / _COVER).exists():
                if any(folder.iterdir()):
                    raise UsageError(f"{folder} holds other files; choose an empty folder for the results")
                write_private(str(folder / _COVER), to_json(_Cover(FORMAT, fingerprint, date)))
                write_private(str(folder / ".gitignore"), b"*\n")
            cover = _read(folder / _COVER, _Cover)
            if cover.fingerprint != fingerprint:
                raise UsageError(f"{folder} holds another experiment, or this one on other files; choose a new folder")
            self.date = cover.date
            self._ledger = (folder / _LEDGER).open("a+b", buffering=0)
        except OSError as error:
            raise UsageError(f"the results cannot be kept in {folder}: {error.strerror}") from None
        if not try_lock(self._ledger.fileno()):
            self.close()
            raise UsageError(f"another process is running this experiment in {folder}")
        try:  # only now, or a trial that the last holder ended meanwhile would run twice
            self.outcomes = {o.id: o for o in (_decode(p, Outcome) for p in folder.glob("trials/*/outcome.json"))}
        except UsageError:
            self.close()
            raise
        self._ledger.seek(0)
        self.spent: dict[str, float] = {}  # by trial, over all its attempts
        for line in self._ledger.read().split(b"\n"):
            if line.endswith(b";"):  # else a crash cut it
                trial, usd = line[:-1].decode().split()
                self.spent[trial] = self.spent.get(trial, 0.0) + float(usd)

    @property
    def total(self) -> float:
        return sum(self.spent.values())

    def charge(self, trial: str, usd: float) -> None:
        self.spent[trial] = self.spent.get(trial, 0.0) + usd
        self._ledger.write(f"\n{trial} {usd!r};".encode())

    def add(self, finding: Finding) -> None:
        outcome = finding.outcome
        folder = self.folder / "trials" / outcome.id
        for earlier in folder.glob("*"):
            earlier.unlink()
        for name, text in finding.records.items():
            write_private(str(folder / name), text.encode())
        write_private(str(folder / "outcome.json"), to_json(outcome))
        self.outcomes[outcome.id] = outcome

    def close(self) -> None:
        self._ledger.close()


def default_folder(home: str, fingerprint: str) -> Path:
    """The folder of this experiment's last run, unless every trial of that one was judged."""
    number = 1
    while (folder := Path(home, f"{fingerprint[:12]}-{number}")).joinpath(RESULTS).exists():
        if not read_results(folder).complete:
            break
        number += 1
    return folder


def write_results(results: Results, folder: Path) -> None:
    write_private(str(folder / RESULTS), msgspec.json.format(to_json(results)) + b"\n")


def read_results(path: Path) -> Results:
    """From a results file, or the folder that holds one."""
    results = _read(path / RESULTS if path.is_dir() else path, Results)
    if not (results.experiment.get("variants") and results.experiment.get("tasks")):
        raise UsageError(f"{path} names no tasks or no variants")
    return results


def read_record(folder: Path, outcome: Outcome, name: str) -> str:
    """Empty if the trial has none."""
    path = folder / "trials" / os.path.basename(outcome.id) / name
    return path.read_bytes().decode(errors="replace") if path.is_file() else ""


def _read(path: Path, kind: type[T]) -> T:
    if (version := _decode(path, _Versioned).version) != FORMAT:
        raise UsageError(f"{path} is in format {version}, and this rienda reads format {FORMAT}")
    return _decode(path, kind)


def _decode(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=kind)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not what `rienda measure` writes: {error}") from None
