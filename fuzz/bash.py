"""Every line can be read, and no command that bash itself runs is missing from what the gate judges.

Bash is restricted and has no PATH, so it can neither write a file nor start a program. `hit` is a function.
"""

import shutil
import subprocess
import tempfile
from types import SimpleNamespace

from rienda.core.effects import Execute, is_known
from rienda.policy import shell
from rienda.tools.contract import Place
from rienda.tools.shell_effects import effects_of

WORDS = [
    *(" hit ", "hit", "hit", " ", " ", "a", ":", " : ", "x=", "$x", "1", "-", "=", "*", ",", "#", "\t"),
    *(
        ";",
        "\n",
        "&&",
        "||",
        "|",
        "(",
        ")",
        "{ ",
        "; }",
        "}",
        "$(",
        "`",
        "<(",
        "$((",
        "((",
        "))",
        "${x:-",
        "${x#",
        "$[",
    ),
    *(
        "'",
        '"',
        "$'",
        '$"',
        "\\",
        "\\\n",
        "$",
        "[",
        "]",
        "[[ ",
        " ]]",
        "! ",
        "time ",
        "<",
        "<<<",
        "<<E",
        "<<-'E'",
        "\nE\n",
    ),
    *("if ", "; then ", "; fi", "for x in a", "; do ", "; done", "case a in ", "a)", ";;", " esac", "x=(", "2>&1"),
]
_BASH, _FOLDER = shutil.which("bash"), tempfile.TemporaryDirectory()
_PLACE = Place(_FOLDER.name, SimpleNamespace(boundary=SimpleNamespace(enforced=True, home=_FOLDER.name)))
_SETUP = "hit() { echo RAN$((1 + 1)) >&2; }; enable -n exec kill\n"


def check(source):
    line = source.text(most=14).replace("\0", "")
    commands = [effect for effect in effects_of(line, _PLACE) if isinstance(effect, Execute)]
    names = [words[0] for command in commands for words in command.spellings or [command.words] if words]
    # A script that is not plain may define a function, and call it without end.
    if "hit" in line and all(is_known(name) and name != "hit" for name in names) and shell.parse(line).plain:
        ran = subprocess.run(
            [_BASH, "--norc", "-rc", _SETUP + line],
            env={"PATH": _FOLDER.name},
            cwd=_FOLDER.name,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        assert b"RAN2" not in ran.stderr
