"""What ingest tells the doctors' side, inside its transaction and with the clinic locked."""

from sqlalchemy import Connection, delete, update

from appliance.common.times import DAY
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import Outcome, Priority
from hub import tables as t
from hub.database import Database, upsert


def add(connection: Connection, sent: list[tuple[Verdict, float]]) -> None:
    """Verdicts whose photographs are on their way, each with its capture time. One may come again."""
    rows = []
    for verdict, captured in sent:
        assert verdict.sent
        awaited = verdict.outcome == Outcome.REVIEW and not verdict.archive
        rows.append(
            verdict.model_dump(include={"id", "device", "visit", "eye", "outcome"})
            | verdict.sent.model_dump(include={"why", "image_sha256", "image_bytes"})
            | {"rank": int(verdict.priority != Priority.URGENT) if awaited else 2, "captured": captured}
            | {"due": captured + verdict.sent.due_days * DAY if awaited else None}
        )
    connection.execute(upsert(connection, t.cases).on_conflict_do_nothing(), rows)


def refile(connection: Connection, verdict: Verdict, withdrawn: bool) -> None:
    connection.execute(update(t.cases).where(t.cases.c.id == verdict.id).values(visit=verdict.visit, eye=verdict.eye))


def forget(database: Database, connection: Connection, device: str, ids: list[str]) -> None:
    sent = connection.scalars(
        delete(t.cases).where(t.cases.c.device == device, t.cases.c.id.in_(ids)).returning(t.cases.c.id)
    ).all()
    connection.execute(delete(t.grades).where(t.grades.c.verdict.in_(sent)))
    for verdict in sent:
        for path in database.image_path(verdict).parent.glob(f"{verdict}.*"):
            path.unlink(missing_ok=True)
