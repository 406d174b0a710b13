"""Finds the examples in the manual and in `--help`, and takes a command line through rienda in this process."""

import argparse
import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
from glob import glob
from importlib import import_module
from pathlib import Path
from unittest import mock

from rienda.cli import COMMANDS, route
from rienda.core.errors import UsageError

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page.read_text() for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
_FENCED = r"(?ms)^```(\w*)\n(.*?)^```"
_PARSING = ("parse_args", "parse_known_args", "parse_intermixed_args", "parse_known_intermixed_args")


def prose(text):
    return re.sub(_FENCED, "", text)


def blocks(text, language):
    return [body for named, body in re.findall(_FENCED, text) if named == language]


def shell_lines(text):
    """Those that start rienda, in order, and each `cd` between them."""
    lines = []
    for language, body in re.findall(_FENCED, text):
        if language in ("sh", "console"):
            lines += re.findall(r"(?m)^\$ (.+)" if language == "console" else r".+", body.replace("\\\n", ""))
    return [part for line in lines for part in steps(line) if re.match(r"cd |(.*\| )?rienda\b", part)]


def steps(line):
    line = re.sub(r"\s+# .*", "", line).strip()
    return re.split(r' && (?=(?:[^"]*"[^"]*")*[^"]*$)', line)  # outside quotation marks


def mentions(text):
    return re.findall(r"`(rienda [^`]+)`", prose(text).replace("\n", " "))


def help_examples(command):
    """Those of `rienda COMMAND --help`, after those of each subcommand that it lists."""
    shown = _help(command)
    listed = rf"(?m)^(?:  rienda {command} |    |  (?=\w+  ))([a-z]+)\b" if command else "(?!)"
    own = re.search(rf"example:\n((?:  rienda {command}.*\n)+)", shown)
    assert own, f"`rienda {command} --help` has no example"
    names = () if " " in command else dict.fromkeys(re.findall(listed, shown.partition("\noptions:")[0]))
    below = [name for name in names if f"usage: rienda {command} {name}" in _help(f"{command} {name}")]
    lines = [line for name in below for line in help_examples(f"{command} {name}")]
    return list(dict.fromkeys([*lines, *(part for line in own[1].splitlines() for part in steps(line))]))


def _help(command):
    with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit, UsageError):
        _main([*command.split(), "--help"])
    return shown.getvalue()


def _main(words):
    name, arguments = route(words)
    return import_module(f"rienda.cli.{name}").main(arguments)


def _split(line):
    """What is piped in, the words after `rienda`, and the file after `<`. What follows `>` is dropped."""
    source, _, command = line.rpartition("| rienda")
    words = shlex.split(command if source else line.removeprefix("rienda"))
    end = next((at for at, word in enumerate(words) if word in ("<", ">")), len(words))
    return source, words[:end], words[end + 1] if "<" in words else None


class _Parsed(BaseException):
    """Stops a command once its parser has had the last word."""


class Misparsed(Exception):
    pass


def parse(line):
    """The namespace that the command's own parser makes of `line`, or None if it printed its help."""
    depth = 0

    def stopping(method):
        def parse_and_stop(*arguments, **keywords):
            nonlocal depth
            depth += 1
            parsed = method(*arguments, **keywords)
            if depth := depth - 1:
                return parsed
            raise _Parsed(*(parsed if isinstance(parsed, tuple) else (parsed, [])))

        return parse_and_stop

    methods = {name: stopping(getattr(argparse.ArgumentParser, name)) for name in _PARSING}
    with (
        mock.patch.multiple(argparse.ArgumentParser, **methods),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as said,
    ):
        try:
            _main(_split(line)[1])
            return None
        except _Parsed as parsed:
            args, left = parsed.args
        except (SystemExit, UsageError) as error:
            if getattr(error, "code", 2) == 0:
                return None
            raise Misparsed(f"{line}: {said.getvalue().rpartition('error: ')[2] or error}") from None
    # A command that does not exist would parse as a prompt, and a real prompt has several words in quotes.
    strays = [word for word in left if word.startswith("-")]
    if strays := strays + [word for word in getattr(args, "words", ()) if re.fullmatch("[a-z]+", word)]:
        raise Misparsed(f"{line}: rienda has no {strays[0]}")
    return args


def run(line):
    """The exit code. What would open the terminal interface is run once instead, with -p."""
    source, words, file = _split(line)
    if line.startswith("cd "):
        return os.chdir(words[1]) or 0
    words = [os.path.expanduser(word) for word in words]
    words = [min(glob(word), default=word) if "*" in word else word for word in words]
    if not set(words[:1]) & set(COMMANDS) and not (args := parse(line)).print and args.mode == "text":
        words += ["-p", "Hello there."]
    with tempfile.TemporaryFile("w+") as stdin:
        subprocess.run(source or f"cat {file or os.devnull}", shell=True, stdout=stdin, check=True)
        stdin.seek(0)
        kept = {descriptor: os.dup(descriptor) for descriptor in (0, 1)}
        os.dup2(stdin.fileno(), 0)
        try:
            with mock.patch.multiple(sys, stdin=stdin, stdout=sys.stdout):
                return _main(words)
        finally:
            for descriptor, copy in kept.items():
                os.dup2(copy, descriptor)
                os.close(copy)
