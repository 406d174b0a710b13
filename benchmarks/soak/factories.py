"""`rienda factory watch` on plain git, and the person who files its issues and gives the second key."""

import asyncio
import json
import re
import subprocess
import time
from collections import Counter

from actor import Actor
from audit import entries_of
from world import PATIENCE, git, repository, write

_CHECK = "for file in job*.txt; do test -s $file || exit 1; done"
_FILES = {"factory.toml": 'level = "reviewed"\n', "harness.toml": f'[[checks]]\nrun = "{_CHECK}"\n'}
_AT_ONCE, _NEGLECTED_SECONDS = 3, 60


class Factory(Actor):
    def __init__(self, world, name):
        super().__init__(world, name, world.disk / name)
        repository(self.folder, _FILES)
        self._states, self._heard, self._approved = {}, {}, {}

    def has_to_hold(self):
        return sum(path.stat().st_size for path in self._records())

    def _records(self):
        return list(self.world.home.glob(f"rienda/projects/{self.name}-*/factory/forge.jsonl"))

    async def start(self):
        self.process = await self.rienda("factory", "watch", "--every", "3", "--json")
        self._reading = asyncio.create_task(self._read(self.process))

    async def _read(self, process):
        async for line in process.stdout:
            status = json.loads(line) if line.endswith(b"\n") else {}
            if "state" in status and self._states[key := status["issue"]] != "merged":
                self.world.note(f"{self.name} {key} {status['state']} {status['reason']!r}")
                self._states[key], self._heard[key] = status["state"], time.monotonic()

    def _open(self):
        return [key for key, state in self._states.items() if state != "merged"]

    async def round(self):
        if len(self._open()) < _AT_ONCE and (not self._states or self.chance.random() < 0.3):
            async with self.world.room:
                await asyncio.to_thread(self._file, f"job{len(self._states)}")
        await self._attend()

    def _file(self, key):
        """It gives way if the factory is merging."""
        write(path := self.folder / f"issues/{key}.md", f"---\nlabels: [factory]\n---\n# Add {key}.txt\n")
        self._states[key], self._heard[key] = "filed", time.monotonic()
        for _ in range(50):
            try:
                git(self.folder, "add", path)
                return git(self.folder, "commit", "-m", f"File {key}", path)
            except subprocess.CalledProcessError as error:
                refusal = error.stderr
        raise RuntimeError(refusal)

    async def _attend(self):
        """An approval that carries on races with `watch`, which sets an issue aside after three errors in a row."""
        for key in self._open():
            if self._states[key] == "ready" and not self._approved.get(key):
                self._approved[key] = await self._command("approve", key, *["--only"] * (self.chance.random() < 0.5))
            elif time.monotonic() - self._heard[key] > _NEGLECTED_SECONDS:
                self.world.counts["issues that the person carried on"] += 1
                await self._command("run", f"issues/{key}.md")
                self._heard[key] = time.monotonic()
        await asyncio.sleep(4)
        self.require_alive()

    async def _command(self, *arguments):
        process = await self.rienda("factory", *arguments, "--json")
        await asyncio.wait_for(self._read(process), PATIENCE)
        return await process.wait() == 0

    async def finish(self):
        for _ in range(PATIENCE // 4):
            await self._attend()
            if not self._open():
                break
        if self.world.plants("a second merge"):
            git(self.folder, "commit", "--allow-empty", "-m", "Merge factory/job0")
        self._audit_pulls()
        self._audit_merges()
        self.world.counts["issues filed"] += len(self._states)

    def _audit_pulls(self):
        entries = entries_of(*self._records())
        if self.world.plants("a repeated pull request"):
            entries += [entry for entry in entries if entry.get("type") == "described"][:1]
        pulls = [entry["branch"] for entry in entries if entry.get("type") == "described"]
        reviews = Counter(entry["pull"] for entry in entries if entry.get("type") == "reviewed")
        comments = Counter(json.dumps(entry) for entry in entries if entry.get("type") == "commented")
        self.world.counts["pull requests"] += len(pulls)
        for key in self._states:
            numbers = [number for number, branch in enumerate(pulls, 1) if branch == f"factory/{key}"]
            if [reviews[number] for number in numbers] != [1]:
                self.world.fault("pulls", f"{self.name} {key}: pull requests {numbers}, or not one review")
        for comment in (comment for comment, count in comments.items() if count > 1):
            self.world.fault("pulls", f"{self.name} repeated {comment}")

    def _audit_merges(self):
        """A merge is a commit of its own, or else main has moved forward to the branch."""
        history = git(self.folder, "log", "--first-parent", "--format=%s%n%D", "main")
        landings = Counter(re.findall(r"factory/(job\d+)", history))
        for key, state in self._states.items():
            path, merges = self.folder / f"{key}.txt", landings[key]
            has_work = path.exists() and bool(path.read_text())
            self.world.counts["merges"] += merges
            if (state, merges, has_work) != ("merged", 1, True):
                self.world.fault("merges", f"{self.name} {key} is {state}, with {merges=} and {has_work=}")
        git(self.folder, "fsck")
        if changes := git(self.folder, "status", "--porcelain"):
            self.world.fault("merges", f"{self.name} left its checkout changed: {changes}")
