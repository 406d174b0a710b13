"""`/build`: interviews a person, and builds with them the smallest thing that serves. It adds nothing to the prefix."""

import os

from rienda import ExtensionAPI


def setup(api: ExtensionAPI) -> None:
    def build(wish: str) -> str:
        skill = os.path.join(os.path.dirname(os.path.realpath(__file__)), "SKILL.md")
        return f"Read {skill} and follow it.\n\n{wish or 'Begin by asking me what I need.'}"

    api.add_command("build", build, "make a template, a skill, an extension or a small agent")
