import asyncio
import contextlib
import logging

import pytest
from support.project import put

from rienda.testing import ScriptedModel


@pytest.fixture
async def slack(monkeypatch, caplog):
    from support.slack import Slack

    caplog.set_level(logging.INFO, "rienda.slack")
    monkeypatch.setattr("rienda.apps.slack.client.FIRST_DELAY", 0.001)
    async with Slack() as stand_in:
        for name, value in stand_in.environment.items():
            monkeypatch.setenv(name, value)
        yield stand_in


@pytest.fixture
def file(tmp_path):
    """Outside the home folder, as a service's is."""
    put(tmp_path / "bot", {"board.csv": "id,partner,title,status,notes\n1,acme,PDFs,open,hush\n2,faro,Logo,done,\n"})
    return tmp_path / "bot" / "slack.toml"


@pytest.fixture
def running(slack, file):
    """`async with running(toml, *steps) as bot`. `await bot.ask(…)` gives what is posted for one message."""
    from rienda.apps.slack.bot import open_bot
    from rienda.apps.slack.config import Config
    from rienda.apps.slack.intake import Intake

    @contextlib.asynccontextmanager
    async def run(toml, *steps, model=None):
        file.write_text(toml)
        async with open_bot(config := Config.read(file), model := model or ScriptedModel(*steps)) as bot:

            async def ask(text, user="UOWN", channel="C1", **fields):
                before = len(slack.posts)
                await bot.receive(slack.event(user, channel, text, **fields))
                await bot.idle()
                return slack.texts()[before:]

            async def receive(*payloads):
                await asyncio.gather(*map(bot.intake.receive, payloads))

            bot.intake = Intake(config.data, config.options.channels, bot.slack.me, bot.queue)
            bot.ask, bot.receive, bot.model = ask, receive, model
            with contextlib.closing(bot.intake):
                yield bot

    return run
