"""The pauses of the file as it is now. Everything else in it counts from the next start."""

from rienda import UsageError
from rienda.apps.slack.config import Config, Options
from rienda.apps.slack.logs import log
from rienda.core.tables import parse_table, read_text


class Pauses:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._parsed: tuple[str | None, Options] = None, config.options

    def text(self, channel: str) -> str | None:
        """What a paused channel is told. A file that cannot be read may hold a pause, so it is one."""
        config = self._config
        try:
            if (written := read_text(config.path)) != self._parsed[0]:
                self._parsed = written, parse_table(written, config.path, Options)
        except UsageError as error:
            log.error("paused until the file is mended: %s", error)
            return config.text("paused", channel)
        options = self._parsed[1]
        pause = options.channels[channel].paused or options.paused if channel in options.channels else True
        if isinstance(pause, bool):
            return config.text("paused", channel) if pause else None
        return config.word(pause, channel)
