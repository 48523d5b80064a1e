"""Stores a batch of appliances' messages in one transaction, each exactly once, and gives the receipts."""

import logging
import time
from collections import Counter, defaultdict
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection, bindparam, insert, select, update

from appliance.common.errors import first_problem
from appliance.common.mqtt import Received
from appliance.common.times import DAY, EARLIEST_PLAUSIBLE
from appliance.protocol.messages import (
    FROM_APPLIANCE,
    MAX_MESSAGE_BYTES,
    Ack,
    BundleOffer,
    Erased,
    Receipt,
    Sequenced,
    Status,
    Verdict,
    Visit,
)
from appliance.protocol.vocabulary import Outcome, Priority
from hub import erasure, orders
from hub import tables as t
from hub.database import Database, upsert

log = logging.getLogger(__name__)
_MOST_AHEAD = 20_000  # past this, messages are still stored, and counted when they come again


def parse(received: Received, device: str, kind: str) -> Sequenced | Status:
    """Raises ValueError with the reason. The broker vouches for the topic, so the payload must agree with it."""
    if len(received.payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"over the limit of {MAX_MESSAGE_BYTES} bytes")
    try:
        message = FROM_APPLIANCE[kind].model_validate_json(received.payload)
    except ValidationError as error:
        raise ValueError(first_problem(error)) from error
    if message.device != device:
        raise ValueError("device: it is not the topic's")
    if isinstance(message, Sequenced) and not (message.stream and message.seq):
        raise ValueError("stream and seq are required")
    return message


def store_batch(database: Database, batch: list[Received]) -> list[tuple[str, Receipt]]:
    addressed = [(received, levels[1], levels[2]) for received in batch for levels in [received.topic.split("/")]]
    with database.write() as connection:
        # Locking each sender's row, in order, lets several hub processes work side by side.
        senders = t.appliances.c.name.in_({device for _, device, _ in addressed})
        enrolled = set(
            connection.scalars(
                select(t.appliances.c.name)
                .where(senders, ~t.appliances.c.revoked, ~t.appliances.c.observer)
                .order_by(t.appliances.c.name)
                .with_for_update()
            )
        )
        by_kind: dict[type, list[Any]] = defaultdict(list)
        refused = {}
        for received, device, kind in addressed:
            try:
                if device not in enrolled:
                    log.warning("Refused a message from %r, which is not enrolled", device)
                elif received.payload:  # an empty one only clears a retained message
                    message = parse(received, device, kind)
                    by_kind[type(message)].append(message)
            except ValueError as reason:
                refused[device, kind] = str(reason).replace("\0", "")[:300]
        _note_refusals(connection, refused)
        receipts = _advance_streams(connection, [message for messages in by_kind.values() for message in messages])
        for gone in by_kind[Erased]:
            erasure.forget(database, connection, gone.device, gone.ids)
        subjects = {(message.device, message.id) for message in by_kind[Verdict] + by_kind[Visit]}
        erased = set(
            map(
                tuple,
                connection.execute(
                    select(t.erased).where(
                        t.erased.c.device.in_(enrolled), t.erased.c.id.in_({own for _, own in subjects})
                    )
                ),
            )
        )
        _store_verdicts(
            connection, [verdict for verdict in by_kind[Verdict] if (verdict.device, verdict.id) not in erased]
        )
        _store_visits(connection, [visit for visit in by_kind[Visit] if (visit.device, visit.id) not in erased])
        for ack in by_kind[Ack]:
            connection.execute(
                update(t.orders)
                .where(t.orders.c.id == ack.order, t.orders.c.device == ack.device)
                .values(state=orders.DONE, refused=ack.refused)
            )
        _store_statuses(connection, by_kind[Status])
    return receipts


def _note_refusals(connection: Connection, refused: dict[tuple[str, str], str]) -> None:
    for (device, kind), reason in refused.items():
        log.warning("Refused a %s message from %s: %r", kind, device, reason)
        values = {"at": time.time(), "reason": reason}
        connection.execute(
            upsert(connection, t.refusals)
            .values(device=device, kind=kind, **values)
            .on_conflict_do_update(index_elements=["device", "kind"], set_=values)
        )


