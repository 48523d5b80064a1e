"""The numbered messages that wait for the broker, and stay for a hub that may ask again."""

import json
import secrets
import time
from collections.abc import Collection
from typing import NamedTuple

from appliance.protocol.messages import Ack, Order, Sequenced
from appliance.store.database import Store


class Outgoing(NamedTuple):
    seq: int
    kind: str
    payload: str


def enqueue(store: Store, message: Sequenced, subject: str | None = None) -> None:
    store.run(
        "INSERT INTO outbox (kind, subject, made, body) VALUES (?, ?, ?, ?)",
        message.kind,
        subject,
        time.time(),
        message.model_dump_json(),
    )


def already_obeyed(store: Store, order: Order) -> bool:
    return bool(store.value("SELECT 1 FROM orders WHERE id = ?", order.id))


def acknowledge(store: Store, order: str, refused: str | None = None) -> None:
    with store.transaction():
        store.run("INSERT OR IGNORE INTO orders VALUES (?)", order)
        enqueue(store, Ack(order=order, refused=refused and refused[:2000]))


def unsent(store: Store, device: str, but: Collection[int], limit: int) -> list[Outgoing]:
    rows = store.run(
        """SELECT seq, kind, body, (SELECT value FROM meta WHERE key = 'stream') FROM outbox
           WHERE sent = 0 AND seq NOT IN (SELECT value FROM json_each(?)) ORDER BY seq LIMIT ?""",
        json.dumps(list(but)),
        limit,
    )
    return [
        Outgoing(
            seq,
            kind,
            json.dumps(json.loads(body) | {"device": device, "stream": stream, "seq": seq}, separators=(",", ":")),
        )
        for seq, kind, body, stream in rows
    ]


def mark_sent(store: Store, seqs: Collection[int]) -> None:
    store.run("UPDATE outbox SET sent = 1 WHERE seq IN (SELECT value FROM json_each(?))", json.dumps(list(seqs)))


def send_again(store: Store, first: int, last: int) -> None:
    store.run("UPDATE outbox SET sent = 0 WHERE seq BETWEEN ? AND ?", first, last)


def replay(store: Store, since: float, until: float) -> int:
    return len(store.run("UPDATE outbox SET sent = 0 WHERE made >= ? AND made < ? RETURNING seq", since, until))


def last_seq(store: Store) -> int:
    return int(store.value("SELECT max(seq) FROM outbox") or 0)


def waiting(store: Store, for_hub: bool) -> int:
    """Messages that the broker has not taken or, `for_hub`, that the hub has not stored."""
    unconfirmed = last_seq(store) - (store.get("stored") or 0) if for_hub else 0
    return max(unconfirmed, int(store.value("SELECT count(*) FROM outbox WHERE sent = 0")))


def start_new_stream(store: Store) -> None:
    """After a restore, numbers will be used again. Under a new stream they cannot be mistaken for the old."""
    with store.transaction():
        store.set("stream", secrets.token_hex(16))
        store.set("stored", 0)
