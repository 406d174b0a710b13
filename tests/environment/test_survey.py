"""The survey follows a changing tree without walking it again."""

import contextlib
import random
import shutil

import pytest

from rienda.core.boundary import Boundary, Root, Shield
from rienda.core.globs import Glob
from rienda.environment.survey import Survey


@pytest.mark.parametrize("crowd", [0, 100], ids=["polled", "watched"])
@pytest.mark.parametrize("seed", range(3))
def test_it_always_agrees_with_a_fresh_walk(tmp_path, seed, crowd):
    top, chance = tmp_path / "tree", random.Random(seed)
    for number in range(crowd + 1):
        (top / f"crowd/{number}").mkdir(parents=True)
    shield = Shield(Glob.parse(".env", str(top)), "none", "hidden")

    def somewhere():
        return top.joinpath(*chance.choices("ab", k=chance.randint(1, 3)))

    def create():
        (folder := somewhere()).mkdir(parents=True, exist_ok=True)
        (folder / ".env").touch()

    changes = [create, create, lambda: shutil.rmtree(somewhere()), lambda: somewhere().rename(somewhere())]
    changes.append(lambda: (somewhere() / ".env").unlink())
    with contextlib.closing(Survey(Boundary(str(top), "/", (Root(str(top), "write"),), (shield,)))) as survey:
        for _ in range(60):
            for change in chance.choices(changes, k=chance.randint(1, 5)):
                with contextlib.suppress(OSError):
                    change()
            assert {hit.path for hit in survey.hits()} == set(map(str, top.glob("[ab]/**/.env")))
