"""How far each appliance's numbered messages have come, and the receipts that say so."""

from sqlalchemy import Connection, select, update

from appliance.protocol.messages import BundleOffer, Receipt
from hub import orders
from hub import tables as t
from hub.database import among, put

_MOST_AHEAD = 20_000  # past this, messages are still stored, and counted when they come again


def advance(connection: Connection, arrived: dict[tuple[str, str], set[int]]) -> list[tuple[str, Receipt]]:
    if not arrived:
        return []
    devices = {device for device, _ in arrived}
    known = {
        (row.device, row.stream): row
        for row in connection.execute(select(t.streams).where(among(t.streams.c.device, devices)))
    }
    epoch = connection.scalar(select(t.meta.c.value).where(t.meta.c.key == "epoch"))
    rows, receipts = [], []
    for (device, stream), seqs in arrived.items():
        before = known.get((device, stream))
        stored, held = (before.stored, seqs.union(before.ahead)) if before else (0, seqs)
        while stored + 1 in held:
            stored += 1
        ahead = sorted(seq for seq in held if seq > stored)[:_MOST_AHEAD]
        if not before or (stored, ahead) != (before.stored, before.ahead):
            rows.append({"device": device, "stream": stream, "stored": stored, "ahead": ahead})
        if epoch:  # a hub that has never run has nobody to tell
            receipts.append((device, Receipt(stream=stream, stored=stored, epoch=epoch)))
    put(connection, t.streams, rows)
    # An appliance that was put back from a backup has forgotten the grades that came since.
    if restored := {device for device, _ in arrived.keys() - known.keys()} & {device for device, _ in known}:
        repeated = (t.orders.c.device.in_(restored), t.orders.c.kind != BundleOffer.kind)
        connection.execute(update(t.orders).where(*repeated).values(state=orders.DUE))
    return receipts
