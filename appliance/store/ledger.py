"""Which files have been dealt with, so that a restart reads none of them again."""

from typing import NamedTuple

from appliance.store.database import Store


class Entry(NamedTuple):
    capture: str | None = None
    sha256: str | None = None
    size: int | None = None
    unfinished: bool = False


def signatures(store: Store) -> dict[int, int]:
    known: dict[int, int] = {}
    after = -(2**63)
    # In pages: a hundred thousand rows at once would stay in the process's peak memory.
    while rows := store.run(
        "SELECT key, signature FROM files WHERE key > ? AND signature IS NOT NULL ORDER BY key LIMIT 5000", after
    ):
        known.update(map(tuple, rows))
        after = rows[-1][0]
    return known


def waiting_archive(store: Store) -> set[int]:
    return {key for (key,) in store.run("SELECT key FROM files WHERE archive AND signature IS NULL")}


def note_archive(store: Store, key: int) -> None:
    store.run("INSERT OR IGNORE INTO files (key, archive) VALUES (?, 1)", key)


def entry(store: Store, key: int) -> Entry:
    rows = store.run("SELECT capture, sha256, size, unfinished FROM files WHERE key = ?", key)
    return Entry(*rows[0]) if rows else Entry()


def begin(store: Store, key: int) -> int:
    """Count a try before the file is opened, since a native crash leaves no chance afterwards."""
    return int(
        store.value(
            "INSERT INTO files (key, tries) VALUES (?, 1) ON CONFLICT DO UPDATE SET tries = tries + 1 RETURNING tries",
            key,
        )
    )


def survived(store: Store, key: int) -> None:
    store.run("UPDATE files SET tries = 0 WHERE key = ?", key)


def finish(store: Store, key: int, signature: int, done: Entry) -> None:
    store.run("INSERT OR REPLACE INTO files VALUES (?, ?, 0, 0, ?, ?, ?, ?)", key, signature, *done)
