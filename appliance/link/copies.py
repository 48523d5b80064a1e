"""Learns from the hub's receipts that this disk was put back from a copy, or that a copy of it is running."""

from appliance.common.times import DAY
from appliance.protocol.messages import Receipt
from appliance.store import outbox
from appliance.store.database import Store

_ALARMS = {  # and for how long each rings
    "put_back": (
        "The state folder was put back from an older copy, or is a copy of another machine's. Doctors' grades come "
        "again by themselves; what the operator recorded since the copy does not.",
        3 * DAY,
    ),
    "name_shared": ("Two machines have used this appliance's name. Enrol one under a name of its own.", DAY),
}


def notice(store: Store, receipt: Receipt) -> bool:
    """True if a new stream has begun, in which everything is sent again."""
    put_back = not outbox.is_own_past(store, receipt)
    if not (put_back or receipt.shared):
        return False
    with store.transaction():
        store.set("put_back_at" if put_back else "name_shared_at", store.clock.now())
        if put_back or receipt.start_again:
            outbox.start_new_stream(store)
    return put_back or receipt.start_again


def alarms(store: Store) -> dict[str, str | None]:
    return {
        code: text if (since := store.get(f"{code}_at")) is not None and store.clock.now() - since < lasts else None
        for code, (text, lasts) in _ALARMS.items()
    }
