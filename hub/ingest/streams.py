"""How far each appliance's numbered messages have come, and the receipts that say so."""

import time
from functools import reduce
from operator import xor
from typing import Any

from sqlalchemy import Connection, select

from appliance.common.times import DAY
from appliance.protocol.messages import Receipt
from hub import orders
from hub import tables as t
from hub.database import among, put

_MOST_AHEAD = 20_000  # past this, messages are still stored, and counted when they come again
_GONE_AFTER = 30  # seconds; two machines with one name push each other off the broker more often than this
_EMPTY: dict[str, Any] = {"stored": 0, "ahead": [], "links": 0}

Arrived = dict[tuple[str, str], dict[int, int]]  # by device and stream: each seq's link. A status has seq 0


def advance(connection: Connection, arrived: Arrived) -> list[tuple[str, Receipt]]:
    if not arrived:
        return []
    query = select(t.streams).where(among(t.streams.c.device, {device for device, _ in arrived}))
    known, now = {(row.device, row.stream): row._asdict() for row in connection.execute(query)}, time.time()
    # An appliance that was put back from a backup has forgotten the orders that came since.
    for device in {device for device, _ in arrived.keys() - known.keys()} & {device for device, _ in known}:
        orders.repeat_all(connection, device)
    epoch, receipts = connection.scalar(select(t.meta.c.value).where(t.meta.c.key == "epoch")), []
    for (device, stream), links in arrived.items():
        row = known.setdefault(
            (device, stream), {"device": device, "stream": stream, "began": now, "redone": 0} | _EMPTY
        )
        rival = max((other["heard"] for other in known.values() if _is_rival(other, row)), default=0)
        if row["redone"] < rival < now - _GONE_AFTER:  # it may have overwritten results with its own, older ones
            row |= _EMPTY | {"redone": now}
        row |= _counted(row, links) | {"heard": now}
        if epoch:  # a hub that has never run has nobody to tell
            whole, shared = None if row["ahead"] else row["links"], rival > now - DAY
            receipts.append(
                (device, Receipt(stream=stream, stored=row["stored"], epoch=epoch, links=whole, shared=shared))
            )
    put(connection, t.streams, [known[key] for key in arrived])
    return receipts


def _is_rival(other: dict[str, Any], row: dict[str, Any]) -> bool:
    """Whether it is another machine's, under the same name. One machine's streams follow each other."""
    if other is row or other["device"] != row["device"]:
        return False
    return bool(other["began"] > row["began"] or other["heard"] > row["began"] + _GONE_AFTER)


def _counted(row: dict[str, Any], links: dict[int, int]) -> dict[str, Any]:
    stored, before = row["stored"], set(row["ahead"])
    fresh = {seq for seq in links if seq > stored} - before
    held = before | fresh
    while stored + 1 in held:
        stored += 1
    # What was counted stays, since its link cannot be taken out again.
    ahead = [seq for seq in before if seq > stored]
    beyond = sorted(seq for seq in fresh if seq > stored)
    room = max(0, _MOST_AHEAD - len(ahead))
    fresh -= set(beyond[room:])
    total = reduce(xor, (links[seq] for seq in fresh), row["links"])
    return {"stored": stored, "ahead": sorted(ahead + beyond[:room]), "links": total}
