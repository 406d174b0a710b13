"""What a project asks to be trusted with, exactly."""

from collections.abc import Iterator

from rienda.core.text import inert, to_json
from rienda.harness.project import Project


def loosening_lines(project: Project) -> Iterator[str]:
    yield inert(f"{project.workspace}/harness.toml sets:")
    for key, value in project.loosening.items():
        yield inert(f"  {to_json(key).decode()[1:-1]} = {to_json(value).decode()}")
