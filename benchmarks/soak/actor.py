"""A rienda process that is started again whenever it is gone. One with "killed" in its name gets SIGKILL at random."""

import asyncio
import os
import sys
import time

from world import PATIENCE


class Gone(Exception):
    """The process ended in the middle of something."""


class Actor:
    """A subclass has `start`, `round` and `finish`."""

    def __init__(self, world, name, folder):
        self.world, self.name, self.folder = world, name, folder
        self.chance, self.is_steady = world.chance(name), "killed" not in name
        self.temporary, self.log = world.disk / "tmp" / name, world.logs / f"{name}.log"
        self.temporary.mkdir(parents=True)
        self.process, self._killed, self._started = None, False, 0.0

    @property
    def is_alive(self):
        return self.process is not None and self.process.returncode is None and not self._killed

    def has_to_hold(self):
        """Bytes of record that the process keeps in memory by design."""
        return 0

    async def act(self):
        killer = asyncio.create_task(self._kill_now_and_then())
        while self.world.is_on:
            await self._attempt(self.round)
        await killer
        async with self.world.room:
            pass
        if not await self._attempt(self.finish):
            raise Gone
        self.process.terminate()
        await asyncio.wait_for(self.process.wait(), PATIENCE)
        if "Traceback" in self.log.read_text(errors="replace"):
            self.world.fault("progress", f"{self.log.name} has a traceback")

    async def _attempt(self, step):
        try:
            if not self.is_alive:
                await self._restart()
            await step()
        except Gone:
            await self.process.wait()
            if not self._killed and self._started > self.world.room_since + 1:
                self.world.fault("progress", f"{self.name} ended by itself with {self.process.returncode}")
            elif not self._killed:
                self.world.counts["exits on a full disk"] += 1
            await asyncio.sleep(0.5)
            return False
        return True

    async def _restart(self):
        if self.process:
            await self.process.wait()
            if self.is_steady:
                self.world.fault("progress", f"{self.name} had to be started again")
        self._killed, self._started = False, time.time()
        await self.start()

    async def rienda(self, *arguments, stdin=asyncio.subprocess.DEVNULL):
        with open(self.log, "a") as log:
            print(f"{time.time():.3f} $ rienda", *arguments, file=log, flush=True)
            return await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "rienda", *arguments),
                cwd=self.folder,
                env=os.environ | {"TMPDIR": str(self.temporary)},
                stdin=stdin,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                limit=1 << 24,
            )

    def require_alive(self):
        if not self.is_alive:
            raise Gone
        return True

    async def kill(self):
        if self.is_alive:
            self._killed = True
            self.process.kill()
            self.world.note(f"{self.name} is killed")
            self.world.counts["faults: SIGKILLs"] += 1
            await self.process.wait()

    async def _kill_now_and_then(self):
        chance = self.world.chance(f"{self.name}'s killer")
        while not self.is_steady and (await self.world.pause(chance.uniform(3, 45)) or self.world.is_on):
            await self.kill()
