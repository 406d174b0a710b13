"""The methods that an editor calls. The SDK routes and validates them."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, cast

import acp
from acp import RequestError, schema
from acp.agent.connection import AgentSideConnection

from rienda import __version__
from rienda.core.errors import RiendaError, UsageError
from rienda.core.events import Event, Notice
from rienda.harness.agent import Agent
from rienda.harness.project import Project
from rienda.harness.sessions import SessionChoice
from rienda.state.summaries import summaries
from rienda.views.acp.content import read_prompt
from rienda.views.acp.session import EditorSession
from rienda.views.acp.wire import Json, Wire
from rienda.views.desk import Desk
from rienda.views.driver import open_agent
from rienda.views.inlet import Inlet
from rienda.views.outlet import Outlet

_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
}
_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603


class AcpServer:
    """`make_agent` takes a folder, and keywords of `Agent.from_project`. Each session has an agent of its own."""

    def __init__(
        self,
        make_agent: Callable[..., Agent],
        find_project: Callable[[str], Project],
        inlet: Inlet,
        outlet: Outlet,
        *,
        keep: bool,
        plan: bool,
        with_mcp: bool,
    ) -> None:
        self._make_agent, self._find_project, self._keep, self._with_mcp = make_agent, find_project, keep, with_mcp
        self._wire = Wire(inlet, outlet, self._begin, self._cancel_all)
        self._connection = AgentSideConnection(cast("acp.Agent", self), self._wire, listening=False)
        self._sessions: dict[str, EditorSession] = {}
        self._plan, self._has_forms = plan, False

    async def serve(self) -> None:
        """Until the editor closes its end. A run that is under way then closes its record as aborted."""
        try:
            await self._connection.listen()
        finally:
            await self._connection.close()
            await asyncio.gather(*(session.close() for session in self._sessions.values()))

    async def initialize(self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any) -> Json:
        elicitation = client_capabilities and client_capabilities.elicitation
        self._has_forms = bool(elicitation and elicitation.form is not None)
        return {
            "protocolVersion": acp.PROTOCOL_VERSION,
            "agentInfo": {"name": "rienda", "version": __version__},
            "agentCapabilities": _CAPABILITIES,
            "authMethods": [],
        }

    async def new_session(self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any) -> Json:
        session = await self._open(cwd, mcp_servers, SessionChoice(keep=self._keep))
        return {"sessionId": session.id, **session.choices.described()}

    async def load_session(self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any) -> Json:
        session = await self._reopen(cwd, session_id, mcp_servers)
        await session.replay()
        self._begin(session.id)
        return session.choices.described()

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> Json:
        session = await self._reopen(cwd, session_id, mcp_servers)
        self._begin(session.id)
        return session.choices.described()

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> Json:
        """Sessions are kept by project, so without a folder they are those of the one that rienda was started in."""
        with _explained():
            found = summaries(self._find_project(cwd := cwd or os.getcwd()).store)
        sessions = [
            {
                "sessionId": summary.id,
                "cwd": cwd,
                "title": summary.name or summary.prompt,
                "updatedAt": datetime.fromtimestamp(summary.modified, UTC).isoformat(timespec="seconds"),
            }
            for summary in found
        ]
        return {"sessions": sessions}

    async def close_session(self, session_id: str, **_: Any) -> Json:
        session = self._session(session_id)
        del self._sessions[session_id]
        await session.close()
        return {}

    async def prompt(self, session_id: str, prompt: Sequence[Any], **_: Any) -> Json:
        with _explained():
            return {"stopReason": await self._session(session_id).prompt(read_prompt(prompt))}

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> Json:
        await self.set_config_option("mode", session_id, mode_id)
        return {}

    async def set_config_option(self, config_id: str, session_id: str, value: str | bool, **_: Any) -> Json:
        session = self._session(session_id)
        with _explained():
            await session.choices.choose(config_id, str(value))
        session.send(session.choices.changes())
        return {"configOptions": session.choices.options()}

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise RequestError.session_not_found(session_id)
        return self._sessions[session_id]

    def _cancel_all(self) -> None:
        for session in self._sessions.values():
            session.cancel()

    def _begin(self, session_id: str) -> None:
        self._sessions[session_id].begin()

    async def _reopen(self, cwd: str, session_id: str, servers: Sequence[Any] | None) -> EditorSession:
        """The editor goes on calling it by this id, so neither a part of one nor a path will do."""
        if session_id in self._sessions:
            return self._sessions[session_id]
        with _explained():
            journals = self._find_project(cwd).store.sessions()
        if not any(os.path.basename(path) == f"{session_id}.jsonl" for path in journals):
            raise RequestError.session_not_found(session_id)
        return await self._open(cwd, servers, SessionChoice(resume=session_id))

    async def _open(self, cwd: str, servers: Sequence[Any] | None, choice: SessionChoice) -> EditorSession:
        extensions, desk, early = [], Desk(), list[Event]()
        with _explained():
            if not os.path.isabs(cwd):
                raise UsageError(f"cwd must be an absolute path, not {cwd!r}")
            if servers and self._with_mcp:
                from rienda.batteries.mcp import with_servers

                extensions.append(with_servers({server.name: _as_configured(server) for server in servers}))
            settings, plan = self._find_project(cwd).settings, self._plan and choice.resume is None
            agent = await open_agent(
                self._make_agent, desk, plan, early.append, folder=cwd, session=choice, extensions=extensions
            )
        session = EditorSession(
            agent, desk, cast("acp.Client", self._connection), self._wire, settings, self._has_forms
        )
        session.early_notices = [event for event in early if isinstance(event, Notice)]
        self._sessions[session.id] = session
        return session


def _as_configured(server: Any) -> Json:
    """As mcp.json has it. A kind that rienda lacks is left out by the battery, with a notice."""
    if isinstance(server, schema.McpServerStdio):
        return {"command": server.command, "args": server.args, "env": {each.name: each.value for each in server.env}}
    if isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
        return {"type": server.type, "url": server.url, "headers": {each.name: each.value for each in server.headers}}
    return {"type": server.type}


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Editors show an error's message, and seldom its data."""
    try:
        yield
    except RiendaError as error:
        raise RequestError(_INVALID_PARAMS if isinstance(error, UsageError) else _INTERNAL_ERROR, str(error)) from None
