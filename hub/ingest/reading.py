"""Payloads to messages. One that this version cannot read is set aside for one that can."""

import logging
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import Connection, func, select

from appliance.common.errors import first_problem
from appliance.common.mqtt import Received
from appliance.protocol.messages import FROM_APPLIANCE, MAX_MESSAGE_BYTES, Id, Link, Sequenced, Status
from hub import log as access_log
from hub import tables as t
from hub.database import put
from hub.ingest.streams import Arrived

log = logging.getLogger(__name__)
_MOST_SET_ASIDE = 256 * 1024**2  # bytes for one clinic; past this a message gets no receipt, and waits there
_LOGGED_EVERY = 3600  # seconds, for one clinic and kind


class _Envelope(BaseModel):
    """What every sequenced message has, in every version."""

    device: str
    stream: Id
    seq: int = Field(ge=1, lt=2**63)
    link: Link = 0
    id: Any = None
    verdict: Any = None
    review: Any = None
    patient: Any = None


@dataclass
class Reading:
    again: bool = False  # of what was set aside. It has had its receipt, so none of it may be turned away
    by_kind: dict[type, list[Any]] = field(default_factory=lambda: defaultdict(list))
    statuses: list[tuple[Status, bool]] = field(default_factory=list)  # and whether it is fresh contact
    arrived: Arrived = field(default_factory=lambda: defaultdict(dict))
    unreadable: list[dict[str, Any]] = field(default_factory=list)
    refused: dict[tuple[str, str], str] = field(default_factory=dict)  # by device and kind

    def add(self, received: Received, device: str, kind: str) -> None:
        try:
            message = parse(received.payload, device, kind)
        except ValueError as reason:
            self.refused[device, kind] = str(reason).replace("\0", "")[:300]
            self._keep(received.payload, device, kind)
            return
        if isinstance(message, Status):
            self.statuses.append((message, message.online and not received.retained))
        else:
            self.by_kind[type(message)].append(message)
        if message.stream:
            self.arrived[device, message.stream].setdefault(getattr(message, "seq", 0), getattr(message, "link", 0))

    def _keep(self, payload: bytes, device: str, kind: str) -> None:
        if kind == Status.kind or len(payload) > MAX_MESSAGE_BYTES:
            return
        try:
            envelope = _Envelope.model_validate_json(payload)
        except ValidationError:
            return
        if envelope.device == device:
            graded = envelope.review.get("verdict") if isinstance(envelope.review, dict) else None
            names = {"subject": envelope.verdict or graded or envelope.id, "patient": envelope.patient}
            self.unreadable.append(
                envelope.model_dump(include={"device", "stream", "seq", "link"})
                | {"kind": kind, "payload": payload}
                | {key: name if isinstance(name, str) and name.isalnum() else None for key, name in names.items()}
            )


def parse(payload: bytes, device: str, kind: str) -> Sequenced | Status:
    """Raises ValueError with the reason. The broker vouches for the topic, so the payload must agree with it."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"over the limit of {MAX_MESSAGE_BYTES} bytes")
    try:
        message = FROM_APPLIANCE[kind].model_validate_json(payload)
    except ValidationError as error:
        raise ValueError(first_problem(error)) from error
    if message.device != device:
        raise ValueError("device: it is not the topic's")
    if isinstance(message, Sequenced) and not (message.stream and message.seq):
        raise ValueError("stream and seq are required")
    return message


def set_aside(connection: Connection, reading: Reading, erased: set[tuple[str, str]]) -> None:
    """Keep the unreadable messages, and count them as arrived, so that the receipt moves past them."""
    if not reading.unreadable:
        return
    sizes = select(t.set_aside.c.device, func.sum(func.length(t.set_aside.c.payload))).group_by(t.set_aside.c.device)
    full = {device for device, size in connection.execute(sizes) if size > _MOST_SET_ASIDE and not reading.again}
    taken = [row for row in reading.unreadable if row["device"] not in full]
    for row in taken:
        reading.arrived[row["device"], row["stream"]].setdefault(row["seq"], row.pop("link"))
    put(connection, t.set_aside, [row for row in taken if (row["device"], row["subject"]) not in erased])
    reading.unreadable.clear()


def note_refusals(connection: Connection, reading: Reading) -> None:
    for (device, kind), reason in reading.refused.items():
        log.warning("Refused a %s message from %s: %r", kind, device, reason)
        put(connection, t.refusals, [{"device": device, "kind": kind, "at": time.time(), "reason": reason}])
        access_log.note(connection, device, "had a message refused", f"{kind}: {reason}", once_in=_LOGGED_EVERY)
