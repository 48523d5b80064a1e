"""Sends each event that needs a person once, through Apprise. No patient is in any of them."""

import hashlib
import logging
import threading

from apprise import Apprise, NotifyFormat, NotifyType
from sqlalchemy import delete, select

from appliance.common.errors import UserError
from hub import tables as t
from hub.config import HubConfig
from hub.database import Database, in_parts, upsert
from hub.programme import attention, sites
from hub.programme.attention import Event

log = logging.getLogger(__name__)
_EVERY = 60  # seconds; it is also the time that appliances get to return after the hub starts
_LISTED = 30


def channels(config: HubConfig) -> dict[str, Apprise]:
    """Each by a digest of its URL, which may hold a password."""
    found = {}
    for number, url in enumerate(config.notify.urls, 1):
        if not (channel := Apprise()).add(url):
            raise UserError(f"notify.urls: Apprise does not understand address {number}")
        found[hashlib.sha256(url.encode()).hexdigest()[:16]] = channel
    return found


def send(config: HubConfig, channel: Apprise, title: str, lines: list[str]) -> bool:
    body = "\n".join([*lines, f"{config.public.url or config.web.address('http')}/programme"])
    return bool(
        channel.notify(body, f"fundusbox: {title}", notify_type=NotifyType.WARNING, body_format=NotifyFormat.TEXT)
    )


def _lines(events: list[Event]) -> list[str]:
    lines = [f"{event.clinic}: {event.text}" if event.clinic else event.text for event in events[:_LISTED]]
    return lines + [f"And {len(events) - _LISTED} more."] * (len(events) > _LISTED)


def notify(database: Database, to: dict[str, Apprise]) -> None:
    """An event that ends and begins again is sent again. So is one that did not get through."""
    events = [one for one in attention.events(database, sites.sites(database)) if one.kind != "never"]
    holding = {f"{name} {event.key}" for name in to for event in events}
    sent = {row.event for row in database.all(select(t.notified))}
    _forget(database, sent - holding)
    for name, channel in to.items():
        new = {key: event for event in events if (key := f"{name} {event.key}") not in sent}
        if not new:
            continue
        with database.write() as connection:  # of several hub processes, one gets each event
            claim = upsert(connection, t.notified).on_conflict_do_nothing().returning(t.notified.c.event)
            own = set(connection.scalars(claim, [{"event": key} for key in new]))
        fresh = [event for key, event in new.items() if key in own]
        title = ", ".join(dict.fromkeys(attention.KINDS[event.kind].lower() for event in fresh))
        if fresh and not send(database.config, channel, title, _lines(fresh)):
            log.warning("A notification did not get through. It will be tried again.")
            _forget(database, own)


def _forget(database: Database, keys: set[str]) -> None:
    for part in in_parts(keys):
        database.run(delete(t.notified).where(t.notified.c.event.in_(part)))


def keep_notifying(database: Database, to: dict[str, Apprise], stop: threading.Event) -> None:
    while not stop.wait(_EVERY):
        try:
            notify(database, to)
        except Exception:  # the database may be away for a while
            log.exception("Notifications were not sent")
