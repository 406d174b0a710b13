"""Choosing a model, and getting a first one."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import Literal

from prompt_toolkit.application import in_terminal

from rienda.core.choices import LEVELS, Thinking
from rienda.core.errors import RiendaError, UsageError, did_you_mean
from rienda.harness import keys
from rienda.harness.model_choices import available_models
from rienda.harness.roles import default_model
from rienda.models import embedded
from rienda.models.select import NoModel, NotDownloaded
from rienda.views.terminal.dialogs import Choice, Line, Option
from rienda.views.terminal.terminal import Terminal


async def model(terminal: Terminal, name: str) -> None:
    current = terminal.agent.state.chosen_model
    if not name:
        found = await available_models(terminal.sessions.project().settings)
        options = [
            Option(m.name, m.name, " · ".join(filter(None, (f"{m.context // 1000}K" if m.context else "", m.price))))
            for m in found
        ]
        selected = next((at for at, option in enumerate(options) if option.value == current), 0)
        name = await terminal.screen.show(Choice("Model", options, selected=selected)) or ""
    if name:
        await _use(terminal, name, "same")


async def _use(terminal: Terminal, name: str, level: Thinking | Literal["same"] | None) -> None:
    try:
        await terminal.agent.set_model(name, level)
    except NotDownloaded:
        if not await _download(terminal):
            return
        await terminal.agent.set_model(name, level)
    state = terminal.agent.state
    terminal.sessions.arguments.update(model=name, thinking=state.thinking)
    later = ", once this run has ended" if state.running else ""
    terminal.screen.hint(f"{state.model}, thinking {state.thinking or 'as it likes'}{later}")


async def thinking(terminal: Terminal, level: str) -> None:
    state, names = terminal.agent.state, list(LEVELS)
    at = names.index(state.thinking or "default")
    if level == "next":
        level = names[(at + 1) % len(names)]
    level = level or await terminal.screen.show(Choice("Thinking", [Option(x, x) for x in names], selected=at)) or ""
    if level in LEVELS:
        await _use(terminal, state.chosen_model, LEVELS[level])
    elif level:
        raise UsageError(f"there is no thinking level {level!r}; {did_you_mean(level, names)}")


async def login(terminal: Terminal, provider: str) -> None:
    if name := await _take_key(terminal, provider):
        if terminal.sessions.current is None:
            terminal.sessions.arguments["model"] = name
        await terminal.sessions.reopen()  # so that the new key is redacted and withheld like the others
        terminal.screen.hint("/model now offers this provider's models")


async def logout(terminal: Terminal, provider: str) -> None:
    if provider := provider or await _pick_provider(terminal) or "":
        removed = keys.remove_key(provider)
        terminal.display.say(f"Removed the key for {provider}." if removed else "No key is saved for that provider.")


async def first_model(terminal: Terminal, missing: UsageError) -> str | None:
    """The name of a model that the person has just set up, or None if they give up."""
    if isinstance(missing, NotDownloaded):
        return "local" if await _download(terminal) else None
    extra = embedded.DEFAULT_DESCRIPTION if embedded.is_installed() else "needs rienda's `local` extra"
    options: list[Option[Callable[[Terminal, str], Awaitable[str | None]]]] = [
        Option(_take_key, "Paste an API key", "Anthropic, OpenAI, Gemini, OpenRouter and others"),
        Option(_find_server, "Use a local server", "start Ollama, llama.cpp or LM Studio first"),
        Option(_take_embedded, "Take the embedded model", extra),
    ]
    while way := await terminal.screen.show(
        Choice("rienda needs a model", options, over=terminal.screen.editor, back="quits")
    ):
        try:
            if name := await way(terminal, ""):
                return name
        except RiendaError as error:
            terminal.display.complain(str(error))
    return None


async def _take_key(terminal: Terminal, provider: str) -> str | None:
    known = keys.key_providers()
    if provider and provider not in known:  # it may be a key, so it is not repeated
        raise UsageError(f"/login takes a provider, and then asks for the key: {', '.join(known)}")
    asking = Line("Paste the key. It is saved on this machine, for you alone.", secret=True)
    if not (key := await terminal.screen.show(asking)):
        return None
    if not (provider := provider or keys.guess_provider(key) or await _pick_provider(terminal) or ""):
        return None
    name = keys.save_key(provider, key, terminal.sessions.project().settings)
    terminal.display.say(f"Saved the key for {provider}.")
    return name


async def _pick_provider(terminal: Terminal) -> str | None:
    return await terminal.screen.show(Choice("Which provider?", [Option(name, name) for name in keys.key_providers()]))


async def _find_server(terminal: Terminal, _: str) -> str | None:
    try:
        return await default_model(terminal.sessions.project().settings)
    except NoModel:
        raise UsageError("No local server with a model answers yet.") from None


async def _take_embedded(terminal: Terminal, _: str) -> str | None:
    """The download has a process of its own, because Ctrl+C could not stop a thread."""
    async with in_terminal():
        print("Ctrl+C stops the download.", flush=True)
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", "rienda", "download", stdout=asyncio.subprocess.DEVNULL
        )
        try:
            return None if await process.wait() else "local"
        finally:
            if process.returncode is None:
                process.terminate()


async def _download(terminal: Terminal) -> bool:
    options = [Option(False, "No"), Option(True, "Yes")]
    agreed = await terminal.screen.show(Choice(f"Download {embedded.DEFAULT_DESCRIPTION}?", options))
    return bool(agreed and await _take_embedded(terminal, ""))
