"""`rienda library serve`: the library in a browser, for this machine's user alone."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator

from rienda.apps.library.library import Library
from rienda.apps.library.models import Agents, own_agents
from rienda.core.signals import ENDING, on_signals
from rienda.web.tokens import new_token


async def serve(library: Library, *, port: int = 0, model: str | None = None, open_browser: bool = True) -> int:
    """Until the process is told to end."""
    ended = asyncio.Event()
    on_signals(ENDING, ended.set)
    async with page(library, own_agents(library, model), port) as link:
        es = f"Tu biblioteca está en:\n\n  {link}\n\nDeja esta ventana abierta mientras la uses. Ctrl+C la cierra."
        en = f"Your library is at:\n\n  {link}\n\nKeep this window open while you use it. Ctrl+C closes it."
        print(library.say(es, en), flush=True)
        if open_browser:
            import webbrowser

            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()  # it may wait for the browser
        await ended.wait()
    return 0


@contextlib.asynccontextmanager
async def page(library: Library, agents: Agents, port: int = 0) -> AsyncIterator[str]:
    """Gives the link, whose token is the only way in."""
    from rienda.apps.library.page.api import Api
    from rienda.apps.library.page.routes import application
    from rienda.apps.library.reading import MAX_BYTES
    from rienda.web.server import serving

    token = new_token()
    async with (
        contextlib.aclosing(Api(library, agents)) as api,
        serving(application(api, token), port=port, max_body=MAX_BYTES) as site,
    ):
        await api.connection.look()
        yield f"{site.url}/#{token}"
