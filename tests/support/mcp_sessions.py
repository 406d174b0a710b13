"""Configures MCP servers, and has the scripted model call them."""

import json
import sys
from pathlib import Path

from rienda.testing import call
from support.project import play_project, put

SCRIPTED = Path(__file__).with_name("mcp_scripted.py")
ALLOWED = {"policy": {"allow": ["mcp__*"]}}


def scripted(*arguments, **fields):
    return {"command": sys.executable, "args": ["-S", str(SCRIPTED), *arguments], **fields}


def configure(folder, file=".rienda/mcp.json", **servers):
    put(folder, {file: json.dumps({"mcpServers": servers})})


def use(name, /, **arguments):
    return call("toolbox", call=f"mcp__{name}", arguments=arguments)


async def play(workspace, *steps, **options):
    """Its results are those that the model got, without the calls that `toolbox` made for it."""
    played = await play_project(workspace, *steps, **{"settings": ALLOWED, **options})
    played.events = [event for event in played.events if not getattr(event, "within", "")]
    return played
