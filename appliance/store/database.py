"""The state folder and its SQLite database."""

import fcntl
import hashlib
import json
import os
import secrets
import sqlite3
import threading
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from appliance.common.databases import does_not_open, refuse_lost_database
from appliance.common.errors import UserError
from appliance.store.clock import SteadyClock

DATABASE = "fundusbox.db"
# One script for each format. The database's user_version counts those that it has had.
_MIGRATIONS = [(Path(__file__).parent / f"format_{number}.sql").read_text() for number in (1, 2)]


def searchable(text: str) -> str:
    """Without letter case, accents or punctuation."""
    letters = (letter for letter in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(letter))
    return "".join(" " if unicodedata.category(letter)[0] in "PZC" else letter for letter in letters)


class Store:
    """One connection, shared by the threads of a process. Other processes may open the same folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.spool, self.inbox = folder, folder / "spool", folder / "inbox"
        self.pictures = folder / "pictures"
        kept = (self.spool, self.inbox, self.pictures)
        refuse_lost_database(folder / DATABASE, kept)
        self._lock = threading.RLock()
        try:
            self._open()
        except sqlite3.DatabaseError as error:
            raise does_not_open(folder / DATABASE, error) from error
        for own in kept:
            own.mkdir(0o700, exist_ok=True)
        self._key = bytes.fromhex(self.get("key"))
        self._hasher = hashlib.blake2b(key=self._key, digest_size=8)
        self._names: list[str] = json.loads(self.get("names") or '[""]')  # see `claim`
        self.clock = SteadyClock(self.get("steady") or 0, self.get("wall") or time.time())

    def _open(self) -> None:
        path = self.folder / DATABASE
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(0o600)
        self._connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        # With synchronous=NORMAL, a power cut can take back a commit whose message has already gone out.
        self._connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
        self._connection.create_function("searchable", 1, searchable)
        self._migrate()

    def _migrate(self) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(_MIGRATIONS):
            raise UserError(f"{self.folder} was written by a newer fundusbox (format {version}); upgrade this one")
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            try:
                self._connection.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")
            except sqlite3.OperationalError:
                self._connection.rollback()
                if self.value("PRAGMA user_version") < number:  # else another process has just done it
                    raise
        if self.get("key") is None:
            self.run(
                "INSERT OR IGNORE INTO meta VALUES ('key', ?), ('stream', ?)",
                secrets.token_hex(32),
                secrets.token_hex(16),
            )

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. An inner one joins the outer."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    def run(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: object) -> Any:
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    def put(self, table: str, key: str, row: dict[str, object]) -> None:
        """Insert the row, or update the one that has its `key`."""
        updates = ", ".join(f"{name} = excluded.{name}" for name in row if name != key)
        self.run(
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) "
            f"ON CONFLICT ({key}) DO UPDATE SET {updates}",
            *row.values(),
        )

    def changes(self) -> tuple[int, int]:
        """Differs after any write, by this process or another."""
        return self._connection.total_changes, self.value("PRAGMA data_version")

    def damage(self) -> str | None:
        found: str = self.value("PRAGMA quick_check(1)")
        return None if found == "ok" else found

    def get(self, key: str) -> Any:
        return self.value("SELECT value FROM meta WHERE key = ?", key)

    def set(self, key: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, value)

    def set_all(self, **values: object) -> None:
        with self.transaction():
            for key, value in values.items():
                self.set(key, value)

    def save_clock(self) -> None:
        self.run("INSERT OR REPLACE INTO meta VALUES ('steady', ?), ('wall', ?)", *self.clock.reading())

    def claim(self, device: str) -> None:
        """A disk image copies the key to another clinic, so each name that the folder runs under salts its new ids."""
        last = self._names[0] or json.loads(self.get("status") or "{}").get("device")  # format 1 used no salt
        if last != device:
            self._names = [device, *(name for name in self._names if name != device)]
            self.set("names", json.dumps(self._names))

    def pseudonym(self, kind: str, *parts: str) -> str:
        """Stable here, and meaningless without this appliance's key. What has an id already keeps it."""
        texts = ("\0".join([name] * bool(name) + [kind, *parts]).encode() for name in self._names)
        new, *earlier = (hashlib.blake2b(text, key=self._key, digest_size=16).hexdigest() for text in texts)
        table = {"patient": "patients", "visit": "visits"}.get(kind, "captures")
        known = f"SELECT id FROM {table} WHERE id = ?1 UNION ALL SELECT id FROM erased WHERE id = ?1"
        return next((one for one in earlier if self.value(known, one)), new)

    def path_key(self, path: str) -> int:
        hasher = self._hasher.copy()
        hasher.update(os.fsencode(path))
        return int.from_bytes(hasher.digest(), signed=True)


@contextmanager
def exclusive(folder: Path, wait: float = 1.0) -> Iterator[None]:
    """Hold the state folder against a second instance. The kernel lets go if this process dies."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    descriptor, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + wait
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise UserError(f"another fundusbox is already running on {folder}") from None
                time.sleep(0.05)  # `fundusbox status` holds it for an instant
        yield
    finally:
        os.close(descriptor)


def is_running(folder: Path) -> bool:
    try:
        with exclusive(folder, wait=0):
            return False
    except UserError:
        return True
