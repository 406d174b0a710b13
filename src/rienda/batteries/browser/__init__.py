"""`browser`: Chromium in the sandbox. What drives it runs there too, and imports this package."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rienda import ExtensionAPI


def setup(api: ExtensionAPI) -> None:
    from rienda import require_extra
    from rienda.batteries.browser.tool import BrowserTool

    if "browser" in api.chosen:
        require_extra("browser", "browser")
    tool = BrowserTool(api)
    api.add_tool(tool, declared=False)
    api.on("close", tool.close)
