"""A pattern matches what a plain recursive reading with fnmatch does, and with a folder all that it holds."""

from fnmatch import fnmatchcase

from rienda.core.globs import Glob

WORDS = ["a", "b", "c", ".x", "/", "/", "*", "**", "?", "[ab]", "[!a]", "[a-c]", "[", "]", "-", "\n", "+", "(", "^"]
_NAMES = ["a", "b", "c", "ab", ".x", "-", "\n", "+", "/", "/"]


def covers(segments, names):
    if not segments:
        return True
    if segments[0] == "**":
        return any(covers(segments[1:], names[at:]) for at in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], segments[0]) and covers(segments[1:], names[1:])


def check(source):
    pattern = source.text(most=8)
    names = [name for name in source.text(_NAMES, most=10).split("/") if name]
    glob = Glob.parse(pattern, "/work")
    matches = glob.matches(path := "/".join((glob.base.rstrip("/"), *names)))
    assert not matches or glob.matches(f"{path}/inner")
    plain = pattern
    for usual in ("[ab]", "[!a]", "[a-c]"):
        plain = plain.replace(usual, "")
    if names and "[" not in plain + path:  # other brackets also match as themselves, which fnmatch's do not
        assert matches == covers(glob.segments, names)
