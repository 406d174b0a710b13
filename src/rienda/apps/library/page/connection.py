"""Whether the library has a model, and giving it one."""

from __future__ import annotations

from rienda.apps.library.library import Library
from rienda.apps.library.models import Agents, failure, model_name, own_agents
from rienda.apps.library.words import Damaged, Words
from rienda.core.errors import RiendaError
from rienda.harness.keys import guess_provider, save_key
from rienda.models.select import NoModel


class Connection:
    """`model` is its name. `problem` is why the one that was set up cannot be used."""

    def __init__(self, library: Library, agents: Agents) -> None:
        self._library, self.agents = library, agents
        self.model = self.problem = ""

    async def look(self) -> bool:
        try:
            self.model, self.problem = await model_name(self.agents), ""
        except RiendaError as error:
            self.failed(error)
        return bool(self.model)

    def failed(self, error: RiendaError) -> Words:
        """A key that is refused must bring the guide back, or there would be no way to give another."""
        words = failure(error)
        self.model, self.problem = "", "" if isinstance(error, NoModel) else self._library.say(words)
        return words

    async def connect(self, key: str, provider: str) -> str:
        """Saves the key as `rienda login` does. Without one, it only looks again."""
        if key := key.strip():
            if not (owner := provider or guess_provider(key)):
                es = "La clave no dice de qué servicio es. Comprueba que está entera, y elígelo en la lista."
                raise Damaged(Words(es, "The key does not show its service. Check that it is whole, and choose one."))
            self.agents = own_agents(self._library, save_key(owner, key))  # or another service's key might come first
        if not await self.look():
            es = self.problem or "Aún no hay ningún modelo. Comprueba que el programa está abierto y tiene uno."
            raise Damaged(
                Words(es, self.problem or "There is no model yet. Check that the program is open and has one.")
            )
        return self.model
