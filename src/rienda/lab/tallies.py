"""What an agent's output says about its run, read a line at a time."""

from collections import Counter
from typing import Any

import msgspec

from rienda.core.text import one_line
from rienda.core.usage import Usage

_LONGEST_RESULT = 2_000


class Tally:
    """For any command, whose output is its transcript and tells no measure."""

    def __init__(self) -> None:
        self.story: list[str] = []  # for a person to read
        self.events: list[str] = []
        self.usage: Usage | None = None
        self.turns = 0
        self.tools: Counter[str] = Counter()
        self.status = self.text = ""
        self.model: str | None = None
        self.sandbox: str | None = None
        self.failure: str | None = None  # of the provider or the machine
        self.out_of_money = False

    def feed(self, line: str) -> None:
        self.story.append(line)

    def broke(self, code: int) -> bool:
        """Whether this exit means that the agent never had its chance."""
        return code in (126, 127)


class _EventTally(Tally):
    def feed(self, line: str) -> None:
        try:
            event = msgspec.json.decode(line)
            if not event["type"].endswith(("_delta", "_update")):
                self.events.append(line)
                self.take(event)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            self.story.append(line)

    def take(self, event: dict[str, Any]) -> None:
        raise NotImplementedError

    def charge(self, usage: Usage) -> None:
        self.usage = usage if self.usage is None else self.usage + usage

    def replied(self, parts: list[dict[str, Any]]) -> None:
        self.turns += 1
        self.text = _text(parts)
        self.story += [self.text] if self.text else []
        for call in (part for part in parts if part["type"] in ("call", "toolCall")):
            self.tools[call["name"]] += 1
            self.story.append(f"● {call['name']} {one_line(str(call['arguments']), 400)}")

    def answered(self, result: str) -> None:
        shown = result[:_LONGEST_RESULT].rstrip() + "…" * (len(result) > _LONGEST_RESULT)
        self.story.append("    " + shown.replace("\n", "\n    "))


class RiendaTally(_EventTally):
    _earlier: Usage | None = None  # of the runs before this one

    def take(self, event: dict[str, Any]) -> None:
        kind = event["type"]
        if "usage" in event:
            self.usage = self._earlier if kind == "run_end" else self.usage  # which has the run's total
            self.charge(msgspec.convert(event["usage"], Usage))
        if kind == "run_start":
            self._earlier = self.usage
            self.model = ":".join(filter(None, (event["model"], event.get("thinking"))))
        elif kind in ("user", "notice"):
            self.story.append(f"› {event['text']}")
        elif kind == "assistant":
            self.replied(event["parts"])
        elif kind == "tool_result" and not event.get("within"):
            self.answered(event["text"])
        elif kind == "run_end":
            self.status, self.sandbox, reason = event["status"], event["sandbox"], event["reason"]
            self.story.append(f"[{self.status}{': ' * bool(reason)}{reason}]")
            self.failure = reason if self.status in ("error", "aborted") else None
            self.out_of_money = self.status == "limit" and "$" in reason

    def broke(self, code: int) -> bool:
        return not self.status


class PiTally(_EventTally):
    """omp prints the same events."""

    def take(self, event: dict[str, Any]) -> None:
        if event["type"] != "message_end":
            return
        message = event["message"]
        if message["role"] == "user":
            self.story.append(f"› {_text(message['content'])}")
        elif message["role"] == "toolResult":
            self.answered(_text(message["content"]))
        elif message["role"] == "assistant":
            used = message["usage"]
            tokens = [used[name] for name in ("input", "cacheRead", "cacheWrite", "output")]
            # A model with no price is reported as free.
            cost = used["cost"]["total"] or (None if any(tokens) else 0.0)
            self.charge(Usage(tokens[0], tokens[1], tokens[2], tokens[3], cost))
            self.model, self.status = f"{message['provider']}/{message['model']}", message["stopReason"]
            self.failure = message.get("errorMessage", "the provider failed") if self.status == "error" else None
            if not self.failure:
                self.replied(message["content"])

    def broke(self, code: int) -> bool:
        return not self.status or code < 0


def _text(content: str | list[dict[str, Any]]) -> str:
    return content if isinstance(content, str) else "".join(part["text"] for part in content if part["type"] == "text")
