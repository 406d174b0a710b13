"""`browser`: Chromium in the sandbox. What drives it runs there too, and imports this package."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rienda import ExtensionAPI


def setup(api: ExtensionAPI) -> None:
    from rienda.batteries.browser.tool import BrowserTool

    tool = BrowserTool(api)
    api.add_tool(tool, declared=False)
    api.on("close", tool.close)
