"""What a companion keeps, in SQLite: profiles, today's counts, the pause and the record of actions. Never a message.

Each decision is one transaction, so several processes can share a folder.
"""

import base64
import hmac
import os
import secrets
import sqlite3
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from rienda import RiendaError
from rienda.apps.companion.config import Limits, Refusal, require_companion
from rienda.apps.companion.facts import Facts
from rienda.apps.companion.rules import Profile, Rules
from rienda.apps.database import Database
from rienda.core.events import Value
from rienda.core.text import scrub, to_json

_VERSION = 1
_SCHEMA = Path(__file__).with_name("schema.sql")
_EVERYONE = b""
_GIVEN = b"+"  # ends the key of a plan that an action gave, which so sorts after the operator's
_read_facts = msgspec.json.Decoder(Facts).decode


class Visitor(Value):
    """`user` must be an id that the person cannot choose. Visitors at one `address` share its limits."""

    user: str
    address: str | None = None
    language: str | None = None


class Refused(Exception):
    """`text` is the operator's own for a pause, if there is one."""

    def __init__(self, reason: Refusal, text: str = "") -> None:
        self.reason, self.text = reason, text


class Admission(NamedTuple):
    """An erasure retires the `number` of a profile."""

    number: int
    profile: Profile


class Record(Value):
    """An action that was performed. `user` is None once they are erased."""

    number: int
    time: str
    action: str
    code: str
    user: str | None


class Settled(Value):
    """`put_off` says that an action came due in this turn, and met one of its daily caps."""

    performed: list[Record]
    put_off: bool


