"""People's logins, and the log of who saw and graded what."""

import hashlib
import re
import secrets
import threading
import time
from dataclasses import dataclass
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection, delete, insert, select

from appliance.common.errors import UserError
from hub import tables as t
from hub.database import Database, upsert

SESSION_SECONDS = 12 * 3600
_SHORTEST_PASSWORD = 12
_LOCKOUT_SECONDS = 15 * 60
_TRIES = {"user": 5, "address": 30}
_hasher = PasswordHasher()
_hashing = threading.Semaphore(2)  # each hash takes 64 MB


class TooManyAttempts(Exception):
    pass


@dataclass(frozen=True)
class User:
    name: str
    doctor: bool
    manager: bool
    csrf: str


def set_user(database: Database, name: str, password: str, doctor: bool, manager: bool) -> None:
    """Add a person, or give one a new password and roles. Their sessions end."""
    if not re.fullmatch(r"[\w.@-]{1,64}", name):
        raise UserError("a login name has up to 64 letters, digits, dots, hyphens and @ signs")
    if len(password) < _SHORTEST_PASSWORD:
        raise UserError(f"a password needs {_SHORTEST_PASSWORD} characters or more")
    name, values = name.lower(), {"password_hash": _hasher.hash(password), "doctor": doctor, "manager": manager}
    with database.write() as connection:
        connection.execute(
            upsert(connection, t.users)
            .values(name=name, **values)
            .on_conflict_do_update(index_elements=["name"], set_=values)
        )
        for table in (t.sessions, t.login_attempts):
            connection.execute(delete(table).where(table.c.user == name))


def remove_user(database: Database, name: str) -> None:
    if not database.run(delete(t.users).where(t.users.c.name == name.lower())):
        raise UserError(f"there is no user {name}")


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@cache
def _decoy() -> str:
    """Checked for an unknown name, so that the time taken does not tell which names exist."""
    return _hasher.hash(secrets.token_hex())


def log_in(database: Database, name: str, password: str, address: str) -> str | None:
    """A session's token, or None for a wrong name or password."""
    now, who = time.time(), {"user": name.strip().lower().replace("\0", "")[:64], "address": address}
    # The attempt is counted before it is checked, so that guesses sent together cannot pass the limit.
    with database.write() as connection:
        connection.execute(delete(t.login_attempts).where(t.login_attempts.c.at < now - _LOCKOUT_SECONDS))
        attempt = connection.scalar(insert(t.login_attempts).values(at=now, **who).returning(t.login_attempts.c.n))
    if any(
        len(database.all(select(t.login_attempts).where(t.login_attempts.c[key] == who[key]))) > limit
        for key, limit in _TRIES.items()
    ):
        database.run(delete(t.login_attempts).where(t.login_attempts.c.n == attempt))
        raise TooManyAttempts
    row = database.one(select(t.users).where(t.users.c.name == who["user"]))
    try:
        with _hashing:
            _hasher.verify(row.password_hash if row else _decoy(), password)
    except VerificationError:
        return None
    token = secrets.token_urlsafe(32)
    with database.write() as connection:
        connection.execute(delete(t.login_attempts).where(t.login_attempts.c.user == row.name))
        connection.execute(delete(t.sessions).where(t.sessions.c.expires < now))
        connection.execute(
            insert(t.sessions).values(
                token_hash=_digest(token), user=row.name, csrf=secrets.token_urlsafe(32), expires=now + SESSION_SECONDS
            )
        )
        note_access(connection, row.name, "logged in")
    return token


def log_out(database: Database, token: str) -> None:
    database.run(delete(t.sessions).where(t.sessions.c.token_hash == _digest(token)))


def user_of(database: Database, token: str) -> User | None:
    row = database.one(
        select(t.users.c.name, t.users.c.doctor, t.users.c.manager, t.sessions.c.csrf)
        .join(t.sessions, t.sessions.c.user == t.users.c.name)
        .where(t.sessions.c.token_hash == _digest(token), t.sessions.c.expires > time.time())
    )
    return User(*row) if row else None


def note_access(connection: Connection, user: str, action: str, subject: str = "") -> None:
    connection.execute(insert(t.access_log).values(at=time.time(), user=user, action=action, subject=subject))
