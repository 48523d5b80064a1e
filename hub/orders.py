"""What the hub has to tell appliances. Each order is repeated until its appliance acknowledges it."""

import hashlib
import io
import secrets

from sqlalchemy import ColumnElement, Connection, insert, select, text, update

from appliance.common.errors import UserError
from appliance.common.files import write_durably
from appliance.protocol.messages import BundleOffer, Order, Review, Status
from appliance.protocol.signed_bundle import read_archive
from hub.database import Database, lock_clinics
from hub.doctor import stand_in
from hub.enrolment import role_of
from hub.tables import appliances, orders

DUE, PUBLISHED, DONE = "due", "published", "done"
_AT_ONCE = 200


def new_id() -> str:
    return secrets.token_hex(16)


def add(connection: Connection, device: str, order: Order, subject: str) -> None:
    connection.execute(
        insert(orders).values(
            id=order.id, device=device, kind=order.kind, subject=subject, body=order.model_dump_json(), state=DUE
        )
    )


def take_due(database: Database) -> list[tuple[str, str, str]]:
    """The device, kind and payload of orders to publish now."""
    query = select(orders, appliances.c.status).join(appliances).where(orders.c.state == DUE)
    if not (due := database.all(query.order_by(orders.c.n).limit(_AT_ONCE))):
        return []
    stand_ins = {
        row.id: stand_in.for_review(review).model_dump_json()
        for row in due
        if row.kind == Review.kind
        and stand_in.needed(review := Review.model_validate_json(row.body))
        and stand_in.runs_first_version(row.status)
    }
    with database.write() as connection:
        lock_clinics(connection, [row.device for row in due])
        taken = orders.c.id.in_([row.id for row in due]), orders.c.state == DUE
        connection.execute(update(orders).where(*taken).values(state=PUBLISHED))
        connection.execute(update(orders).where(orders.c.id.in_(stand_ins)).values(stood_in=True))
    return [(row.device, row.kind, stand_ins.get(row.id, row.body)) for row in due]


def heard_from(connection: Connection, online: list[Status]) -> None:
    """These appliances are listening. Repeat what they have not acknowledged, and what they can only now understand."""
    unanswered = orders.c.state == PUBLISHED, orders.c.device.in_([status.device for status in online])
    connection.execute(update(orders).where(*unanswered).values(state=DUE))
    upgraded = orders.c.device.in_([status.device for status in online if status.software])
    for row in connection.execute(select(orders).where(text("stood_in"), upgraded)).all():  # as its index is worded
        review = Review.model_validate_json(row.body).model_copy(update={"id": new_id()})  # it has obeyed the old id
        again = {"id": review.id, "body": review.model_dump_json(), "state": DUE, "stood_in": False, "answered_by": ""}
        connection.execute(update(orders).where(orders.c.n == row.n).values(again))


def _repeatable(device: str) -> ColumnElement[bool]:
    return (orders.c.device == device) & (orders.c.kind != BundleOffer.kind)


def repeat_all(connection: Connection, device: str) -> None:
    connection.execute(update(orders).where(_repeatable(device)).values(state=DUE, answered_by=""))


def repeat_unanswered(connection: Connection, device: str, stream: str) -> None:
    """Two machines may have one name. What one of them has acknowledged must still reach the other."""
    theirs = orders.c.state == DONE, ~orders.c.answered_by.contains(stream)
    connection.execute(update(orders).where(_repeatable(device), *theirs).values(state=DUE))


def release(database: Database, archive: bytes, devices: list[str]) -> str:
    """Offer a signed bundle, and return its version. Each appliance checks the signature against its own pinned key."""
    manifest, _ = read_archive(io.BytesIO(archive), public_key=None)
    if unknown := [device for device in devices if role_of(database, device) != "appliance"]:
        raise UserError(f"not an enrolled appliance: {', '.join(unknown)}")
    digest = hashlib.sha256(archive).hexdigest()
    write_durably(database.bundles / digest, archive)
    with database.write() as connection:
        older = (orders.c.device.in_(devices), orders.c.kind == BundleOffer.kind, orders.c.state != DONE)
        connection.execute(update(orders).where(*older).values(state=DONE, refused="superseded"))
        for device in devices:
            add(connection, device, BundleOffer(id=new_id(), bundle=manifest.version, sha256=digest), digest)
    return manifest.version
