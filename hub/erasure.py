"""Erases verdicts and visits, and leaves tombstones so that no resend brings them back."""

from sqlalchemy import Connection, delete, select

from appliance.common.errors import UserError
from appliance.protocol.messages import Erase
from hub import orders
from hub import tables as t
from hub.database import Database, upsert


def forget(database: Database, connection: Connection, device: str, ids: list[str]) -> None:
    if not ids:
        return
    connection.execute(
        upsert(connection, t.erased).on_conflict_do_nothing(), [{"device": device, "id": one} for one in ids]
    )
    for table in (t.verdicts, t.visits):
        connection.execute(delete(table).where(table.c.device == device, table.c.id.in_(ids)))
    sent = connection.scalars(
        delete(t.cases).where(t.cases.c.device == device, t.cases.c.id.in_(ids)).returning(t.cases.c.id)
    ).all()
    for column in (t.grades.c.verdict, t.audits.c.verdict, t.orders.c.subject):
        connection.execute(delete(column.table).where(column.in_(sent)))
    for verdict in sent:
        for path in database.image_path(verdict).parent.glob(f"{verdict}.*"):
            path.unlink(missing_ok=True)


def erase_patient(database: Database, patient: str) -> int:
    """By pseudonym. The appliance is ordered to do the same. Returns how many verdicts there were."""
    with database.write() as connection:
        verdicts, visits = (
            connection.execute(select(table.c.device, table.c.id).where(table.c.patient == patient)).all()
            for table in (t.verdicts, t.visits)
        )
        if not verdicts:
            raise UserError(f"no patient has the pseudonym {patient!r}")
        for device in {row.device for row in verdicts}:
            forget(database, connection, device, [row.id for row in (*verdicts, *visits) if row.device == device])
            orders.add(connection, device, Erase(id=orders.new_id(), patient=patient), patient)
    return len(verdicts)
