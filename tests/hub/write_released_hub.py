"""Fills a hub with version 0.1.0's own code: `test_upgrade.py` runs this inside a copy of that release."""

import sys
from datetime import UTC, datetime
from pathlib import Path

from appliance.messages import Ack, Identifiers, Status, Visit
from hub import accounts, backup, enrolment, erasure, grading, orders, service
from hub.config import HubConfig
from hub.database import Database
from tests.support.records import PASSWORD, STREAM, an_id, at_hub, verdict

database = Database(HubConfig(data_dir=sys.argv[1], database=sys.argv[2] or None))
service.new_epoch(database)
for name in ("clinic-a", "clinic-b", "clinic-c"):
    enrolment.enrol(database, name)
enrolment.revoke(database, "clinic-c")
for name in ("doctor", "gone"):
    accounts.set_user(database, name, PASSWORD, True, False)
    accounts.log_in(database, name, PASSWORD, "127.0.0.1")
accounts.remove_user(database, "gone")

when, source = datetime(2026, 3, 9, 10, tzinfo=UTC), {"device": "clinic-a", "stream": STREAM}
patients = [
    ("no_dr", "audit", "routine", "both_eyes_clear"),
    ("disputed", "disputed", "review", "awaiting_doctor"),
    ("disputed", "disputed", "review", "awaiting_doctor"),
    ("any_dr", None, "refer", "disease"),
    ("disputed", "disputed", "review", "awaiting_doctor"),
]
for n, (reason, why, outcome, because) in enumerate(patients):
    own = {"patient": an_id(f"patient {n}"), "visit": an_id(f"visit {n}"), "captured_at": when}
    own["identifiers"] = Identifiers(file=f"{n}.jpg", patient_id=f"MRN-{n}")
    at_hub(
        database,
        verdict(3 * n + 1, reason, why, **own),
        verdict(3 * n + 2, eye="right", **own),
        Visit(
            id=own["visit"],
            patient=own["patient"],
            revision=1,
            started_at=when,
            outcome=outcome,
            reason=because,
            message="",
            urgent=False,
            left=outcome,
            right="routine",
            photographs=2,
            verdicts=[an_id(3 * n + 1), an_id(3 * n + 2)],
            seq=3 * n + 3,
            **source,
        ),
    )
at_hub(database, verdict(16, "damaged", scores=None, grade=None), verdict(17, archive=True), verdict(20))
at_hub(database, Status(online=True, bundle="test", **source), verdict("b", device="clinic-c", seq=1))
grading.save_grade(database, an_id(1), "doctor", 2, False, "", None)
grading.save_grade(database, an_id(4), "doctor", 0, False, "", None)
grading.save_grade(database, an_id(4), "doctor", 3, True, "A second look", 2)
grading.save_grade(database, an_id(13), "doctor", 1, False, "", None)
with database.write() as connection:
    accounts.note_access(connection, "manager", "searched results", f"device=clinic-a&id={an_id('patient 4')}")
erasure.erase_patient(database, an_id("patient 4"))
order = next(body for _, kind, body in orders.take_due(database) if kind == "erase")
at_hub(database, Ack(order=order.split('"id":"')[1][:32], seq=18, **source))
with Path(sys.argv[3]).open("wb") as out:
    backup.back_up(database, out)
