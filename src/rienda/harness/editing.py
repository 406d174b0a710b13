"""Which `edit` a model is given."""

from collections.abc import Mapping
from typing import Any

from rienda.harness.options import Options
from rienda.tools.contract import Tool


def tools_for(model: str, tools: Mapping[str, Tool[Any]], options: Options) -> dict[str, Tool[Any]]:
    """`tools`, with the hash-anchored `edit` and `read` if the roster or the model's settings choose them.

    Only the model's own calls get these. Code goes on calling the plain ones, whichever model is at work.
    """
    chosen = [name for name, facts in options.settings.models.items() if facts.hashedit]
    if not options.wants_hashedit(by_default=any(_is_name_of(model, name) for name in chosen)):
        return dict(tools)
    from rienda.tools.edit import EditTool
    from rienda.tools.hashedit import HashEditTool, HashReadTool
    from rienda.tools.read import ReadTool

    if type(tools.get("edit")) is not EditTool or type(tools.get("read")) is not ReadTool:
        return dict(tools)  # neither is of use without the other
    return {**tools, "read": HashReadTool(), "edit": HashEditTool()}


def _is_name_of(model: str, name: str) -> bool:
    if name.startswith("local/") or name.endswith(".gguf"):
        from rienda.models.embedded import lasting_name

        return model in (name, lasting_name(name))
    return model == name
