"""The words that flags and settings choose among. It imports nothing heavy, so that the editor is drawn first."""

from typing import Literal, get_args

Mode = Literal["auto", "ask", "read-only", "listed"]
Thinking = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
LEVELS: dict[str, Thinking | None] = {"default": None, **{level: level for level in get_args(Thinking)}}  # in a menu
