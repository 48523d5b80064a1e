"""Made-up messages, for tests of what comes after screening."""

import hashlib
from datetime import UTC, datetime

import numpy as np
from sqlalchemy import text

from appliance.common.mqtt import Received
from appliance.config import Config
from appliance.protocol.messages import Review, Sent, Verdict, topic
from appliance.protocol.vocabulary import MESSAGE_OF, OUTCOME_OF, Reason
from appliance.store import spool
from deploy.synthetic import jpeg
from hub import ingest
from hub.doctor import uploads

STREAM = "5" * 32
PASSWORD = "a password for tests"
IMAGE = jpeg(np.random.default_rng(0).integers(0, 255, (300, 400, 3), np.uint8))


def an_id(number):
    return hashlib.md5(str(number).encode()).hexdigest()


def verdict(number=1, reason="no_dr", why=None, image=IMAGE, **fields):
    sent = why and Sent(
        why=why,
        chance=0.05 if why == "audit" else 1,
        due_days=14,
        image_sha256=hashlib.sha256(image).hexdigest(),
        image_bytes=len(image),
    )
    defaults = {
        "id": an_id(number),
        "sha256": 2 * an_id(number),
        "outcome": OUTCOME_OF[Reason(reason)],
        "reason": reason,
        "message": MESSAGE_OF[Reason(reason)],
        "scores": {"any_dr": 0.2, "referable": 0.1, "quality": 0.9},
        "grade": 0,
        "eye": "left",
        "view": "macula",
        "bundle": "test",
        "timing_ms": 1,
        "captured_at": datetime.now(UTC),
        "device": "clinic-a",
        "stream": STREAM,
        "seq": number,
        "sent": sent,
    }
    return Verdict(**defaults | fields)


def review(number=1, grade=0, oedema=False, **fields):
    defaults = {
        "id": an_id(f"review {number} {grade}"),
        "verdict": an_id(number),
        "note": "",
        "doctor": "doctor",
        "graded_at": datetime.now(UTC),
    }
    return Review(grade=grade, oedema=oedema, **defaults | fields)


def received(message):
    return Received(topic(message.device, message.kind), message.model_dump_json().encode())


def config(folder, hub=False, **settings):
    (folder / "camera").mkdir(exist_ok=True)
    (folder / "secret").write_text("secret")
    base = {
        "device": "clinic-a",
        "state_dir": "state",
        "camera": {"folder": "camera"} | settings.pop("camera", {}),
        "mqtt": {"url": "mqtt://127.0.0.1:1"},
    }
    if hub:
        base |= {"secret_file": "secret", "hub": {"url": "http://127.0.0.1:1"} | (hub if isinstance(hub, dict) else {})}
    return Config.model_validate(base | settings, context=folder)


def at_hub(database, *verdicts):
    """Store the verdicts, and the images that they announce."""
    receipts = ingest.store_batch(database, list(map(received, verdicts)))
    for one in verdicts:
        if getattr(one, "sent", None) and (case := uploads.case_of(database, one.device, one.id)):
            uploads.append(database, case, 0, IMAGE)
    return {device: receipt.stored for device, receipt in receipts}


def column(database, sql):
    return [row[0] for row in database.all(text(sql))]


def upload_order(store):
    order = []
    while capture := spool.next_upload(store, order):
        order.append(capture)
    return order
