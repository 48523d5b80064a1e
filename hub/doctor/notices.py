"""What a doctor must be told after a save: that it was replaced, or that the clinic could not take all of it."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from hub.database import Database
from hub.doctor.tables import cases, notices


def add(connection: Connection, doctor: str, verdict: str, text: str) -> None:
    connection.execute(insert(notices).values(doctor=doctor, verdict=verdict, text=text))


def of(database: Database, doctor: str) -> Sequence[Any]:
    return database.all(
        select(notices.c.n, notices.c.text, cases.c.device, cases.c.visit)
        .join(cases, cases.c.id == notices.c.verdict)
        .where(notices.c.doctor == doctor)
        .order_by(notices.c.n)
    )


def dismiss(database: Database, doctor: str, n: int) -> None:
    database.run(delete(notices).where(notices.c.doctor == doctor, notices.c.n == n))
