"""The hub's web application, with its login."""

from typing import Annotated

from fastapi import APIRouter, FastAPI, Form, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from sqlalchemy import literal, select
from starlette.exceptions import HTTPException

from appliance.common.serving import new_web_app
from hub import accounts
from hub.database import Database
from hub.web import api, doctor, manager
from hub.web.access import COOKIE, Db, Person, render

_MAX_BODY = 1024 * 1024
router = APIRouter()


@router.get("/health")
def health(database: Db) -> dict[str, bool]:
    database.one(select(literal(1)))
    return {"ok": True}


@router.get("/login")
def login_page() -> Response:
    return render("login.html", None)


@router.post("/login")
def log_in(request: Request, database: Db, name: Annotated[str, Form()], password: Annotated[str, Form()]) -> Response:
    try:
        token = accounts.log_in(database, name, password, request.client.host if request.client else "")
    except accounts.TooManyAttempts:
        return render("login.html", None, 429, problem="Too many attempts. Wait 15 minutes.")
    if token is None:
        return render("login.html", None, 401, problem="Wrong name or password.")
    response = RedirectResponse("/", 303)
    response.set_cookie(
        COOKIE, token, accounts.SESSION_SECONDS, httponly=True, samesite="strict", secure=request.url.scheme == "https"
    )
    return response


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
        error = HTTPException(422, f"{problem['loc'][-1]}: {problem['msg']}")
    assert isinstance(error, HTTPException)
    if error.status_code < 400 or request.url.path.startswith("/api/"):
        return await http_exception_handler(request, error)
    return render("problem.html", None, error.status_code, problem=error.detail)


def create_app(database: Database) -> FastAPI:
    app = new_web_app("hub.web", _MAX_BODY)
    app.state.database = database
    for routes in (router, api.router, doctor.router, manager.router):
        app.include_router(routes)
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app
