"""What a call asks for, in a form that a person can judge."""

from collections.abc import Iterable

from rienda.core.entries import ApprovalRequest
from rienda.core.text import from_json

# The arguments to look in, under the names that models give them.
COMMAND = ("command", "cmd")
PATH = ("path", "file_path")
SUBJECT = (*COMMAND, "pattern", *PATH)


def request_line(request: ApprovalRequest) -> str:
    return f"{'$' if request.tool in ('bash', 'check') else request.tool} {request.subject}"


def text_argument(written: str, names: Iterable[str]) -> str:
    """The first of the arguments with these names that is text. Empty if none is, or `written` is no JSON object."""
    try:
        given = from_json(written)
    except ValueError:
        return ""
    values = map(given.get, names) if isinstance(given, dict) else ()
    return next((value for value in values if isinstance(value, str)), "")


def readable_arguments(written: str) -> str:
    """Text stands as it is, not as JSON would escape it."""
    try:
        arguments = from_json(written)
    except ValueError:
        return written
    return "\n".join(f"{key}: {value}" for key, value in arguments.items()) if isinstance(arguments, dict) else written
