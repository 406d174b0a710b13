"""What a project asks to be trusted with, exactly."""

from collections.abc import Iterator

from rienda.core.text import inert, plural, to_json
from rienda.harness.project import Project

_MOST_LINES = 200  # of one file


def loosening_lines(project: Project) -> Iterator[str]:
    keys = [key for key in project.loosening if not key.startswith(".")]
    if keys:
        yield inert(f"{project.workspace}/harness.toml sets:")
    for key in keys:
        yield inert(f"  {_literal(key)} = {to_json(project.loosening[key]).decode()}")
    for name, value in project.loosening.items():
        if name not in keys:
            yield inert(f"{project.workspace}/{_literal(name)} can start code ({value}):")
            lines = project.files.get(name, b"").decode(errors="replace").splitlines()
            yield from (f"  | {_literal(line)}" for line in lines[:_MOST_LINES])
            if len(lines) > _MOST_LINES:
                yield f"  and {plural(len(lines) - _MOST_LINES, 'more line')}, which you should read in the file"


def _literal(text: str) -> str:
    """What a terminal would hide or act on is spelled out, so that nothing is trusted unseen."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text.expandtabs(4))
