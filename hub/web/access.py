"""Who is asking: the dependencies that every route but login and health goes through."""

import secrets
import time
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Path, Request
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBasic, HTTPBasicCredentials

from appliance.common.serving import templates
from hub import accounts, enrolment
from hub.accounts import User
from hub.database import Database

COOKIE = "fundusbox_session"
CaseId = Annotated[str, Path(pattern=r"^[0-9a-f]{32}$")]
_pages = templates("hub.web")


def _ago(moment: float | None) -> str:
    if moment is None:
        return "never"
    minutes = max(0, time.time() - moment) / 60
    return (
        f"{minutes:.0f} min"
        if minutes < 120
        else f"{minutes / 60:.0f} hours"
        if minutes < 2880
        else f"{minutes / 1440:.0f} days"
    )


_pages.filters |= {"ago": _ago, "utc": lambda moment: f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M}"}


def render(template: str, user: User | None, status_code: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(_pages.get_template(template).render(user=user, now=time.time(), **values), status_code)


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


Db = Annotated[Database, Depends(_database)]


def _session(request: Request, database: Db) -> User:
    if user := accounts.user_of(database, request.cookies.get(COOKIE, "")):
        return user
    raise HTTPException(303, "Log in.", {"Location": "/login"})


async def _person(request: Request, user: Annotated[User, Depends(_session)]) -> User:
    if request.method != "GET" and not secrets.compare_digest(
        str((await request.form()).get("csrf")).encode(), user.csrf.encode()
    ):
        raise HTTPException(403, "This form is out of date. Load the page again.")
    return user


Person = Annotated[User, Depends(_person)]


async def _doctor(user: Person) -> User:
    if not user.doctor:
        raise HTTPException(403, "This page is for doctors.")
    return user


async def _manager(user: Person) -> User:
    if not user.manager:
        raise HTTPException(403, "This page is for the programme's managers.")
    return user


def _appliance(given: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())], database: Db) -> str:
    if (
        not enrolment.authenticate(database, given.username, given.password)
        or enrolment.role_of(database, given.username) != "appliance"
    ):
        raise HTTPException(401, "Not an enrolled appliance.")
    return given.username


Doctor = Annotated[User, Depends(_doctor)]
Manager = Annotated[User, Depends(_manager)]
Appliance = Annotated[str, Depends(_appliance)]


def note(database: Database, user: User, action: str, subject: str = "") -> None:
    with database.write() as connection:
        accounts.note_access(connection, user.name, action, subject)
