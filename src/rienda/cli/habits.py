"""What to tell someone who types a flag or a command that rienda lacks, out of habit or by a slip."""

import argparse
from collections.abc import Iterable
from difflib import get_close_matches

from rienda.cli import COMMANDS

# Flags of Pi, omp and Claude Code that no flag here can stand for exactly.
_INSTEAD = {
    "--yolo --auto-approve --dangerously-skip-permissions": (
        "nothing inside the sandbox asks by default. --no-sandbox removes it"
    ),
    "--approval-mode --permission-mode": "use --approval auto, ask, read-only or listed; or --plan",
    "--allowedTools --allowed-tools": "write rules in policy.allow of harness.toml; --tools sets the roster",
    "--disallowedTools --disallowed-tools": "use --exclude-tools, or rules in policy.deny of harness.toml",
    "--add-dir": "list the folder in sandbox.readable or sandbox.writable of harness.toml",
    "--output-format": "--mode json prints one event a line, and the result last",
    "--export": "use `rienda sessions --export ID FILE`",
    "--session-dir --agent-dir --profile": "set RIENDA_HOME, which moves the settings and the sessions",
    "--models": "name your models in [roles] of harness.toml; Ctrl+L picks one",
    "--mcp-config": "use `rienda mcp add`, or .mcp.json",
    "--offline": "rienda checks for no updates and sends no telemetry",
}


def unknown_flag(flag: str, parser: argparse.ArgumentParser) -> str:
    name = flag.partition("=")[0]
    advice = next((advice for names, advice in _INSTEAD.items() if name in names.split()), None)
    if not advice and (near := _nearest(name, parser._option_string_actions)):
        advice = f"did you mean {near}?"
    return f"there is no flag {name}; {advice or '`rienda --help` lists them'}"


def mistyped_command(word: str) -> str | None:
    """What to say of a one-word prompt, if it was probably meant as a command."""
    near = _nearest(word, COMMANDS)
    return near and f"did you mean `rienda {near}`? To send {word!r} to the model, put -- before it"


def _nearest(word: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word, list(known), n=1, cutoff=0.8)), None)