class Store(Database):
    def __init__(self, folder: Path) -> None:
        require_companion(folder)
        super().__init__(folder / "data" / "companion.db", _SCHEMA, _VERSION, _make_secret)
        self._swept = 0
        with self._explained():
            (secret,) = self._db.execute("SELECT value FROM settings WHERE name = 'secret'").fetchone()
        self._keyed = hmac.new(secret, digestmod="sha256")

    def seal(self, *parts: object) -> bytes:
        """A hash that nobody can work out without this database."""
        keyed = self._keyed.copy()
        keyed.update(to_json(parts))
        return keyed.digest()[:16]

    def admit(self, visitors: Iterable[Visitor], limits: Limits) -> list[Admission | Refused]:
        """Counts a message of each. Nothing is written for one that is refused."""
        with self._transaction():
            pause = self.paused()
            return [self._admit(each, limits) if pause is None else Refused("paused", pause) for each in visitors]

    def settle(self, visitor: Visitor, number: int, rules: Rules, facts: Facts) -> Settled | None:
        """Ends a turn, and performs the actions that are due. None if the profile was erased in the meantime."""
        who, day, performed = self._who(visitor.user), _today(), []
        with self._transaction() as db:
            current, before = self._read(who)
            if current != number:
                return None
            profile = rules.advanced(replace(before, facts=rules.valid(before.facts)), facts)
            if profile != before:
                update = "UPDATE profiles SET facts = ?, stage = ? WHERE number = ?"
                db.execute(update, [to_json(profile.facts), profile.stage, number])
            for name, action in rules.actions.items():
                if name in rules.due(profile):
                    caps = {name.encode(): action.per_day, **self._at(visitor, day, name, action.per_address)}
                    if self._count(day, caps) is None:
                        performed.append(self._record(who, visitor.user, name))
                        if action.plan:  # it is theirs now, whatever becomes of the action
                            db.execute("REPLACE INTO plans VALUES (?, ?)", [who + _GIVEN, action.plan])
                        profile = replace(self._read(who)[1], facts=profile.facts)
        return Settled(performed, put_off=any(name not in rules.due(before) for name in rules.due(profile)))

    def profile(self, user: str) -> Profile:
        return self.find(user)[1]

    def find(self, user: str) -> tuple[int | None, Profile]:
        with self._explained():
            return self._read(self._who(user))

    def erase(self, user: str) -> bool:
        """Returns whether there was a profile. Counts, a plan and the guard of each action stay, under a hash."""
        who = self._who(user)
        with self._transaction() as db:
            db.execute("UPDATE actions SET user = NULL WHERE who = ?", [who])
            existed = db.execute("DELETE FROM profiles WHERE who = ?", [who]).rowcount > 0
        self._empty_log()
        return existed

    def sweep(self, keep_days: int) -> None:
        """Once a day, erases the counts of earlier days and the profiles of those who have stayed away."""
        if self._swept != (day := _today()):
            with self._transaction() as db:
                gone, last = "FROM profiles WHERE seen < ?", [day - keep_days]
                db.execute(f"UPDATE actions SET user = NULL WHERE who IN (SELECT who {gone})", last)
                db.execute(f"DELETE {gone}", last)
                db.execute("DELETE FROM counts WHERE day < ?", [day])
            self._swept = day
            self._empty_log()

    def assign(self, user: str, plan: str) -> None:
        with self._transaction() as db:
            db.execute("REPLACE INTO plans VALUES (?, ?)", [self._who(user), plan])

    def pause(self, text: str | None) -> None:
        """An empty text stands for the usual one, and None ends the pause."""
        with self._transaction() as db:
            db.execute("REPLACE INTO settings VALUES ('paused', ?)", [scrub(text)])

    def paused(self) -> str | None:
        with self._explained():
            row = self._db.execute("SELECT value FROM settings WHERE name = 'paused'").fetchone()
        return row[0] if row else None

    def records(self, after: int = 0, user: str | None = None) -> list[Record]:
        where, value = ("who = ?", self._who(user)) if user else ("number > ?", after)
        with self._explained():
            query = f"SELECT number, time, action, code, user FROM actions WHERE {where} ORDER BY number"
            return [Record(*row) for row in self._db.execute(query, [value])]

    def messages_today(self) -> int:
        with self._explained():
            return self._counted(_today(), _EVERYONE)

    def stages(self) -> dict[str | None, int]:
        with self._explained():
            return dict(self._db.execute("SELECT stage, count(*) FROM profiles GROUP BY stage"))

    def _admit(self, visitor: Visitor, limits: Limits) -> Admission | Refused:
        who, day = self._who(visitor.user), _today()
        caps = {who: limits.per_visitor, **self._at(visitor, day, "", limits.per_address), _EVERYONE: limits.per_day}
        if (full := self._count(day, caps)) is not None:
            return Refused("daily_limit" if full == _EVERYONE else "visitor_limit")
        upsert = "INSERT INTO profiles (who, seen) VALUES (?1, ?2) ON CONFLICT (who) DO UPDATE SET seen = ?2"
        self._db.execute(upsert, [who, day])
        number, profile = self._read(who)
        return Admission(number or 0, profile)

    def _who(self, user: str) -> bytes:
        return self.seal("user", user)

    def _at(self, visitor: Visitor, day: int, action: str, cap: int) -> dict[bytes, int]:
        return {self.seal("address", visitor.address, day, action): cap} if visitor.address else {}

    def _read(self, who: bytes) -> tuple[int | None, Profile]:
        run = self._db.execute
        found = run("SELECT number, facts, stage FROM profiles WHERE who = ?", [who]).fetchone()
        number, facts, stage = found or (None, "{}", None)
        done = tuple(name for (name,) in run("SELECT action FROM actions WHERE who = ? ORDER BY number", [who]))
        plans = run("SELECT plan FROM plans WHERE who IN (?, ?) ORDER BY who", [who, who + _GIVEN])
        (plan,) = next(iter(plans.fetchall()), (None,))
        return number, Profile(facts=_read_facts(facts), stage=stage, done=done, plan=plan)

    def _count(self, day: int, caps: Mapping[bytes, int]) -> bytes | None:
        """Adds one to every count, unless one of them is at its cap: then it returns that one's key."""
        if (full := next((key for key, cap in caps.items() if self._counted(day, key) >= cap), None)) is None:
            add = "INSERT INTO counts VALUES (?, ?, 1) ON CONFLICT (day, key) DO UPDATE SET count = count + 1"
            self._db.executemany(add, [(day, key) for key in caps])
        return full

    def _counted(self, day: int, key: bytes) -> int:
        row = self._db.execute("SELECT count FROM counts WHERE day = ? AND key = ?", [day, key]).fetchone()
        return int(row[0]) if row else 0

    def _record(self, who: bytes, user: str, action: str) -> Record:
        now, code = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), base64.b32encode(os.urandom(10)).decode()
        insert = "INSERT INTO actions (who, time, action, code, user) VALUES (?, ?, ?, ?, ?)"
        return Record(self._db.execute(insert, [who, now, action, code, user]).lastrowid or 0, now, action, code, user)

    def _empty_log(self) -> None:
        """The write-ahead log still holds the pages as they were."""
        with self._explained():
            if self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise RiendaError(f"another program is reading {self._path}, so its log still holds what was erased")


def _make_secret(db: sqlite3.Connection) -> None:
    db.execute("INSERT INTO settings VALUES ('secret', ?)", [secrets.token_bytes(32)])


def _today() -> int:
    return int(time.time() // 86_400)