def _advance_streams(connection: Connection, messages: list[Sequenced | Status]) -> list[tuple[str, Receipt]]:
    arrived: dict[tuple[Any, Any], set[int]] = defaultdict(set)
    for message in messages:
        if message.stream:
            arrived[message.device, message.stream].update([message.seq or 0] if isinstance(message, Sequenced) else [])
    if not arrived:
        return []
    known = {
        (row.device, row.stream): row
        for row in connection.execute(
            select(t.streams).where(t.streams.c.device.in_({device for device, _ in arrived}))
        )
    }
    rows = []
    for (device, stream), seqs in arrived.items():
        before = known.get((device, stream))
        stored, ahead = (before.stored, seqs.union(before.ahead)) if before else (0, seqs)
        while stored + 1 in ahead:
            stored += 1
        rows.append(
            {
                "device": device,
                "stream": stream,
                "stored": stored,
                "ahead": sorted(seq for seq in ahead if seq > stored)[:_MOST_AHEAD],
            }
        )
    # An appliance that was put back from a backup has forgotten the grades that came since.
    restored = {device for device, _ in arrived.keys() - known.keys()} & {device for device, _ in known}
    if restored:
        connection.execute(
            update(t.orders)
            .where(t.orders.c.device.in_(restored), t.orders.c.kind != BundleOffer.kind)
            .values(state=orders.DUE)
        )
    statement = upsert(connection, t.streams)
    connection.execute(
        statement.on_conflict_do_update(
            index_elements=["device", "stream"], set_={key: statement.excluded[key] for key in ("stored", "ahead")}
        ),
        rows,
    )
    connection.execute(
        update(t.appliances)
        .where(t.appliances.c.name.in_({device for device, _ in arrived}))
        .values(last_seen=time.time())
    )
    epoch = connection.scalar(select(t.meta.c.value).where(t.meta.c.key == "epoch"))
    return [(row["device"], Receipt(stream=row["stream"], stored=row["stored"], epoch=epoch)) for row in rows]


def _captured(verdict: Verdict, now: float) -> float:
    """The camera's time, unless its clock is plainly wrong."""
    stated = verdict.captured_at.timestamp() if verdict.captured_at else now
    return stated if (verdict.archive or stated >= EARLIEST_PLAUSIBLE) and stated <= now + DAY else now


def _store_verdicts(connection: Connection, verdicts: list[Verdict]) -> None:
    if not verdicts:
        return
    now, by_id = time.time(), {verdict.id: verdict for verdict in verdicts}
    rows = [
        {
            "id": one.id,
            "device": one.device,
            "patient": one.patient,
            "outcome": one.outcome,
            "captured": _captured(one, now),
            "body": one.model_dump_json(),
        }
        for one in by_id.values()
    ]
    new = connection.execute(
        upsert(connection, t.verdicts).on_conflict_do_nothing().returning(t.verdicts.c.id, t.verdicts.c.captured), rows
    ).all()
    counts: dict[tuple[Any, int], Counter[str]] = defaultdict(Counter)
    cases = []
    for own, captured in new:
        verdict = by_id[own]
        if not (verdict.archive or verdict.twin_of):
            counts[verdict.device, int(captured // DAY)][verdict.outcome] += 1
        if sent := verdict.sent:
            awaited = verdict.outcome == Outcome.REVIEW and not verdict.archive
            cases.append(
                verdict.model_dump(include={"id", "device", "visit", "eye", "outcome"})
                | sent.model_dump(include={"why", "image_sha256", "image_bytes"})
                | {"rank": int(verdict.priority != Priority.URGENT) if awaited else 2, "captured": captured}
                | {"due": captured + sent.due_days * DAY if awaited else None}
            )
    if cases:
        connection.execute(insert(t.cases), cases)
    if counts:
        statement = upsert(connection, t.daily)
        summed = {outcome.value: t.daily.c[outcome] + statement.excluded[outcome] for outcome in Outcome}
        tallies = [
            {"device": device, "day": day} | {outcome.value: own[outcome] for outcome in Outcome}
            for (device, day), own in counts.items()
        ]
        connection.execute(statement.on_conflict_do_update(index_elements=["device", "day"], set_=summed), tallies)


def _store_visits(connection: Connection, visits: list[Visit]) -> None:
    latest = {(visit.device, visit.id): visit for visit in sorted(visits, key=lambda visit: visit.revision)}
    if latest:
        statement = upsert(connection, t.visits)
        newer = (statement.excluded.revision > t.visits.c.revision) | (statement.excluded.stream != t.visits.c.stream)
        rows = [
            visit.model_dump(include={"device", "id", "stream", "patient", "revision"})
            | {"body": visit.model_dump_json()}
            for visit in latest.values()
        ]
        connection.execute(
            statement.on_conflict_do_update(
                index_elements=["device", "id"],
                set_={key: statement.excluded[key] for key in ("stream", "revision", "body")},
                where=newer,
            ),
            rows,
        )


def _store_statuses(connection: Connection, statuses: list[Status]) -> None:
    if not statuses:
        return
    online = {status.device: status for status in statuses if status.online}
    offline = {device for device, status in {status.device: status for status in statuses}.items() if not status.online}
    # A last will has no figures, so the last ones known are kept.
    for row in connection.execute(
        select(t.appliances).where(t.appliances.c.name.in_(offline - online.keys()), t.appliances.c.status.is_not(None))
    ):
        online[row.name] = Status.model_validate_json(row.status)
    rows = [
        {"device": device, "body": status.model_copy(update={"online": device not in offline}).model_dump_json()}
        for device, status in online.items()
    ]
    if rows:
        connection.execute(
            update(t.appliances).where(t.appliances.c.name == bindparam("device")).values(status=bindparam("body")),
            rows,
        )
    connection.execute(
        update(t.orders)
        .where(t.orders.c.state == orders.PUBLISHED, t.orders.c.device.in_(online.keys() - offline))
        .values(state=orders.DUE)
    )
