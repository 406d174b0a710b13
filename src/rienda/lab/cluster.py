"""Runs trials on a Dask cluster. A worker needs rienda, git and its own keys, and shares no disk with anyone."""

import asyncio
import contextlib
import pickle
import uuid
from collections.abc import AsyncIterator
from typing import Any

import distributed
from msgspec.structs import replace

from rienda import __version__
from rienda.core.errors import RiendaError, UsageError
from rienda.core.text import one_line
from rienda.lab.experiment import Meter, Order, Start
from rienda.lab.outcome import Finding
from rienda.lab.secrecy import keys_of
from rienda.lab.trial import broken, run_trial

_Client: Any = distributed.Client  # its annotations describe only its blocking use
_PATIENCE_SECONDS = 30


@contextlib.asynccontextmanager
async def connect(address: str, slots: int | None = None) -> AsyncIterator["DaskPool"]:
    """By default a trial runs on each thread that the cluster has."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            client = _Client(address, asynchronous=True, set_as_default=False, timeout=_PATIENCE_SECONDS)
            await stack.enter_async_context(client)
            await client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except (OSError, ValueError) as error:
            raise RiendaError(f"the cluster at {address} cannot be used: {error}") from None
        yield DaskPool(client, slots or sum((await client.nthreads()).values()))


class DaskPool:
    """Dask runs a lost worker's trial again. Each has one future, so it is reported once all the same."""

    def __init__(self, client: Any, slots: int) -> None:
        self.slots, self._client = slots, client
        self._topic = f"rienda-{uuid.uuid4().hex}"
        self._meters: dict[str, Meter] = {}
        self._starts: dict[Start, distributed.Future[Start]] = {}
        client.subscribe_topic(self._topic, self._on_spend)

    async def run(self, order: Order, meter: Meter) -> Finding:
        keys = keys_of([order.variant])
        if (start := order.start) not in self._starts:
            # As a task's result and not scattered data, it outlives the worker that holds it.
            self._starts[start] = self._client.submit(pickle.loads, _payload(start, keys), pure=False)
        payload, trial = _payload(replace(order, start=Start(b"", False)), keys), order.trial.id
        self._meters[trial] = meter
        arguments = __version__, payload, self._starts[start], self._topic
        future = self._client.submit(_on_worker, *arguments, key=f"trial-{trial}-{self._topic}")
        try:
            finding: Finding = await future
            return finding
        except Exception as error:
            return broken(order, f"the cluster could not run it: {one_line(repr(error), 400)}")
        finally:
            del self._meters[trial]
            future.release()

    def _on_spend(self, event: tuple[float, Any]) -> None:
        trial, spent = event[1]
        if meter := self._meters.get(trial):
            meter(spent)


def _payload(value: object, keys: dict[str, str]) -> bytes:
    payload = pickle.dumps(value)
    for key, name in keys.items():
        if key.encode() in payload:
            raise UsageError(f"{name} is in the experiment or a task's files, and is never sent to a cluster")
    return payload


def _on_worker(version: str, payload: bytes, start: Start, topic: str) -> Finding:
    order, worker = replace(pickle.loads(payload), start=start), distributed.get_worker()
    if version != __version__:
        return replace(broken(order, f"a worker has rienda {__version__}, and this is {version}"), halt="usage")
    state = worker.state.tasks[worker.get_current_task()]

    async def run() -> Finding:
        """Dask cannot stop a thread, so this one looks whether anybody still wants its result."""
        running = asyncio.create_task(run_trial(order, lambda usd: worker.log_event(topic, [order.trial.id, usd])))
        while not running.done() and state.state != "cancelled":
            await asyncio.wait([running], timeout=0.2)
        return running.result() if running.done() else broken(order, "it was cancelled")

    return asyncio.run(run())
