"""Appliances' answers to orders."""

from sqlalchemy import Connection, delete, select, update

from appliance.protocol.messages import Ack, BundleOffer, Erase, Withdrawal
from hub import log, orders
from hub import tables as t
from hub.database import among


def lost_grades(connection: Connection, acks: list[Ack]) -> list[Ack]:
    """Those that answer an order that this hub does not know, having been restored from before it."""
    ids = {ack.order for ack in acks}
    known = set(connection.scalars(select(t.orders.c.id).where(among(t.orders.c.id, ids)))) if ids else ids
    return [ack for ack in acks if ack.order not in known]


def store(connection: Connection, ack: Ack) -> str | None:
    """Returns the order's kind, if this settles it."""
    own = (t.orders.c.id == ack.order, t.orders.c.device == ack.device)
    if not (order := connection.execute(select(t.orders).where(*own)).first()):
        return None
    if order.kind == Erase.kind and not ack.refused:  # the order is the last place that holds the pseudonym
        connection.execute(delete(t.orders).where(*own))
        return Erase.kind
    answered_by = order.answered_by + str(ack.stream) * (ack.stream not in order.answered_by)
    if order.state == orders.DONE:
        connection.execute(update(t.orders).where(*own).values(answered_by=answered_by))
        return None
    connection.execute(
        update(t.orders).where(*own).values(state=orders.DONE, refused=ack.refused, answered_by=answered_by)
    )
    if order.kind == BundleOffer.kind:
        action = "refused a bundle" if ack.refused else "installed a bundle"
        log.note(connection, str(ack.device), action, ack.refused or "")
    if order.kind == Withdrawal.kind and ack.refused:
        log.note(connection, str(ack.device), "refused a withdrawal", ack.refused)
    return str(order.kind)
