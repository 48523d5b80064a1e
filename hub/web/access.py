"""Who is asking: the dependencies that every route but login and health goes through."""

import secrets
import time
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, HTTPException, Path, Request
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBasic, HTTPBasicCredentials, HTTPBearer

from appliance.common.serving import templates
from hub import accounts, enrolment, log
from hub.accounts import Scope, User
from hub.database import Database
from hub.programme import words
from hub.programme.periods import ago, duration, local

COOKIE = "fundusbox_session"
CaseId = Annotated[str, Path(pattern=r"^[0-9a-f]{32}$")]
_LOGGED_EVERY = 60  # seconds, for a refusal that anyone can repeat
_pages = templates("hub.web")
_pages.filters |= {
    "ago": ago,
    "duration": duration,
    "when": lambda moment, zone: f"{local(moment, zone):%Y-%m-%d %H:%M}",
    "reason": words.reason,
}


def render(template: str, user: User | None, status_code: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_pages.get_template(template).render(user=user, now=time.time(), **values), status_code)


def wants_json(request: Request) -> bool:
    """A script or another program is asking, so a redirect or a page would be of no use."""
    return "json" in request.headers.get("accept", "") or request.url.path.startswith(("/api/", "/fhir/", "/metrics"))


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


Db = Annotated[Database, Depends(_database)]


def _session(request: Request, database: Db) -> User:
    if user := accounts.user_of(database, request.cookies.get(COOKIE, "")):
        request.state.user = user
        return user
    if wants_json(request):
        raise HTTPException(401, "Log in again.")
    here = f"{request.url.path}?{request.url.query}".rstrip("?")
    returns = request.method == "GET" and here != "/"
    raise HTTPException(303, "Log in.", {"Location": f"/login?{urlencode({'next': here})}" if returns else "/login"})


async def _person(request: Request, user: Annotated[User, Depends(_session)]) -> User:
    if request.method != "GET":
        given = request.headers.get("x-csrf-token") or str((await request.form()).get("csrf"))
        if not secrets.compare_digest(given.encode(), user.csrf.encode()):
            raise HTTPException(403, "This form is out of date. Load the page again.")
    return user


Person = Annotated[User, Depends(_person)]


def _refuse(database: Database, user: User, whose: str) -> HTTPException:
    log.record(database, user.name, "was refused a page", f"for {whose}", once_in=_LOGGED_EVERY)
    return HTTPException(403, f"This page is for {whose}.")


def _doctor(user: Person, database: Db) -> User:
    if not user.doctor:
        raise _refuse(database, user, "doctors")
    return user


def _manager(user: Person, database: Db) -> User:
    if not user.manager:
        raise _refuse(database, user, "the programme's managers")
    return user


def _appliance(request: Request, given: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())], database: Db) -> str:
    if (
        not enrolment.authenticate(database, given.username, given.password)
        or enrolment.role_of(database, given.username) != "appliance"
    ):
        log.record(database, "unknown appliance", "was refused", f"from {address_of(request)}", once_in=3600)
        raise HTTPException(401, "Not an enrolled appliance.")
    return given.username


def _bearer(scope: Scope) -> Callable[..., str]:
    def check(
        request: Request,
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
        database: Db,
    ) -> str:
        if name := given and accounts.bearer_of(database, given.credentials, scope):
            return f"token {name}"
        log.record(database, "unknown token", "was refused", f"{scope}, from {address_of(request)}", _LOGGED_EVERY)
        raise HTTPException(401, f"Send a token for {scope}.", {"WWW-Authenticate": "Bearer"})

    return check


Doctor = Annotated[User, Depends(_doctor)]
Manager = Annotated[User, Depends(_manager)]
Appliance = Annotated[str, Depends(_appliance)]
RecordSystem = Annotated[str, Depends(_bearer("records"))]
Monitor = Annotated[str, Depends(_bearer("metrics"))]


def note(database: Database, user: User, action: str, subject: str = "") -> None:
    log.record(database, user.name, action, subject)
