"""What has to outlive the process: acknowledged messages, the posts that they are owed, and the month's spending."""

import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from rienda.apps.database import Database
from rienda.apps.slack.messages import Message
from rienda.core.events import Value
from rienda.core.text import to_json

_VERSION = 1
_KEEP_SECONDS = 30 * 86_400  # far longer than Slack goes on retrying
PostState = Literal["unsent", "sending", "sent"]


class Post(Value):
    """`key` goes to Slack with it, so that it can be recognised there."""

    key: str
    channel: str
    thread: str | None
    text: str
    state: PostState = "unsent"


class Store(Database):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "slack.db", Path(__file__).with_name("schema.sql"), _VERSION)

    def add(self, message: Message) -> None:
        insert = "INSERT INTO messages VALUES (?, ?, ?, ?, 'waiting', 0, ?)"
        self._run(insert, message.channel, message.ts, message.thread, int(time.time()), to_json(message))

    def has(self, message: Message) -> bool:
        return bool(self._run("SELECT 1 FROM messages WHERE channel = ? AND ts = ?", message.channel, message.ts))

    def takes_part_in(self, message: Message) -> bool:
        query = "SELECT 1 FROM messages WHERE channel = ? AND thread = ? AND state != 'dropped' LIMIT 1"
        return bool(self._run(query, message.channel, message.thread))

    def unsettled(self) -> list[Message]:
        rows = self._run("SELECT body FROM messages WHERE body IS NOT NULL ORDER BY rowid")
        return [msgspec.json.decode(body, type=Message) for (body,) in rows]

    def is_answered(self, message: Message) -> bool:
        query = "SELECT 1 FROM messages WHERE channel = ? AND ts = ? AND state = 'answered'"
        return bool(self._run(query, message.channel, message.ts))

    def count_attempt(self, message: Message, step: int = 1) -> int:
        update = "UPDATE messages SET attempts = attempts + ? WHERE channel = ? AND ts = ? RETURNING attempts"
        return int(self._run(update, step, message.channel, message.ts)[0][0])

    def answer(self, message: Message, texts: Sequence[str]) -> None:
        """From here on the answer is fixed, and no model is asked again."""
        with self._transaction() as db:
            for part, text in enumerate(texts):
                _owe(db, message, Post(f"{cause(message)}/{part}", message.channel, message.thread, text))
            update = "UPDATE messages SET state = 'answered' WHERE channel = ? AND ts = ?"
            db.execute(update, [message.channel, message.ts])

    def owe(self, message: Message, post: Post) -> Post:
        """Returns it as it is stored, which is as it was if its key is known."""
        with self._transaction() as db:
            _owe(db, message, post)
        return next(stored for stored in self.posts(message) if stored.key == post.key)

    def posts(self, message: Message) -> list[Post]:
        query = "SELECT key, channel, thread, text, state FROM posts WHERE cause = ? ORDER BY rowid"
        return [Post(*row) for row in self._run(query, cause(message))]

    def mark(self, post: Post, state: PostState) -> None:
        self._run("UPDATE posts SET state = ? WHERE key = ?", state, post.key)

    def give_up(self, post: Post) -> None:
        self._run("DELETE FROM posts WHERE key = ?", post.key)

    def settle(self, message: Message, state: Literal["done", "dropped"]) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM posts WHERE cause = ?", [cause(message)])
            db.execute("DELETE FROM messages WHERE received < ? AND body IS NULL", [time.time() - _KEEP_SECONDS])
            update = "UPDATE messages SET state = ?, body = NULL WHERE channel = ? AND ts = ?"
            db.execute(update, [state, message.channel, message.ts])

    def spent(self, partner: str, month: str) -> float:
        rows = self._run("SELECT usd FROM spending WHERE partner = ? AND month = ?", partner, month)
        return float(rows[0][0]) if rows else 0.0

    def charge(self, partner: str, month: str, usd: float) -> None:
        upsert = "INSERT INTO spending VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET usd = round(usd + ?3, 9)"
        self._run(upsert, partner, month, usd)

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._explained():
            return self._db.execute(statement, values).fetchall()


def cause(message: Message) -> str:
    return f"{message.channel}/{message.ts}"


def _owe(db: sqlite3.Connection, message: Message, post: Post) -> None:
    values = [post.key, cause(message), post.channel, post.thread, post.text, post.state]
    db.execute("INSERT OR IGNORE INTO posts VALUES (?, ?, ?, ?, ?, ?)", values)
