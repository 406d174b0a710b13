"""Putting the session on a phone, or before watchers."""

from typing import Any

from rienda.core.errors import UsageError
from rienda.core.extras import require_extra
from rienda.views.driver import Driver
from rienda.views.terminal.terminal import Terminal


async def share(terminal: Terminal, argument: str) -> None:
    sessions, display = terminal.sessions, terminal.display
    words, address = _without_address(argument.split())
    if words == ["off"] or (words[:1] == ["revoke"] and not sessions.share):
        if sessions.share is None:
            display.say("This session is not shared.")
        await sessions.stop_sharing()
        return
    if sessions.share and address:
        raise UsageError("this session is already shared; to change its address, /share off first")
    fresh = sessions.share is None
    if sessions.share is None:
        require_extra("web", "/share")
        from rienda.views.remote.share import Share

        sessions.share = await Share(Driver(terminal.work, sessions.desk), **address).__aenter__()
    try:
        display.print(sessions.share.obey(words, colour=display.style.colour))
    except UsageError:
        if fresh:
            await sessions.stop_sharing(quietly=True)
        raise
    port = sessions.share.site.port
    display.say(f"Served on this machine's port {port}. /share watch, /share revoke [control|watch], /share off")


def _without_address(given: list[str]) -> tuple[list[str], dict[str, Any]]:
    """A number is the port, and a URL is where a tunnel offers it."""
    words: list[str] = []
    address: dict[str, Any] = {}
    for word in given:
        if word.isdecimal():
            address["port"] = int(word)
        elif "://" in word:
            address["url"] = word
        else:
            words.append(word)
    return words, address
