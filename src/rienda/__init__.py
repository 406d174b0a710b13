"""rienda: a coding agent and the engine under it. The model proposes; code decides."""

from importlib import import_module

__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rienda.core.effects import Opaque
    from rienda.core.entries import ApprovalRequest, Check, Question, Result
    from rienda.core.errors import RiendaError, UsageError
    from rienda.core.events import Event
    from rienda.engine.approvals import Answer
    from rienda.engine.hooks import Block, ToolCall
    from rienda.environment.pipes import Piped
    from rienda.harness.agent import Agent, RunFailed
    from rienda.harness.extensions.api import ExtensionAPI, Surroundings
    from rienda.harness.sessions import SessionChoice
    from rienda.state.store import write_private
    from rienda.tools.contract import Arguments, CallContext, Output, Picture, Tool, ToolError
    from rienda.tools.function import tool
    from rienda.tools.images import describe as describe_image
    from rienda.tools.schema_tool import SchemaTool

# Each name is imported when it is first used, so that no command pays for what it does not need.
_HOMES = {
    "Agent": "harness.agent",
    "Answer": "engine.approvals",
    "ApprovalRequest": "core.entries",
    "Arguments": "tools.contract",
    "Block": "engine.hooks",
    "CallContext": "tools.contract",
    "Check": "core.entries",
    "Event": "core.events",
    "ExtensionAPI": "harness.extensions.api",
    "Opaque": "core.effects",
    "Output": "tools.contract",
    "Picture": "tools.contract",
    "Piped": "environment.pipes",
    "Question": "core.entries",
    "Result": "core.entries",
    "RiendaError": "core.errors",
    "RunFailed": "harness.agent",
    "SchemaTool": "tools.schema_tool",
    "SessionChoice": "harness.sessions",
    "Surroundings": "harness.extensions.api",
    "Tool": "tools.contract",
    "ToolCall": "engine.hooks",
    "ToolError": "tools.contract",
    "UsageError": "core.errors",
    "describe_image": "tools.images:describe",
    "tool": "tools.function",
    "write_private": "state.store",
}
__all__ = [
    "Agent",
    "Answer",
    "ApprovalRequest",
    "Arguments",
    "Block",
    "CallContext",
    "Check",
    "Event",
    "ExtensionAPI",
    "Opaque",
    "Output",
    "Picture",
    "Piped",
    "Question",
    "Result",
    "RiendaError",
    "RunFailed",
    "SchemaTool",
    "SessionChoice",
    "Surroundings",
    "Tool",
    "ToolCall",
    "ToolError",
    "UsageError",
    "describe_image",
    "tool",
    "write_private",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'rienda' has no attribute {name!r}")
    module, _, original = _HOMES[name].partition(":")
    return getattr(import_module(f"rienda.{module}"), original or name)
