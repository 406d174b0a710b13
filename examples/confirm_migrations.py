"""A guard with a dialog: asks before a file tool changes a migration. With nobody there, the answer is no."""

from pathlib import PurePath

from rienda import Block, ExtensionAPI, ToolCall


def setup(api: ExtensionAPI) -> None:
    async def guard(call: ToolCall) -> Block | None:
        if call.name not in ("write", "edit") or "migrations" not in PurePath(path := call.arguments["path"]).parts:
            return None
        if await api.ask(f"Change the migration {path}?", ["No", "Yes"]) == "Yes":
            return None
        return Block("migrations are generated; change the models instead")

    api.on("tool_call", guard)
