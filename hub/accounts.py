"""People's logins, and programs' tokens."""

import hashlib
import hmac
import re
import secrets
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, insert, select

from appliance.common.errors import UserError
from hub import log
from hub import tables as t
from hub.database import Database, put

SESSION_SECONDS = 12 * 3600
Scope = Literal["records", "metrics"]
_SHORTEST_PASSWORD = 12
_LOCKOUT_SECONDS = 15 * 60
_TRIES_FOR_A_NAME, _TRIES_FOR_ALL = 5, 30  # from one place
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


@dataclass(frozen=True)
class Login:
    token: str
    browser: str  # shown at a later login, it proves that this browser has known the password


def _checked(name: str) -> str:
    if not re.fullmatch(r"[\w.@-]{1,64}", name):
        raise UserError("a login name has up to 64 letters, digits, dots, hyphens and @ signs")
    return name.lower()


def roles(doctor: bool, manager: bool) -> str:
    return " and ".join(["doctor"] * doctor + ["manager"] * manager)


def set_user(database: Database, name: str, password: str, doctor: bool = False, manager: bool = False) -> str:
    """Add a person, or give one a new password, which ends their sessions. Returns their roles in words.

    With no role given, they keep the ones they have. Only a new person becomes a doctor by default.
    """
    name = _checked(name)
    if len(password) < _SHORTEST_PASSWORD:
        raise UserError(f"a password needs {_SHORTEST_PASSWORD} characters or more")
    hashed = _hasher.hash(password)
    with database.write() as connection:
        before = connection.execute(select(t.users).where(t.users.c.name == name)).first()
        if not (doctor or manager):
            doctor, manager = (before.doctor, before.manager) if before else (True, False)
        put(connection, t.users, [{"name": name, "password_hash": hashed, "doctor": doctor, "manager": manager}])
        for table in (t.sessions, t.login_attempts):
            connection.execute(delete(table).where(table.c.user == name))
        action = "reset an account" if before else "added an account"
        log.note(connection, log.COMMAND_LINE, action, f"{name}, {roles(doctor, manager)}")
    return roles(doctor, manager)


def list_users(database: Database) -> Sequence[Any]:
    return database.all(select(t.users).order_by(t.users.c.name))


def remove(database: Database, kind: Literal["user", "token"], name: str) -> None:
    table, action = {"user": (t.users, "removed an account"), "token": (t.tokens, "removed a token")}[kind]
    with database.write() as connection:
        if not connection.execute(delete(table).filter_by(name=name.lower())).rowcount:
            raise UserError(f"there is no {kind} {name}")
        log.note(connection, log.COMMAND_LINE, action, name.lower())


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@cache
def _decoy() -> str:
    """Checked for an unknown name, so that the time taken does not tell which names exist."""
    return _hasher.hash(secrets.token_hex())


def _count_attempt(database: Database, name: str, place: str) -> None:
    """Before it is checked, so that guesses sent together cannot pass the limit."""
    now, attempts = time.time(), t.login_attempts.c
    with database.write() as connection:
        connection.execute(delete(t.login_attempts).where(attempts.at < now - _LOCKOUT_SECONDS))
        own = connection.scalar(insert(t.login_attempts).values(at=now, user=name, address=place).returning(attempts.n))
    names = [row.user for row in database.all(select(attempts.user).where(attempts.address == place))]
    if names.count(name) > _TRIES_FOR_A_NAME or len(names) > _TRIES_FOR_ALL:
        database.run(delete(t.login_attempts).where(attempts.n == own))
        raise TooManyAttempts


def log_in(database: Database, name: str, password: str, address: str, browser: str = "") -> Login | None:
    """None for a wrong name or password.

    Wrong passwords shut out the place that they came from, never the name. A browser that has logged in before
    is a place of its own, so a stranger behind the same router or proxy does not shut it out either.
    """
    name = name.strip().lower().replace("\0", "")[:64]
    row = database.one(select(t.users).where(t.users.c.name == name))
    hashed = row.password_hash if row else _decoy()
    proof = hmac.new(hashed.encode(), b"browser", "sha256").hexdigest()
    place = _digest(proof) if hmac.compare_digest(browser.encode(), proof.encode()) else address
    # What is typed for an unknown name may be a password, or a patient's number.
    counted, logged = (name, name) if row else (_digest(proof + name), "unknown name")
    try:
        _count_attempt(database, counted, place)
        with _hashing:
            _hasher.verify(hashed, password)
    except TooManyAttempts:
        log.record(database, logged, "was shut out", f"from {address}", once_in=_LOCKOUT_SECONDS)
        raise
    except VerificationError:
        log.record(database, logged, "failed to log in", f"from {address}")
        return None
    token, now = secrets.token_urlsafe(32), time.time()
    with database.write() as connection:
        connection.execute(delete(t.login_attempts).filter_by(user=name, address=place))
        connection.execute(delete(t.sessions).where(t.sessions.c.expires < now))
        connection.execute(
            insert(t.sessions).values(
                token_hash=_digest(token), user=name, csrf=secrets.token_urlsafe(32), expires=now + SESSION_SECONDS
            )
        )
        log.note(connection, name, "logged in")
    return Login(token, proof)


def log_out(database: Database, token: str) -> None:
    database.run(delete(t.sessions).where(t.sessions.c.token_hash == _digest(token)))


def user_of(database: Database, token: str) -> User | None:
    row = database.one(
        select(t.users.c.name, t.users.c.doctor, t.users.c.manager, t.sessions.c.csrf)
        .join(t.sessions, t.sessions.c.user == t.users.c.name)
        .where(t.sessions.c.token_hash == _digest(token), t.sessions.c.expires > time.time())
    )
    return User(*row) if row else None


def set_token(database: Database, name: str, scope: Scope) -> str:
    """Returns the token, which is kept only as a hash. It replaces any other of that name."""
    name, token = _checked(name), secrets.token_urlsafe(32)
    with database.write() as connection:
        put(connection, t.tokens, [{"name": name, "token_hash": _digest(token), "scope": scope}])
        log.note(connection, log.COMMAND_LINE, "made a token", f"{name}, {scope}")
    return token


def list_tokens(database: Database) -> Sequence[Any]:
    return database.all(select(t.tokens).order_by(t.tokens.c.name))


def bearer_of(database: Database, token: str, scope: Scope) -> str | None:
    row = database.one(select(t.tokens.c.name).filter_by(token_hash=_digest(token), scope=scope))
    return row and str(row.name)
