"""Reads a provider's error, and decides whether waiting can help."""

import re
import time
from collections.abc import Mapping
from typing import Any

from rienda.core.text import from_json, one_line
from rienda.models.contract import Failure, ModelError

_QUOTA = r"insufficient_quota|exceeded your current quota|insufficient (balance|credit)|credit balance is too low"
_RATE = r"rate.?limit|tokens per min|too many requests"
_OVERFLOW = (
    r"prompt is too long|request_too_large|exceeds the context window|context_length_exceeded|maximum context length"
    r"|input token count.*exceeds the maximum|maximum prompt length|reduce the length of the messages"
    r"|exceeds the available context size|greater than the context length|context size has been exceeded"
)
_STATUS_OF_TYPE = {"invalid_request_error": 400, "authentication_error": 401, "permission_error": 403}


def http_failure(status: int, headers: Mapping[str, str], body: bytes, key_variable: str | None) -> ModelError:
    text = body.decode(errors="replace")
    try:
        message = _message(from_json(body)) or text
    except ValueError:
        message = text
    kind = _kind(status, text)
    if override := headers.get("x-should-retry"):
        kind = "transient" if override == "true" else "fatal" if kind == "transient" else kind
    if status in (401, 403) and key_variable:
        message = f"{one_line(message, 300)} (check {key_variable})"
    elif 300 <= status < 400:
        message = f"the address has moved to {headers.get('location')}"
    return ModelError(f"HTTP {status}: {one_line(message, 400)}", kind, _retry_after(headers))


def stream_failure(error: Any) -> ModelError:
    """An error that came inside a 200 response. With no sign of its cause, it counts as the server's."""
    fields = error if isinstance(error, dict) else {}
    code = fields.get("code")
    status = code if isinstance(code, int) else _STATUS_OF_TYPE.get(str(fields.get("type")), 500)
    return ModelError(one_line(_message(error) or str(error), 400), _kind(status, str(error)))


def _message(value: Any) -> str:
    while not isinstance(value, str):
        if isinstance(value, list) and value:
            value = value[0]
        elif isinstance(value, dict):
            value = value.get("error") or value.get("message") or value.get("detail")
        else:
            return ""
    return value


def _kind(status: int, text: str) -> Failure:
    def says(pattern: str) -> bool:
        return bool(re.search(pattern, text, re.IGNORECASE))

    if status == 402 or says(_QUOTA) or (status == 413 and says(_RATE)):
        return "fatal"
    if status != 429 and says(_OVERFLOW) and not says(_RATE):
        return "overflow"
    if status in (400, 413, 415, 422) or (status == 500 and says(r"image input is not supported")):
        return "rejected"
    return "transient" if status in (408, 409, 429) or status >= 500 else "fatal"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if milliseconds := headers.get("retry-after-ms"):
            return max(0.0, float(milliseconds) / 1000)
        if not (value := headers.get("retry-after")):
            return None
        if value[0].isdigit():
            return float(value)
        from email.utils import parsedate_to_datetime

        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
