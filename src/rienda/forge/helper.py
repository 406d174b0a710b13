"""The remote helper that git runs in the sandbox: see gitremote-helpers(7). It uses only the standard library.

Git itself still chooses the refs, runs the hooks and updates the repository. The host only carries the objects.
"""

import codecs
import contextlib
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

_OPTIONS = frozenset(
    "atomic cas deepen-relative depth dry-run filter followtags force-if-includes object-format progress push-option "
    "verbosity".split()
)


class Helper:
    def __init__(self, path: str, object_format: str, remote: str, url: str = "") -> None:
        self._object_format, self._remote, self._url = object_format, remote, url
        self._options: dict[str, list[str]] = {}
        self._shallow_file = Path(_git("rev-parse", "--git-path", "shallow")[0])
        try:
            self._host = socket.socket(socket.AF_UNIX)
            with contextlib.chdir(os.path.dirname(path)):  # the whole path may be too long for a socket
                self._host.connect(os.path.basename(path))
        except OSError as error:
            sys.exit(f"rienda: this sandbox cannot ask the host to fetch or push ({error}); see `rienda doctor`")
        self._replies = self._host.makefile("rb")

    def run(self, commands: Iterator[str]) -> None:
        for command in takewhile(bool, commands):
            verb, _, rest = command.partition(" ")
            if verb == "option":
                print(self._option(*rest.split(" ", 1)), flush=True)
                continue
            if verb == "capabilities":
                lines = ["fetch", "push", "option", "object-format"]
            elif verb == "list":
                lines = [f":object-format {self._object_format}"] if "object-format" in self._options else []
                lines += self._ask("list", for_push=rest == "for-push", url=self._url)["lines"]
            else:
                batch = [rest, *(line.partition(" ")[2] for line in takewhile(bool, commands))]
                lines = self._fetch(batch) if verb == "fetch" else self._push(batch)
            print(*lines, "", sep="\n", flush=True)

    def _option(self, name: str, value: str = "true") -> str:
        if name in ("deepen-since", "deepen-not"):  # git would go on without it, and say nothing
            sys.exit("rienda: the host fetches by depth only; use --depth, --deepen or --unshallow")
        if name not in _OPTIONS:
            return "unsupported"
        if value.startswith('"'):  # quoted as in C
            value = codecs.decode(value[1:-1], "unicode_escape").encode("latin-1").decode()
        self._options.setdefault(name, []).append(value)
        return "ok"

    def _last(self, option: str) -> str:
        return self._options.get(option, [""])[-1]

    def _fetch(self, batch: list[str]) -> list[str]:
        wants, names = zip(*(line.split(" ", 1) for line in batch), strict=True)
        # A partial clone asks by name for what it lacks, and must not claim to have the commits that hold it.
        filling_in = "filter" in self._options and wants == names
        haves = [] if filling_in else _git("for-each-ref", "--format=%(objectname)")
        shallow, depth, deepen = self._shallow(), int(self._last("depth") or 0), self._last("deepen-relative") == "true"
        reply = self._ask("fetch", wants=wants, haves=haves, shallow=shallow, depth=depth, deepen=deepen)
        for pack in map(Path, reply["packs"]):
            with pack.open("rb") as file:
                _git("index-pack", "--stdin", *["--promisor"] * pack.with_suffix(".promisor").exists(), stdin=file)
        if shallow and not reply["shallow"]:
            self._shallow_file.unlink()
        elif reply["shallow"] != shallow:
            self._shallow_file.write_text("".join(f"{name}\n" for name in reply["shallow"]))
        return []

    def _push(self, batch: list[str]) -> list[str]:
        leased = {lease.partition(":")[0] for lease in self._options.get("cas", ())}  # git has checked them
        updates = {}
        for refspec in batch:
            source, _, ref = refspec.removeprefix("+").rpartition(":")
            new = _git("rev-parse", "--verify", "--end-of-options", source)[0] if source else None
            updates[ref] = {"new": new, "force": refspec.startswith("+") or ref in leased}
        flags = {"atomic": self._last("atomic") == "true", "dry_run": self._last("dry-run") == "true"}
        options = self._options.get("push-option", [])
        return list(self._ask("push", updates=updates, shallow=self._shallow(), options=options, **flags)["lines"])

    def _shallow(self) -> list[str]:
        return self._shallow_file.read_text().split() if self._shallow_file.exists() else []

    def _ask(self, kind: str, **fields: object) -> Any:
        request = json.dumps({"type": kind, "remote": self._remote, **fields}).encode()
        self._host.sendall(len(request).to_bytes(4) + request)
        if not (line := self._replies.readline()):
            sys.exit("rienda: the host ended the transfer")
        reply = json.loads(line)
        sys.stderr.write(reply["messages"])
        if reply["failed"]:
            sys.exit(1)
        return reply


def _git(*arguments: str, stdin: Any = subprocess.DEVNULL) -> list[str]:
    done = subprocess.run(["git", *arguments], stdin=stdin, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout.splitlines()


if __name__ == "__main__":
    Helper(*sys.argv[1:5]).run(line.rstrip("\n") for line in sys.stdin)
