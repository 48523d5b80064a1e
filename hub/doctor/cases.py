"""Keeps `cases` true to what clinics send. Ingest and erasure call these, with the clinic locked."""

from typing import Any

from sqlalchemy import Connection, delete, select, update

from appliance.common.times import DAY
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import Outcome, Priority, WhySent
from hub.database import Database, upsert
from hub.doctor import notices
from hub.doctor.tables import cases, grades
from hub.tables import verdicts

URGENT, AWAITED, NOBODY_WAITS = range(3)  # ranks in the worklist


def _is_retaken(connection: Connection, verdict: Verdict) -> bool:
    """Whether it follows a photograph that a doctor wanted taken again. The patient then waits for the answer."""
    earlier, new = verdicts.alias(), verdicts.alias()
    asked = (
        select(earlier.c.id)
        .join(cases, cases.c.id == earlier.c.id)
        .join(grades, grades.c.n == cases.c.grade)
        .join(new, new.c.id == verdict.id)
        .where(earlier.c.patient == new.c.patient, earlier.c.n < new.c.n, grades.c.retake)
    )
    return connection.scalar(asked.limit(1)) is not None


def _row(connection: Connection, verdict: Verdict, captured: float) -> dict[str, Any]:
    sent = verdict.sent
    assert sent
    retaken = sent.why == WhySent.REQUESTED and _is_retaken(connection, verdict)
    awaited = retaken or (verdict.outcome == Outcome.REVIEW and not verdict.archive)
    urgent = awaited and verdict.priority == Priority.URGENT
    return {
        "id": verdict.id,
        "device": verdict.device,
        "visit": verdict.visit or verdict.id,
        "eye": verdict.eye.value,
        "why": sent.why.value,
        "image_sha256": sent.image_sha256,
        "image_bytes": sent.image_bytes,
        "rank": URGENT if urgent else AWAITED if awaited or sent.why == WhySent.REQUESTED else NOBODY_WAITS,
        "captured": captured,
        "due": captured + sent.due_days * DAY if awaited else None,
    }


def add(connection: Connection, sent: list[tuple[Verdict, float]]) -> None:
    """Verdicts whose photographs are on their way, each with its time of capture. A repeat changes nothing,
    but that an image which is still awaited may have been made again."""
    statement = upsert(connection, cases)
    image = {name: statement.excluded[name] for name in ("image_sha256", "image_bytes")}
    connection.execute(
        statement.on_conflict_do_update(index_elements=["id"], set_=image, where=~cases.c.has_image),
        [_row(connection, *one) for one in sent],
    )


def refile(connection: Connection, verdict: Verdict, withdrawn: bool, tell: bool = True) -> None:
    own = cases.c.id == verdict.id
    before = connection.execute(
        select(cases.c.visit, grades.c.doctor).outerjoin(grades, grades.c.n == cases.c.grade).where(own)
    ).first()
    visit = verdict.visit or verdict.id
    connection.execute(update(cases).where(own).values(visit=visit, eye=verdict.eye.value, withdrawn=withdrawn))
    # The grade goes with the photograph, but the doctor gave it while looking at somebody else's other photographs.
    if tell and before and before.doctor and before.visit not in (visit, verdict.id) and not withdrawn:
        text = "The clinic has moved a photograph that you graded to this visit. Check that your grade and note hold."
        notices.add(connection, before.doctor, verdict.id, text)


def forget(database: Database, connection: Connection, device: str, ids: list[str]) -> None:
    """Grades and notices go with their case."""
    gone = connection.scalars(delete(cases).where(cases.c.device == device, cases.c.id.in_(ids)).returning(cases.c.id))
    for verdict in gone.all():
        for path in database.image_path(verdict).parent.glob(f"{verdict}.*"):
            path.unlink(missing_ok=True)
