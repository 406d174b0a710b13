import asyncio

from rienda.engine.setup import Setup


class Window:
    def __init__(self, setup: Setup, turn: asyncio.Lock) -> None:
        self._setup, self._turn = setup, turn
