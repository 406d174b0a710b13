"""Runs features' commands, and records what came of it."""

from collections.abc import Callable, Sequence

from rienda.harness import tryout
from rienda.harness.tryout import Tried
from rienda.repo.features import notes
from rienda.repo.features.board import Board
from rienda.repo.features.listing import Feature

Watcher = Callable[[Feature, Tried], object]


async def attempt(board: Board, command: str) -> Tried:
    """In a sandbox of its own: nothing that a session or another command left running, or in $TMPDIR, is there.

    It is closed before anything is recorded, since an open one may take the record's change for a command's work.
    """
    async with tryout.in_workspace(board.project) as sandbox:
        return await sandbox.run(command)


async def verify(board: Board, features: Sequence[Feature], watcher: Watcher = lambda *_: None) -> bool:
    """Returns whether they all pass."""
    notes.require_readable(board.root)
    passed = True
    for feature in features:
        tried = await attempt(board, feature.verify)
        passed &= tried.passed
        if board.record(feature, tried):
            notes.log(board, feature)
        notes.hand_off(board)
        watcher(feature, tried)
    return passed
