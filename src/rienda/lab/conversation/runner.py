"""Runs inside the sandbox, on the standard library alone: `runner.py JOB ANSWER`."""

import inspect
import json
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any


def _fault(check: Callable[..., object], conversation: list[dict[str, Any]]) -> str | None:
    """Only True passes. An exception is no infrastructure error, or replies that break a check would not count."""
    *earlier, reply = conversation
    state = {"state": reply.get("state", {})} if "state" in inspect.signature(check).parameters else {}
    try:
        verdict = check(reply["content"], earlier, **state)
    except Exception as error:
        return str(error) if isinstance(error, AssertionError) and error.args else repr(error)
    return None if verdict is True else f"it returned {verdict!r}"


def _main(job_path: str, answer_path: str) -> None:
    job, faults = json.loads(Path(job_path).read_bytes()), []
    module = sys.modules["checks"] = ModuleType("checks")
    exec(compile(job["source"], "checks", "exec", optimize=0), vars(module))
    for number, name in job["calls"]:
        if fault := _fault(getattr(module, name), job["messages"][: 2 * number]):
            faults.append((number, f"{name}: {fault}"))
    Path(answer_path).write_text(json.dumps(faults))


if __name__ == "__main__":
    _main(*sys.argv[1:])
