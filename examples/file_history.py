"""A tool that runs a command, and a command that writes a prompt. Both go through the gate and the sandbox."""

import shlex

from rienda import ExtensionAPI, Output, ToolError, tool


def setup(api: ExtensionAPI) -> None:
    @tool(forwards=True)
    async def file_history(path: str, commits: int = 10) -> Output:
        """Lists the latest commits that changed a file."""
        return await api.run(f"git log -n {commits} --format='%h %s' -- {shlex.quote(path)}")

    async def story(path: str) -> str:
        log = await file_history(path or ".")
        if log.error:
            raise ToolError(log.text)
        return f"Explain how {path or 'this project'} came to be as it is. Its latest commits:\n{log.text}"

    api.add_tool(file_history)
    api.add_command("story", story, "explain a file from its history")
