"""The hub's web application, with its login."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Form, Query, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy import literal, select
from starlette.exceptions import HTTPException

from appliance.common.serving import new_web_app
from appliance.common.times import DAY
from hub import accounts
from hub.database import Database
from hub.web import api, cameras, doctor, manager, programs, results
from hub.web.access import COOKIE, Db, Person, address_of, render, wants_json

_MAX_BODY = 1024 * 1024
_BROWSER_COOKIE = "fundusbox_browser"
router = APIRouter()
ROUTERS = (router, api.router, doctor.router, manager.router, cameras.router, results.router, programs.router)


@router.get("/health")
def health(database: Db) -> dict[str, bool]:
    database.one(select(literal(1)))
    return {"ok": True}


def _local_path(target: str) -> str:
    """Where a login may lead: never to another site."""
    return target if re.fullmatch(r"/(?![/\\])[!-~]*", target) else "/"


@router.get("/login")
def login_page(target: Annotated[str, Query(alias="next")] = "/") -> Response:
    return render("login.html", None, target=_local_path(target))


@router.post("/login")
def log_in(
    request: Request,
    database: Db,
    name: Annotated[str, Form()],
    password: Annotated[str, Form()],
    target: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    known = request.cookies.get(_BROWSER_COOKIE, "")
    try:
        login = accounts.log_in(database, name, password, address_of(request), known)
        status, problem = 401, "Wrong name or password."
    except accounts.TooManyAttempts:
        login, status, problem = None, 429, "Too many attempts from here. Wait 15 minutes."
    if login is None:
        if wants_json(request):
            raise HTTPException(status, problem)
        return render("login.html", None, status, problem=problem, name=name, target=_local_path(target))
    user = accounts.user_of(database, login.token)
    response = (
        JSONResponse(session(user)) if user and wants_json(request) else RedirectResponse(_local_path(target), 303)
    )
    # Lax, so that a link in a mail finds its reader logged in. No GET changes a record.
    options: dict[str, Any] = {"httponly": True, "samesite": "lax", "secure": request.url.scheme == "https"}
    response.set_cookie(COOKIE, login.token, accounts.SESSION_SECONDS, **options)
    response.set_cookie(_BROWSER_COOKIE, login.browser, 365 * DAY, path="/login", **options)
    return response


@router.get("/session")
def session(user: Person) -> dict[str, str]:
    return {"name": user.name, "csrf": user.csrf}


@router.post("/logout")
def log_out(request: Request, database: Db, user: Person) -> Response:
    accounts.log_out(database, request.cookies[COOKIE])
    response = RedirectResponse("/login", 303, {"Clear-Site-Data": '"cache"'})
    response.delete_cookie(COOKIE)
    return response


@router.get("/")
def home(user: Person) -> Response:
    return RedirectResponse("/worklist" if user.doctor else "/programme", 303)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        where = "".join(f"{name}: " for name in problem["loc"][1:][-1:])
        error = HTTPException(422, where + problem["msg"].removeprefix("Value error, "))
    assert isinstance(error, HTTPException)
    if request.url.path.startswith("/fhir/"):
        return programs.operation_outcome(error.status_code, error.detail, error.headers)
    if error.status_code < 400 or wants_json(request):
        return await http_exception_handler(request, error)
    return render("problem.html", getattr(request.state, "user", None), error.status_code, problem=error.detail)


def create_app(database: Database) -> FastAPI:
    app = new_web_app("hub.web", _MAX_BODY)
    app.state.database = database
    for routes in ROUTERS:
        app.include_router(routes)
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app
