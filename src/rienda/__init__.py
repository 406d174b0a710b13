"""rienda: a coding agent and the engine under it. The model proposes; code decides."""

from importlib import import_module

__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rienda.core.durations import seconds_in
    from rienda.core.effects import Connect, Effect, Execute, Opaque, Read, Write
    from rienda.core.entries import ApprovalRequest, Check, Question, Result
    from rienda.core.errors import LimitReached, RiendaError, UsageError
    from rienda.core.events import Event
    from rienda.core.extras import require_extra
    from rienda.core.nesting import from_toml
    from rienda.core.private import write_private
    from rienda.core.text import from_json
    from rienda.engine.approvals import Answer
    from rienda.engine.hooks import Block, ToolCall
    from rienda.engine.until import Spend, Until
    from rienda.engine.watching import Fragment, Retry
    from rienda.environment.pipes import Piped
    from rienda.harness.agent import Agent, RunFailed
    from rienda.harness.bare import bare_agent, shared_model
    from rienda.harness.children import Child, ChildChoices
    from rienda.harness.extensions.api import ExtensionAPI, Surroundings
    from rienda.harness.responder import Responder
    from rienda.harness.sessions import SessionChoice
    from rienda.harness.settings import DebugAdapter, LanguageServer
    from rienda.models.contract import Model
    from rienda.models.prices import Price
    from rienda.state.tokens import estimate as estimate_tokens
    from rienda.tools.contract import Arguments, CallContext, Output, Picture, Place, Tool, ToolError
    from rienda.tools.function import tool
    from rienda.tools.images import describe as describe_image
    from rienda.tools.schema_tool import SchemaTool
    from rienda.tools.shell_effects import effects_of as command_effects

# Each name is imported when it is first used, so that no command pays for what it does not need.
_HOMES = {
    "Agent": "harness.agent",
    "Answer": "engine.approvals",
    "ApprovalRequest": "core.entries",
    "Arguments": "tools.contract",
    "Block": "engine.hooks",
    "CallContext": "tools.contract",
    "Check": "core.entries",
    "Child": "harness.children",
    "ChildChoices": "harness.children",
    "Connect": "core.effects",
    "DebugAdapter": "harness.settings",
    "Effect": "core.effects",
    "Event": "core.events",
    "Execute": "core.effects",
    "ExtensionAPI": "harness.extensions.api",
    "Fragment": "engine.watching",
    "LanguageServer": "harness.settings",
    "LimitReached": "core.errors",
    "Model": "models.contract",
    "Opaque": "core.effects",
    "Output": "tools.contract",
    "Picture": "tools.contract",
    "Piped": "environment.pipes",
    "Place": "tools.contract",
    "Price": "models.prices",
    "Question": "core.entries",
    "Read": "core.effects",
    "Responder": "harness.responder",
    "Result": "core.entries",
    "Retry": "engine.watching",
    "RiendaError": "core.errors",
    "RunFailed": "harness.agent",
    "SchemaTool": "tools.schema_tool",
    "SessionChoice": "harness.sessions",
    "Spend": "engine.until",
    "Surroundings": "harness.extensions.api",
    "Tool": "tools.contract",
    "ToolCall": "engine.hooks",
    "ToolError": "tools.contract",
    "Until": "engine.until",
    "UsageError": "core.errors",
    "Write": "core.effects",
    "bare_agent": "harness.bare",
    "command_effects": "tools.shell_effects:effects_of",
    "describe_image": "tools.images:describe",
    "estimate_tokens": "state.tokens:estimate",
    "require_extra": "core.extras",
    "from_json": "core.text",
    "from_toml": "core.nesting",
    "seconds_in": "core.durations",
    "shared_model": "harness.bare",
    "tool": "tools.function",
    "write_private": "core.private",
}
__all__ = [
    "Agent",
    "Answer",
    "ApprovalRequest",
    "Arguments",
    "Block",
    "CallContext",
    "Check",
    "Child",
    "ChildChoices",
    "Connect",
    "DebugAdapter",
    "Effect",
    "Event",
    "Execute",
    "ExtensionAPI",
    "Fragment",
    "LanguageServer",
    "LimitReached",
    "Model",
    "Opaque",
    "Output",
    "Picture",
    "Piped",
    "Place",
    "Price",
    "Question",
    "Read",
    "Responder",
    "Result",
    "Retry",
    "RiendaError",
    "RunFailed",
    "SchemaTool",
    "SessionChoice",
    "Spend",
    "Surroundings",
    "Tool",
    "ToolCall",
    "ToolError",
    "Until",
    "UsageError",
    "Write",
    "bare_agent",
    "command_effects",
    "describe_image",
    "estimate_tokens",
    "from_json",
    "from_toml",
    "require_extra",
    "seconds_in",
    "shared_model",
    "tool",
    "write_private",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'rienda' has no attribute {name!r}")
    module, _, original = _HOMES[name].partition(":")
    return getattr(import_module(f"rienda.{module}"), original or name)
