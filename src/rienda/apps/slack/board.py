"""The `board` tool: one item of the channel's partner, by its id. It cannot search or list."""

import asyncio
import csv
from pathlib import Path
from typing import Any, Protocol

from rienda import RiendaError, Tool, ToolError, UsageError, tool
from rienda.apps.sheets import LacksColumns, read_sheet
from rienda.apps.slack.claims import item_id
from rienda.apps.slack.config import BOARD, Board, Config, caseless
from rienda.apps.slack.logs import log
from rienda.apps.slack.trifecta import OWN_TOOLS
from rienda.apps.texts import NotText, saved_text
from rienda.core.extras import require_extra

Item = dict[str, str]

_LARGEST = 20_000_000
_MISALIGNED: Item = {}  # its cells may have slid under the wrong columns
_MISSING = "This partner has no item with that id."
_UNAVAILABLE = "The board cannot be read now. Say so, and state no status."


class Source(Protocol):
    """Its methods raise a RiendaError that is for the operator, not for the model."""

    async def check(self) -> None: ...

    async def item(self, partner: str, id: str) -> Item | None:
        """None for another partner's item too."""


def open_board(board: Board, config: Config) -> Source:
    if board.csv:
        return Spreadsheet(config.place(board.csv), board)
    require_extra("github", "a board on GitHub")
    from rienda.apps.slack.issues import Issues

    return Issues(board)


def board_tool(source: Source, partner: str) -> Tool[Any]:
    @tool(name=BOARD, read_only=True, labels=OWN_TOOLS[BOARD])
    async def board(id: str | int) -> Item:
        """Gets one of this partner's work items by its id, with its status as of now."""
        try:
            item = await source.item(partner, item_id(str(id)))
        except RiendaError as error:
            log.warning("%s", error)
            raise ToolError(_UNAVAILABLE) from None
        if item is None:
            raise ToolError(_MISSING)
        return item

    return board


class Spreadsheet:
    """The file is read at every look-up, and parsed again when it has changed."""

    def __init__(self, path: Path, board: Board) -> None:
        self._path, self._board = path, board
        self._parsed: tuple[bytes | None, dict[tuple[str, str], list[Item]]] = None, {}

    async def check(self) -> None:
        await asyncio.to_thread(self._items)

    async def item(self, partner: str, id: str) -> Item | None:
        rows = (await asyncio.to_thread(self._items)).get((caseless(partner), id), [])
        if _MISALIGNED in rows:
            raise RiendaError(f"{self._path}: the row of {partner}'s item {id} has more cells than the header")
        if any(row != rows[0] for row in rows):
            raise RiendaError(f"{self._path} has rows that differ for {partner}'s item {id}; keep one")
        return rows[0] if rows else None

    def _items(self) -> dict[tuple[str, str], list[Item]]:
        try:
            with self._path.open("rb") as file:
                data = file.read(_LARGEST + 1)
            if len(data) > _LARGEST:
                raise UsageError(f"{self._path} is larger than {_LARGEST // 10**6} MB")
            if data != (parsed := self._parsed)[0]:
                self._parsed = parsed = data, self._parse(saved_text(data))
            return parsed[1]
        except OSError as error:
            raise UsageError(f"{self._path} cannot be read: {error.strerror}") from None
        except NotText:
            raise UsageError(f"{self._path} is not text; export it as CSV") from None
        except csv.Error as error:
            raise UsageError(f"{self._path} has a quote that is open or misplaced ({error})") from None
        except LacksColumns as columns:
            remedy = "board.id_column, board.partner_column and board.show name them"
            raise UsageError(f"the header of {self._path} lacks these columns: {columns}; {remedy}") from None

    def _parse(self, text: str) -> dict[tuple[str, str], list[Item]]:
        board, items = self._board, dict[tuple[str, str], list[Item]]()
        sheet = read_sheet(text, (board.partner_column, board.id_column, *board.show))
        for row in sheet.rows[sheet.header + 1 :]:
            partner, id, *shown = (row[place].strip() if place < len(row) else "" for place in sheet.places)
            if id:
                item = {"id": id, **dict(zip(board.show, shown, strict=True))}
                too_wide = any(map(str.strip, row[len(sheet.rows[sheet.header]) :]))
                items.setdefault((caseless(partner), item_id(id)), []).append(_MISALIGNED if too_wide else item)
        return items
