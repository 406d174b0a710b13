"""One script in Monty, an interpreter in a process of its own that has no way out but the functions it is given."""

from __future__ import annotations

import asyncio
import json
import os
import re
import sysconfig
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import msgspec
from pydantic_monty import AsyncMonty, MontyError, MontyRuntimeError, MontySyntaxError, ResourceLimits

from rienda import Output

if TYPE_CHECKING:
    from rienda import ExtensionAPI

# The time that it may compute, which leaves out its calls. With them, it has the time of any other call.
_LIMITS = ResourceLimits(max_feed_duration_secs=60, max_memory=256 << 20, max_suspensions=10_000)
_MOST_PRINTED = 1 << 20


class Script:
    """What it prints goes to `output` at once, and so outlives an error, a time limit and an abort."""

    def __init__(self, api: ExtensionAPI, output: Callable[[bytes], None]) -> None:
        self._api, self._output = api, output
        self._calls: set[asyncio.Task[Any]] = set()
        self._ended = False
        self._printed = 0

    async def run(self, code: str) -> Output:
        functions, failure = await self._functions(), ""
        try:
            async with (
                AsyncMonty(binary_path=_monty(), min_processes=0) as pool,
                pool.checkout(limits=_LIMITS) as monty,
            ):
                await monty.feed_run(code, external_lookup=functions, print_callback=self._print)
        except MontyError as error:
            failure = error.display() if isinstance(error, MontyRuntimeError | MontySyntaxError) else str(error)
        finally:
            stopped = await self._stop_calls()
        if stopped:
            failure += f"\n[The script ended before {stopped} of its calls, which were stopped.]"
        return Output(failure.strip() or ("" if self._printed else "[The script printed nothing.]"), bool(failure))

    async def _functions(self) -> dict[str, Callable[..., Awaitable[str]]]:
        """A character that Python allows in no name becomes _. A tool that is declared wins a name."""
        names = [tool.name for tool in (*await self._api.undeclared(), *self._api.declared) if tool.name != "codemode"]
        exact_last = sorted(names, key=str.isidentifier)
        return {re.sub(r"\W", "_", name): self._function(name) for name in exact_last}

    def _function(self, name: str) -> Callable[..., Awaitable[str]]:
        async def call(*positional: object, **arguments: Any) -> str:
            if positional:
                raise TypeError(f"{name}() takes keywords only")
            json.dumps(msgspec.to_builtins(arguments, builtin_types=[bytes]))  # refuses bytes, which would go as base64
            if self._ended:
                raise RuntimeError("the script has ended")
            task = asyncio.current_task()
            assert task
            self._calls.add(task)
            try:
                output = await self._api.call(name, arguments)
            finally:
                self._calls.discard(task)
            if output.error:
                raise RuntimeError(output.text)
            if output.excerpt and output.excerpt.cut:
                raise RuntimeError(f"{output.excerpt.path} is too large for one read. Give offset and limit.")
            return output.text

        return call

    def _print(self, stream: str, text: str) -> None:
        data = text.encode(errors="replace")
        self._output(data[: max(_MOST_PRINTED - self._printed, 0)])
        self._printed += len(data)
        if self._printed > _MOST_PRINTED:
            raise RuntimeError(f"the script printed more than {_MOST_PRINTED >> 20} MB")

    async def _stop_calls(self) -> int:
        """Monty leaves them running, and none may act after the script has been answered."""
        self._ended, calls = True, list(self._calls)
        for call in calls:
            call.cancel()
        await asyncio.gather(*calls, return_exceptions=True)
        return len(calls)


def _monty() -> str:
    """The one installed with rienda. Monty's own search ends on PATH, where the sandbox may write."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    paths = [os.path.join(sysconfig.get_path("scripts", scheme), "monty") for scheme in schemes]
    return next(filter(os.path.exists, paths), paths[0])
