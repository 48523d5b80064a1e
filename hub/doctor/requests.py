"""Asks a clinic for the photographs of a visit that it has not sent."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from appliance.protocol.messages import ImageRequest
from appliance.protocol.vocabulary import Outcome
from hub import log, orders
from hub import tables as t
from hub.database import Database, lock_clinics
from hub.doctor.stand_in import runs_first_version
from hub.doctor.tables import cases


@dataclass(frozen=True)
class AtClinic:
    """A visit's photographs that the hub lacks."""

    device: str
    visit: str
    coming: int  # announced, and waiting for the line
    count: int  # the others
    asked: bool
    refused: str | None
    obstacle: str | None


def at_clinic(connection: Connection, device: str, visit: str) -> AtClinic:
    verdict = t.verdicts.c
    photographs = connection.execute(
        select(verdict.visit, cases.c.has_image)
        .outerjoin(cases, cases.c.id == verdict.id)
        .where(verdict.device == device, (verdict.visit == visit) | (verdict.id == visit))
        .where(~verdict.withdrawn, verdict.twin_of.is_(None), verdict.outcome != Outcome.REJECTED.value)
    ).all()
    order = connection.execute(
        select(t.orders)
        .where(t.orders.c.subject == visit, t.orders.c.device == device, t.orders.c.kind == ImageRequest.kind)
        .order_by(t.orders.c.n.desc())
    ).first()
    obstacle = None
    if not any(one.visit for one in photographs):
        obstacle = "A photograph with no visit cannot be asked for."
    elif runs_first_version(connection.scalar(select(t.appliances.c.status).where(t.appliances.c.name == device))):
        obstacle = f"{device} runs fundusbox 0.1.0, which cannot send photographs on request."
    here = [one.has_image for one in photographs]
    asked = bool(order and order.state != orders.DONE)
    return AtClinic(
        device, visit, here.count(False), here.count(None), asked, order.refused if order else None, obstacle
    )


def ask(database: Database, doctor: str, device: str, visit: str) -> AtClinic:
    with database.write() as connection:
        lock_clinics(connection, [device])
        before = at_clinic(connection, device, visit)
        if before.count and not (before.asked or before.obstacle):
            orders.add(connection, device, ImageRequest(id=orders.new_id(), visit=visit), visit)
            log.note(connection, doctor, "asked for photographs", visit)
        return at_clinic(connection, device, visit)
