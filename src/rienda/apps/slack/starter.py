"""The example that `slack init` writes, with the manifest of its Slack app."""

import json
import tomllib
from pathlib import Path
from typing import Literal

from rienda.apps.persona import Persona, example_persona
from rienda.apps.starters import write_starter

_EXAMPLE = Path(__file__).with_name("example")
# The histories let it hear threads and direct messages, and see after a crash whether a post had arrived.
_SCOPES = ["app_mentions:read", "channels:history", "chat:write", "groups:history", "im:history", "users:read"]
_EVENTS = ["app_mention", "message.channels", "message.groups", "message.im"]


def write_example(folder: Path, language: Literal["en", "es"], url: str | None) -> list[str]:
    own = folder / "persona.toml"
    name = Persona.read(own).name if own.exists() else tomllib.loads(example_persona())["name"]
    texts = {file: (_EXAMPLE / file).read_text(encoding="utf-8") for file in ("slack.toml", "board.csv")}
    return write_starter(folder, texts | {"manifest.json": manifest(name, url)}, language)


def manifest(name: str, url: str | None) -> str:
    """With the `url` of the server it is for the Events API, and else for Socket Mode."""
    address = {"request_url": url.rstrip("/").removesuffix("/slack/events") + "/slack/events"} if url else {}
    app = {
        "display_information": {"name": name[:35]},
        "features": {
            "bot_user": {"display_name": name[:80], "always_online": True},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
        },
        "oauth_config": {"scopes": {"bot": _SCOPES}},
        "settings": {
            "event_subscriptions": {**address, "bot_events": _EVENTS},
            "socket_mode_enabled": not url,
            "token_rotation_enabled": False,
        },
    }
    return json.dumps(app, indent=2, ensure_ascii=False) + "\n"
