"""The log of who saw, changed and was refused what. It holds ids, and never what names a patient."""

import re
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, insert, select

from hub.database import Database
from hub.programme.ids import SHORT_ID, starts_with
from hub.tables import access_log

COMMAND_LINE = "command line"
ERASED = "(erased)"


def note(connection: Connection, user: str, action: str, subject: str = "", once_in: float = 0) -> None:
    """With `once_in`, a repeat within that many seconds is left out, so that nobody can flood the log."""
    now, columns = time.time(), access_log.c
    repeat = select(columns.n).where(columns.user == user, columns.action == action, columns.at > now - once_in)
    if not (once_in and connection.scalar(repeat.limit(1))):
        connection.execute(insert(access_log).values(at=now, user=user, action=action, subject=subject))


def record(database: Database, user: str, action: str, subject: str = "", once_in: float = 0) -> None:
    """`note`, in a transaction of its own."""
    with database.write() as connection:
        note(connection, user, action, subject, once_in)


def actions(database: Database) -> list[str]:
    """Each kind of line, found by hopping along the index: DISTINCT would read every line."""
    found: list[str] = []
    first = select(access_log.c.action).order_by(access_log.c.action).limit(1)
    with database.engine.connect() as connection:
        while action := connection.scalar(first.where(access_log.c.action > (found[-1] if found else ""))):
            found.append(action)
    return found


def about(typed: str) -> ColumnElement[bool]:
    """Lines whose subject is this id, whole or shortened, or holds this text."""
    if re.fullmatch(SHORT_ID, typed.lower()):
        return starts_with(access_log.c.subject, typed.lower())
    return access_log.c.subject.icontains(typed, autoescape=True)


def entries(database: Database, conditions: list[Any], limit: int) -> Sequence[Any]:
    return database.all(select(access_log).where(*conditions).order_by(access_log.c.n.desc()).limit(limit))
