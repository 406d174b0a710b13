"""Runs features' commands, and records what came of it."""

from collections.abc import Callable, Sequence

from rienda.harness import tryout
from rienda.harness.tryout import Tried
from rienda.repo.features import notes
from rienda.repo.features.board import Board
from rienda.repo.features.listing import Feature

Watcher = Callable[[Feature, Tried], object]


async def verify(board: Board, features: Sequence[Feature], watcher: Watcher = lambda *_: None) -> bool:
    """Returns whether they all pass. The sandbox is new: nothing that a session left running or in $TMPDIR is there."""
    notes.require_readable(board.root)
    passed, changed = True, False
    if features:
        async with tryout.in_workspace(board.project) as sandbox:
            for feature in features:
                tried = await sandbox.run(feature.verify)
                passed &= tried.passed
                if board.record(feature, tried):
                    notes.log(board, feature)
                    changed = True
                watcher(feature, tried)
    if changed:
        notes.hand_off(board)
    return passed
