"""`fetch`: a page as Markdown. It is downloaded and converted in the sandbox, which also imports this package."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rienda import ExtensionAPI


def setup(api: ExtensionAPI) -> None:
    from rienda.batteries.fetch.tool import FetchTool

    api.add_tool(FetchTool(api), declared=False)
