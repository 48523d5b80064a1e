"""How far each appliance's numbered messages have come, and the receipts that say so."""

import time
from collections import defaultdict
from functools import reduce
from operator import xor
from typing import Any

from sqlalchemy import Connection, select

from appliance.protocol.messages import Receipt
from hub import orders
from hub import tables as t
from hub.database import among, put

_MOST_AHEAD = 20_000  # past this, messages are still stored, and counted when they come again
_GONE_AFTER = 35  # seconds; a machine that is on sends its status more often than this

Arrived = dict[tuple[str, str], dict[int, int]]  # by device and stream: each seq's link. A status has seq 0


def advance(connection: Connection, arrived: Arrived) -> list[tuple[str, Receipt]]:
    if not arrived:
        return []
    query = select(t.streams).where(among(t.streams.c.device, {device for device, _ in arrived}))
    known, now = {(row.device, row.stream): row._asdict() for row in connection.execute(query)}, time.time()
    # An appliance that was put back from a backup has forgotten the orders that came since.
    for device in {device for device, _ in arrived.keys() - known.keys()} & {device for device, _ in known}:
        orders.repeat_all(connection, device)
    by_device = defaultdict(list)
    for row in known.values():
        by_device[row["device"]].append(row)
    for (device, stream), links in arrived.items():
        # Streams keep their order even if this machine's clock steps back.
        heard = max([now, *(other["heard"] + 0.001 for other in by_device[device])])
        if not (row := known.get((device, stream), {})):
            row = {"device": device, "stream": stream, "stored": 0, "ahead": [], "links": 0, "began": heard}
            known[device, stream] = row
            by_device[device].append(row)
        row |= _counted(row, links) | {"heard": heard}
    put(connection, t.streams, rows := [known[key] for key in arrived])
    if not (epoch := connection.scalar(select(t.meta.c.value).where(t.meta.c.key == "epoch"))):
        return []  # a hub that has never run has nobody to tell
    return [(row["device"], _receipt(row, by_device[row["device"]], epoch)) for row in rows]


def _receipt(row: dict[str, Any], of_its_name: list[dict[str, Any]], epoch: str) -> Receipt:
    rival = max((other["heard"] for other in of_its_name if _is_rival(other, row)), default=None)
    return Receipt(
        stream=row["stream"],
        stored=row["stored"],
        epoch=epoch,
        links=None if row["ahead"] else row["links"],
        shared=rival is not None,
        start_again=rival is not None and rival < row["heard"] - _GONE_AFTER,
    )


def _is_rival(other: dict[str, Any], row: dict[str, Any]) -> bool:
    """Whether it is another machine's, under the same name. One machine's streams follow each other."""
    later = other["began"] > row["began"] or other["heard"] > row["began"] + _GONE_AFTER
    return other is not row and later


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
