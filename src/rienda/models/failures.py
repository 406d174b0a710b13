"""Reads a provider's error, and decides whether waiting can help."""

import re
import time
from collections.abc import Mapping
from typing import Any

from rienda.core.text import from_json, one_line
from rienda.models.contract import Failure, ModelError

_QUOTA = r"insufficient_quota|exceeded your current quota|insufficient (balance|credit)|credit balance is too low"
# Gemini words every limit as a quota. Only its details tell a minute's from a day's, or from none at all.
_RETRY_DELAY, _LASTING_LIMIT = r"""retryDelay['"]: *['"]([0-9]+(?:\.[0-9]+)?)s""", r"PerDay|limit: 0\b"
_BAD_KEY = r"API_KEY_INVALID|API key not valid|incorrect API key"  # Gemini and xAI answer 400 to one
_RATE = r"rate.?limit|tokens per min|too many requests"
_OVERFLOW = (
    r"prompt is too long|request_too_large|exceeds the context window|context_length_exceeded|maximum context length"
    r"|input token count.*exceeds the maximum|maximum prompt length|reduce the length of the messages"
    r"|exceeds the available context size|greater than the context length|context size has been exceeded"
    r"|exceeds the context length|longer than the (model's )?context length|max_tokens.? exceed context limit"
    r"|input is too long|exceeded model token limit|context window exceeds limit|prompt token count.*exceeds the limit"
    r"|range of input length should be"
)
_NO_IMAGES = r"image input is not supported|support image input"
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_prompt": 400,
    "bio_policy": 403,
    "data_residency_mismatch": 403,
    "misalignment_policy_violation": 403,
}


def http_failure(status: int, headers: Mapping[str, str], body: bytes, key_source: str) -> ModelError:
    text = body.decode(errors="replace")
    try:
        message = _message(from_json(body)) or text
    except ValueError:
        message = text
    kind = _kind(status, text)
    if (should_retry := headers.get("x-should-retry")) == "true":
        kind = "transient"
    elif should_retry == "false" and kind == "transient":
        kind = "fatal"
    if status in (401, 403) or re.search(_BAD_KEY, text, re.IGNORECASE):
        message = f"{one_line(message, 300)} (check {key_source})"
    elif 300 <= status < 400:
        message = f"the address has moved to {headers.get('location')}"
    return ModelError(f"HTTP {status}: {one_line(message, 400)}", kind, _retry_after(headers, text))


def stream_failure(error: Any) -> ModelError:
    """An error that came inside a 200 response. With no sign of its cause, it counts as the server's."""
    fields = error if isinstance(error, dict) else {}
    code = str(fields.get("code"))
    named = _STATUS_OF_TYPE.get(code) or _STATUS_OF_TYPE.get(str(fields.get("type")), 500)
    status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else named
    if "image" in code:
        status = 400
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

    if says(_RETRY_DELAY):
        return "quota" if says(_LASTING_LIMIT) else "transient"
    if status == 402 or says(_QUOTA) or (status == 413 and says(_RATE)):
        return "quota"
    if says(_BAD_KEY):
        return "fatal"
    if status != 429 and says(_OVERFLOW) and not says(_RATE):
        return "overflow"
    if status in (400, 413, 415, 422) or says(_NO_IMAGES):
        return "rejected"
    return "transient" if status in (408, 409, 429) or status >= 500 else "fatal"


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]*)?\s*", value := headers.get(name, "")):
            return float(value) / per_second
    if not value:
        return float(delay[1]) if (delay := re.search(_RETRY_DELAY, body)) else None
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time.time()) if date and date[0] <= 9999 else None
