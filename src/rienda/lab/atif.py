"""A session in the Agent Trajectory Interchange Format, which Harbor and its viewers read."""

import contextlib
from datetime import UTC, datetime
from typing import Any

from rienda import __version__
from rienda.core.compaction import Compaction
from rienda.core.entries import BILLED, Result
from rienda.core.errors import UsageError
from rienda.core.events import Entry
from rienda.core.messages import AssistantMessage, Call, Prefix, Reasoning, ToolResult, UserMessage
from rienda.core.text import from_json
from rienda.core.usage import Usage
from rienda.state.journal import Journal

Json = dict[str, Any]


def trajectory(journal: Journal) -> Json:
    """The steps are the active branch, without images. The totals are all that the session spent."""
    entries = journal.transcript()
    results = {entry.call_id: entry for entry in entries if isinstance(entry, ToolResult) and not entry.within}
    steps = [(entry, step) for entry in entries if (step := _step(entry, results))]
    if not steps:
        raise UsageError("that session has nothing to export")
    last = {type(entry): entry for entry in entries}
    prefix, reply, end = last.get(Prefix), last.get(AssistantMessage), last.get(Result)
    agent: Json = {"name": "rienda", "version": __version__}
    if isinstance(reply, AssistantMessage):
        agent["model_name"] = reply.model
    if isinstance(prefix, Prefix):
        agent["tool_definitions"] = [{"type": "function", "function": tool} for tool in prefix.tools]
    paid: Any = journal.newest(*BILLED)
    totals = {f"total_{name}": value for name, value in _metrics(sum((each.usage for each in paid), Usage())).items()}
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": journal.id,
        "agent": agent,
        "steps": [
            {"step_id": number, "timestamp": datetime.fromtimestamp(entry.time, UTC).isoformat(), **step}
            for number, (entry, step) in enumerate(steps, 1)
        ],
        "final_metrics": totals | {"total_steps": len(steps)},
        "extra": {"status": end.status, "reason": end.reason} if isinstance(end, Result) else {},
    }


def _step(entry: Entry, results: dict[str, ToolResult]) -> Json | None:
    match entry:
        case Prefix():
            return {"source": "system", "message": entry.system}
        case UserMessage():
            return {"source": "system" if entry.source == "harness" else "user", "message": entry.text}
        case Compaction():
            return {"source": "system", "message": entry.text, "extra": {"compacted_tokens": entry.tokens_before}}
        case AssistantMessage():
            return _reply(entry, [results[call.id] for call in entry.calls if call.id in results])
    return None


def _reply(reply: AssistantMessage, results: list[ToolResult]) -> Json:
    step: Json = {"source": "agent", "model_name": reply.model, "message": reply.text, "metrics": _metrics(reply.usage)}
    if reasoning := "\n".join(part.text for part in reply.parts if isinstance(part, Reasoning)):
        step["reasoning_content"] = reasoning
    if reply.calls:
        step["tool_calls"] = list(map(_call, reply.calls))
    if results:
        observed = [{"source_call_id": r.call_id, "content": r.text, "extra": {"error": r.error}} for r in results]
        step["observation"] = {"results": observed}
    return step


def _call(call: Call) -> Json:
    """The format takes only an object, so broken arguments are kept beside an empty one."""
    named = {"tool_call_id": call.id, "function_name": call.name}
    with contextlib.suppress(ValueError):
        if isinstance(arguments := from_json(call.arguments), dict):
            return {**named, "arguments": arguments}
    return {**named, "arguments": {}, "extra": {"raw_arguments": call.arguments}}


def _metrics(usage: Usage) -> Json:
    """Here the prompt's tokens include the cached ones."""
    tokens = {"prompt_tokens": usage.prompt, "completion_tokens": usage.output, "cached_tokens": usage.cache_read}
    return tokens if usage.cost is None else {**tokens, "cost_usd": usage.cost}
