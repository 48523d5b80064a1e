"""Each appliance's latest status, and when it was last heard from."""

import time
from typing import Any

from sqlalchemy import Connection, bindparam, update

from appliance.protocol.messages import Status
from hub import orders
from hub import tables as t
from hub.database import among
from hub.ingest.reading import Reading


def store(connection: Connection, reading: Reading, clinics: dict[str, Any]) -> None:
    latest: dict[str, Status] = {}
    for status, _ in reading.statuses:
        stored = clinics[status.device].status
        before = latest.get(status.device) or (stored and Status.model_validate_json(stored))
        if before and status.online and status.stream and status.stream != before.stream:
            orders.repeat_unanswered(connection, status.device, status.stream)
        if before and not status.online:
            status = before.model_copy(update={"online": False})  # a last will has no figures
        latest[status.device] = status
    if not latest:
        return
    connection.execute(
        update(t.appliances).where(t.appliances.c.name == bindparam("device")).values(status=bindparam("body")),
        [{"device": device, "body": status.model_dump_json()} for device, status in latest.items()],
    )
    for device, status in latest.items():
        if status.refer_at and (mild := status.refer_at == "any") != clinics[device].refers_mild:
            connection.execute(update(t.appliances).where(t.appliances.c.name == device).values(refers_mild=mild))
    orders.heard_from(connection, [status for status in latest.values() if status.online])


def note_contact(connection: Connection, reading: Reading) -> None:
    """A status that the broker has retained says nothing of now, and nor does a last will."""
    heard = {status.device for status, fresh in reading.statuses if fresh}
    heard |= {device for (device, _), seqs in reading.arrived.items() if any(seqs)}
    if heard:
        connection.execute(update(t.appliances).where(among(t.appliances.c.name, heard)).values(last_seen=time.time()))
