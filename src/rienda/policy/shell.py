"""Splits a bash line into the simple commands and redirections that it would run, in one pass.

The line itself is never rewritten: this is only a reading of it, for the gate. It follows bash's own quoting, because a
general grammar that recovers from errors loses commands in silence. It does not check that `if` has its `fi`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rienda.core.effects import ANY_TEXT, ANY_WORDS, Words
from rienda.core.events import Value

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\[[^]]*+])?\+?=", re.ASCII)

_DEEPEST = 40
# A continuation beside a blank or inside a plain word changes nothing. Any other could be inside any token.
_IDLE_CONTINUATION = re.compile(r"(?<![^ \t\n])\\\n|\\\n(?![^ \t\n])|(?<=[A-Za-z])\\\n(?=\w)")
_BLANKS = re.compile(rf"(?:[ \t]+|{_IDLE_CONTINUATION.pattern})*+(?:#[^\n]*)?")
_REDIRECTION = re.compile(r"(?:\d++|\{(?:\w|\\\n)++})?(&>>|&>|<<<|<<-|<<|>>|>\||>&|<&|<>|[<>](?!\())")
_OPERATOR = re.compile(r";;&?|;&|&&|\|\||\|&|[;|&()\n]|\Z")
_UNQUOTED = re.compile(r"""[^ \t\n;|&()<>'"\\$`]+""")
_QUOTED = re.compile(r'[^"\\$`]+')
_PARAMETER = re.compile(r"\$(?:[A-Za-z_](?:\w|\\\n(?=\w))*|[\d@*#?$!-]|\{\w+})", re.ASCII)
_HOME = re.compile(r'\$(?:HOME|\{HOME})(?=[/"\s;|&)]|\Z)')
_VARIABLE = re.compile(r'"?\$\{?(\w+)}?"?')
_ANSI_QUOTED = re.compile(r"\$'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_ANSI_ESCAPE = re.compile(r"""\\(?:[abfnrtv\\'"]|x[0-7][0-9a-fA-F]|[01][0-7]{2})""")
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_EMPTY_PARENTHESES = re.compile(r"[ \t]*\)")
_KEYWORDS = frozenset("! { } if then elif else fi while until do done".split())
_COMPOUNDS = frozenset("! { if while until for select case [[".split())
_PREAMBLE = re.compile(r"time( -p)?( --)?|(coproc|function)( \S+)?")  # what may stand before one of those
_TIMED = _COMPOUNDS | {"time", "coproc", "function"}  # what is a keyword after `time` too


class Command(Value):
    """`assignments` come before the words, or stand alone. `input` holds its here-documents."""

    text: str
    words: Words
    assignments: Words = ()
    input: list[str] = []  # noqa: RUF012


class Redirect(Value):
    path: str
    writes: bool


class Subshell(Value):
    steps: list[Step]


Step = Command | Redirect | Subshell


class Script(Value):
    """A `plain` script has no background jobs and defines no functions."""

    steps: list[Step]
    plain: bool


def parse(line: str) -> Script:
    """A line that cannot be read to its end gets one more command, of which nothing is known."""
    reader = _Reader(line)
    steps = reader.steps
    try:
        reader.commands("")
    except _Unreadable:
        steps.append(Command(line, (ANY_WORDS,)))
    return Script(steps, reader.plain)


class _Unreadable(Exception):
    pass


class _Word(Value):
    raw: str
    value: str


class _HereDocument(Value):
    delimiter: _Word
    strips_tabs: bool
    input: list[str]


class _Reader:
    def __init__(self, text: str) -> None:
        self.steps: list[Step] = []
        self.plain = True
        self._text, self._at, self._depth = text, 0, 0
        self._awaited: list[_HereDocument] = []
        self._variables: dict[str, str] = {}
        self._not_arithmetic: set[int] = set()

    def commands(self, closer: str) -> None:
        """Reads up to `closer`: a parenthesis, or "" for the end of the text."""
        cases, in_pattern = 0, False
        while True:
            words: list[_Word] = []
            input: list[str] = []
            while word := self._next_word(input):
                first = words[0].raw if words else ""
                is_keyword = word.raw in (_TIMED if first == "time" else _COMPOUNDS)
                if is_keyword and len(words) < 4 and _PREAMBLE.fullmatch(" ".join(w.raw for w in words)):
                    self.plain &= first == "time"
                    words, first = [], ""
                if not first and word.raw == "esac":
                    cases, in_pattern = cases - 1, False
                elif in_pattern or first or word.raw not in _KEYWORDS:
                    words.append(word)
                if in_pattern:
                    continue
                if not first and word.raw == "[[":
                    self._condition(words)
                elif first == "case" and len(words) == 3:
                    words, cases, in_pattern = [], cases + 1, True
                elif first in ("for", "select") and len(words) <= 3 and word.raw == "do":
                    self._finish(words[:-1], input)
                    words = []
            operator = self._operator()
            if in_pattern and operator:
                in_pattern = operator != ")"
            elif operator == "(" and words and self._take(_EMPTY_PARENTHESES):
                self.plain = False
            else:
                self._finish(words, input)
                self.plain &= operator != "&"
                in_pattern = cases > 0 and operator in (";;", ";&", ";;&")
                if operator == "(" and not self._arithmetic():
                    self._subshell()
                elif operator == closer:
                    return
                elif operator in ("", ")"):
                    raise _Unreadable
            if operator == "\n":
                self._here_documents()

    def _finish(self, words: list[_Word], input: list[str]) -> None:
        if not words:
            return
        text, values = " ".join(word.raw for word in words), tuple(word.value for word in words)
        if words[0].raw in ("for", "select"):
            self.steps += [Command(text, (), (f"{name}={ANY_TEXT}",)) for name in values[1:2]]
            return
        count = next((at for at, word in enumerate(words) if not ASSIGNMENT.match(word.raw)), len(words))
        self.steps.append(Command(text, values[count:], values[:count], input))
        if count == len(words):
            self._variables.update(value.partition("=")[::2] for value in values)
        elif (variable := _VARIABLE.fullmatch(words[count].raw)) and (known := self._variables.get(variable[1])):
            self.steps.append(Command(text, (*known[:1000].split(), *values[count + 1 :])))

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _skip(self, text: str) -> bool:
        if found := self._text.startswith(text, self._at):
            self._at += len(text)
        return found

    def _continuation(self) -> bool:
        if self._take(_IDLE_CONTINUATION):
            return True
        if found := self._skip("\\\n"):
            self.steps.append(Command(self._text[max(0, self._at - 40) : self._at + 40], (ANY_WORDS,)))
        return found

    def _operator(self) -> str:
        if found := self._take(_OPERATOR):
            return found[0]
        raise _Unreadable

    @contextmanager
    def _nested(self, text: str | None = None) -> Iterator[None]:
        """One level deeper; with `text`, it reads that instead for the time."""
        if self._depth == _DEEPEST:
            raise _Unreadable
        outer = self._text, self._at, self._awaited, self._not_arithmetic
        if text is not None:
            self._text, self._at, self._awaited, self._not_arithmetic = text, 0, [], set()
        self._depth += 1
        yield
        self._depth -= 1
        if text is not None:
            self._text, self._at, self._awaited, self._not_arithmetic = outer

    def _subshell(self, text: str | None = None, *, own_lines: bool = False) -> None:
        """With `own_lines`, its line ends start no here-document of the command around it."""
        steps, awaited = self.steps, self._awaited
        steps.append(subshell := Subshell([]))
        self.steps, self._awaited = subshell.steps, [] if own_lines else awaited
        with self._nested(text):
            self.commands(")" if text is None else "")
        self.steps, self._awaited = steps, awaited + self._awaited if own_lines else self._awaited

    def _next_word(self, input: list[str]) -> _Word | None:
        """The command's next word, after any redirections."""
        self._take(_BLANKS)
        start = self._at
        while redirection := self._take(_REDIRECTION):
            if redirection[0].startswith("{"):  # `{name}>file` sets a variable
                self._evaluates(redirection.start())
            self._take(_BLANKS)
            operator, target = redirection[1], self._word()
            if target is None:
                raise _Unreadable
            if operator == "<<<":
                input.append(target.value)
            elif operator.startswith("<<"):
                self._awaited.append(_HereDocument(target, operator == "<<-", input))
            elif not (operator.endswith("&") and re.fullmatch(r"\d+-?|-", target.value)):
                self.steps.append(Redirect(target.value, ">" in operator))
            self._take(_BLANKS)
        redirected, word = self._at > start, self._word()
        if redirected and word and word.raw in _COMPOUNDS:  # it is no keyword here, so it reads as if quoted
            return _Word(f"\\{word.raw}", word.value)
        return word

    def _condition(self, words: list[_Word]) -> None:
        """Inside `[[ ]]`, operators are plain words."""
        while words[-1].raw != "]]":
            self._take(_BLANKS)
            if word := self._word():
                words.append(word)
            elif not (self._skip("<") or self._skip(">") or self._operator()):
                raise _Unreadable

    def _here_documents(self) -> None:
        awaited, self._awaited = self._awaited, []
        for document in awaited:
            raw, lines = document.delimiter.raw, []
            quoted = any(mark in raw for mark in "'\"\\")
            delimiter = document.delimiter.value if quoted else raw
            # Unless the delimiter is quoted, a backslash joins two lines, also to spell the delimiter.
            pattern = re.compile(r"([^\n]*)\n?" if quoted else r"((?:[^\n\\]++|\\.?)*+)\n?", re.DOTALL)
            while self._at < len(self._text) and (found := self._take(pattern)):
                line = found[1].replace("\\\n", "")
                if (line := line.lstrip("\t") if document.strips_tabs else line) == delimiter:
                    break
                lines.append(line)
            body = "\n".join(lines)
            if not quoted:
                with self._nested(body):
                    body = self._double_quoted("")
            document.input.append(body)

    def _word(self, *, in_array: bool = False) -> _Word | None:
        """Its value is without quotes. A leading `~` stays, and `$HOME` becomes one."""
        start = self._at
        pieces: list[str] = []
        bare = ""  # what is not quoted, which alone can be a pattern
        while True:
            if found := self._take(_UNQUOTED):
                bare += found[0]
                pieces.append(re.sub(r"[*?]+", ANY_TEXT, found[0]))
            elif self._skip("<(") or self._skip(">("):
                self._subshell(own_lines=True)
                pieces.append(ANY_WORDS if self.steps[-1] == Subshell([]) else "/dev/fd/63")  # `<()` vanishes
            elif self._text.startswith("=(", self._at - 1) and self._at > start and not in_array:
                pieces.append(self._array())
            elif (piece := self._quoted_or_expanded(leading=not pieces)) is not None:
                pieces.append(piece)
            else:
                break
        if self._at == start:
            return None
        raw, value = self._text[start : self._at].replace("\\\n", ""), "".join(pieces)
        if bare.count("[") > bare.count("]") and re.match(r"\w*\[" if in_array else r"\w+\[", raw):
            raise _Unreadable  # a subscript, which bash reads on to its bracket
        braced = bare.partition("{")[2].rpartition("}")[0]
        if "," in braced or ".." in braced:
            value = value.partition("{")[0] + ANY_WORDS + value.rpartition("}")[2]
        elif "]" in bare.partition("[")[2] and not ASSIGNMENT.match(raw):
            value = value.partition("[")[0] + ANY_TEXT + value.rpartition("]")[2]
        return _Word(raw, value)

    def _array(self) -> str:
        """It holds only words. Given anything else, bash drops the rest of the line, and runs the next."""
        start = self._at
        self._at += 1
        with self._nested():
            while self._take(_BLANKS) and (self._word(in_array=True) or self._skip("\n")):
                pass
        if not self._skip(")"):
            raise _Unreadable
        if re.search(r"]\+?=", self._text[start : self._at]):
            self._evaluates(start)
        return ANY_WORDS

    def _quoted_or_expanded(self, *, leading: bool = False) -> str | None:
        if self._continuation():
            return ""
        if self._skip("\\"):
            escaped = self._text[self._at : self._at + 1]
            self._at += len(escaped)
            return escaped or "\\"
        if self._skip("'"):
            start, self._at = self._at, self._text.find("'", self._at) + 1
            if not self._at:
                raise _Unreadable
            return self._text[start : self._at - 1]
        if self._skip('"') or self._skip('$"'):
            return ("~" if leading and self._take(_HOME) else "") + self._double_quoted('"')
        if found := self._take(_ANSI_QUOTED):
            if "\\" in _ANSI_ESCAPE.sub("", found[1]) or re.search(r"\\(x00|000)", found[1]):
                return ANY_TEXT
            return _ANSI_ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), found[1])
        return "~" if leading and self._take(_HOME) else self._expansion(ANY_WORDS)

    def _double_quoted(self, closer: str) -> str:
        """Also reads a here-document, which has no `closer`."""
        pieces = []
        while not (self._skip(closer) if closer else self._at == len(self._text)):
            if found := self._take(_QUOTED):
                pieces.append(found[0])
            elif self._continuation():
                pass
            elif self._skip("\\"):
                pieces.append(next((mark for mark in "$`\\" + closer if self._skip(mark)), "\\"))
            elif (piece := self._expansion(ANY_TEXT, in_quotes=bool(closer))) or self._skip('"'):
                pieces.append(piece or '"')
            else:
                raise _Unreadable
        return "".join(pieces)

    def _expansion(self, unknown: str, *, in_quotes: bool = False) -> str | None:
        """`unknown`, if an expansion starts here."""
        start = self._at
        if found := self._take(_PARAMETER):
            return ANY_WORDS if found[0] == "$@" else unknown
        if found := self._take(_BACKTICKS):
            self._subshell(re.sub(r'\\(?:([$`\\"])|\n)' if in_quotes else r"\\(?:([$`\\])|\n)", r"\1", found[1]))
        elif self._skip("$("):
            if not self._arithmetic():
                self._subshell(own_lines=True)
        elif self._skip("${"):
            self._enclosed("", "}", quoted=unknown == ANY_TEXT)
            if not re.match(r"\$\{#?(\w+|[@*])(\[[@*\d]])?(:?[-+?]|[}#%/^,])", self._text[start : start + 200]):
                self._evaluates(start)
            return ANY_WORDS if self._text.endswith("[@]}", 0, self._at) else unknown
        elif self._skip("$["):
            self._enclosed("[", "]", quoted=True)
            self._evaluates(start)
        else:
            return "$" if self._skip("$") else None
        return unknown

    def _arithmetic(self) -> bool:
        """Just after a parenthesis: reads `(…))` if that follows. `((a) | b)` starts alike, and is two subshells."""
        start, count = self._at, len(self.steps)
        if start in self._not_arithmetic or not self._skip("("):
            return False
        self._enclosed("(", ")", quoted=True)
        if not self._skip(")"):
            self._not_arithmetic.add(start)
            self._at, self.steps[count:] = start, []
            return False
        if re.search(r"[A-Za-z_$`]", self._text[start : self._at]):
            self._evaluates(start - 1)
        return True

    def _evaluates(self, start: int) -> None:
        """Arithmetic, subscripts and indirection can set any variable, and run what a variable's value spells."""
        self.steps.append(Command(self._text[start : self._at], (ANY_TEXT,)))

    def _enclosed(self, opener: str, closer: str, *, quoted: bool) -> None:
        """Passes over text for the sake of the expansions in it. If `quoted`, single quotes stop none of them."""
        with self._nested():
            while not self._skip(closer):
                if self._at == len(self._text):
                    raise _Unreadable
                if opener and self._skip(opener):
                    self._enclosed(opener, closer, quoted=quoted)
                elif not quoted and (self._skip("<(") or self._skip(">(")):
                    self._subshell(own_lines=True)
                elif quoted and self._text[self._at] == "'":
                    with self._nested(self._quoted_or_expanded()):
                        self._double_quoted("")
                elif self._quoted_or_expanded() is None:
                    self._at += 1
