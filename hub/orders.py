"""What the hub has to tell appliances. Each order is repeated until its appliance acknowledges it."""

import hashlib
import io
import secrets

from sqlalchemy import Connection, insert, select, update

from appliance.common.errors import UserError
from appliance.common.files import write_durably
from appliance.protocol.messages import BundleOffer, Order
from appliance.protocol.signed_bundle import read_archive
from hub.database import Database
from hub.enrolment import role_of
from hub.tables import orders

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
    due = database.all(select(orders).where(orders.c.state == DUE).order_by(orders.c.n).limit(_AT_ONCE))
    if due:
        database.run(
            update(orders).where(orders.c.n.in_([row.n for row in due]), orders.c.state == DUE).values(state=PUBLISHED)
        )
    return [(row.device, row.kind, row.body) for row in due]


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
