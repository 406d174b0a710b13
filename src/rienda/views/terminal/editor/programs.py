"""The person's own programs: their text editor and their clipboard. Both calls block, and raise UsageError."""

import os
import shlex
import subprocess
import tempfile

from rienda.core.boundary import Boundary
from rienda.core.errors import UsageError
from rienda.environment.host import find_program
from rienda.tools.read import is_image
from rienda.views.attachments import read_text

_CLIPBOARD_SECONDS = 5
_CLIPBOARDS = {"wl-paste": "--type image/png", "xclip": "-selection clipboard -t image/png -o", "pngpaste": "-"}


def edit(text: str, boundary: Boundary) -> str:
    """`text` as the person left it in $VISUAL or $EDITOR."""
    setting = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or "vi"
    try:
        name, *arguments = shlex.split(setting)
        if not (program := find_program(os.path.expanduser(name), boundary)):
            raise UsageError(
                f"the editor {name} was not found, or lies where the model can write; set VISUAL or EDITOR"
            )
        with tempfile.TemporaryDirectory(prefix="rienda-") as folder:
            path = os.path.join(folder, "message.md")
            with open(path, "w", encoding="utf-8", errors="replace") as file:
                file.write(text + "\n")
            if code := subprocess.call([program, *arguments, path]):
                raise UsageError(f"{name} ended with status {code}, so the message is unchanged")
            return read_text(path)
    except (OSError, ValueError) as error:
        raise UsageError(f"the editor {setting} cannot be run: {error}") from None


def clipboard_image(boundary: Boundary) -> bytes:
    commands = [[path, *flags.split()] for name, flags in _CLIPBOARDS.items() if (path := find_program(name, boundary))]
    if not commands:
        raise UsageError("pasting an image takes wl-paste, xclip or pngpaste; or name its file with @")
    for command in commands:
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_CLIPBOARD_SECONDS)
        except (OSError, subprocess.TimeoutExpired):
            continue
        if done.returncode == 0 and is_image(done.stdout):
            return done.stdout
    raise UsageError("the clipboard holds no image")
