"""The numbered messages that wait for the broker, and stay for a hub that may ask again."""

import json
import secrets
import time
from collections.abc import Collection
from typing import NamedTuple

from appliance.protocol.messages import Ack, Order, Receipt, Sent, Sequenced
from appliance.store.database import Store

_ANNOUNCEMENT = "SELECT max(seq) FROM outbox WHERE subject = ? AND kind IN ('verdict', 'image')"


class Outgoing(NamedTuple):
    seq: int
    kind: str
    payload: str


def enqueue(store: Store, message: Sequenced, subject: str | None = None) -> int:
    seq: int = store.value(
        "INSERT INTO outbox (kind, subject, made, mark, body) VALUES (?, ?, ?, ?, ?) RETURNING seq",
        *(message.kind, subject, time.time(), secrets.randbits(48), message.model_dump_json()),
    )
    return seq


def already_obeyed(store: Store, order: Order) -> bool:
    """If so, and the hub asks although it has stored the answer, it is answered again."""
    ack = store.value("SELECT ack FROM orders WHERE id = ?", order.id)
    if ack is not None and ack <= (store.get("stored") or 0):
        refused = store.value("SELECT json_extract(body, '$.refused') FROM outbox WHERE seq = ?", ack)
        acknowledge(store, order.id, refused)
    return ack is not None


def acknowledge(store: Store, order: str, refused: str | None = None) -> None:
    with store.transaction():
        seq = enqueue(store, Ack(order=order, refused=refused and refused[:2000]))
        store.run("INSERT OR REPLACE INTO orders VALUES (?, ?)", order, seq)


def unsent(store: Store, device: str, but: Collection[int], limit: int) -> list[Outgoing]:
    rows = store.run(
        """SELECT seq, kind, body, (SELECT value FROM meta WHERE key = 'stream'), mark,
                  coalesce((SELECT mark FROM outbox AS last WHERE last.seq = outbox.seq - 1), 0)
           FROM outbox WHERE sent = 0 AND seq NOT IN (SELECT value FROM json_each(?)) ORDER BY seq LIMIT ?""",
        json.dumps(list(but)),
        limit,
    )
    messages = []
    for seq, kind, body, stream, mark, last_mark in rows:
        fields = json.loads(body) | {"device": device, "stream": stream, "seq": seq, "link": mark ^ last_mark}
        if kind == Ack.kind:  # joined only now, so that an erased or corrected grade leaves no copy here
            review = store.value("SELECT body FROM reviews WHERE json_extract(body, '$.id') = ?", fields["order"])
            fields["review"] = review and json.loads(review)
        messages.append(Outgoing(seq, kind, json.dumps(fields, separators=(",", ":"))))
    return messages


def is_own_past(store: Store, receipt: Receipt) -> bool:
    """Whether what the hub has stored is what this disk has sent. The XOR of the links up to a message is its mark."""
    mark = store.value("SELECT mark FROM outbox WHERE seq = ?", receipt.stored) if receipt.stored else 0
    return mark is not None and receipt.links in (None, mark)


def announced_image(store: Store, capture: str) -> Sent | None:
    """What the hub was last told to expect."""
    sent = store.value(f"SELECT json_extract(body, '$.sent') FROM outbox WHERE seq = ({_ANNOUNCEMENT})", capture)
    return Sent.model_validate_json(sent) if sent else None


def repeat_announcement(store: Store, capture: str) -> None:
    store.run(f"UPDATE outbox SET sent = 0 WHERE seq = ({_ANNOUNCEMENT})", capture)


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
