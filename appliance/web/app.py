"""The operator's web application: who may enter, and what a failure looks like."""

import secrets
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBasic, HTTPBasicCredentials
from starlette.exceptions import HTTPException

from appliance.cases.clinic import Clinic
from appliance.cases.follow_up import Outdated
from appliance.common.serving import new_web_app
from appliance.common.settings import is_loopback
from appliance.protocol.messages import Status
from appliance.web import actions, letter, pages
from appliance.web.site import Problem, Site

_WRONG_PASSWORDS_A_MINUTE = 10
_PROBLEMS: dict[type[Exception], Problem] = {
    HTTPException: Problem("not_found", 404),
    RequestValidationError: Problem("bad_form"),
    Outdated: Problem("outdated", 409),
    sqlite3.OperationalError: Problem("storage", 507),
}


def create_app(clinic: Clinic, status: Callable[[], Status], link: Callable[[], str]) -> FastAPI:
    site, password = Site(clinic, status, link), clinic.config.page.password
    wrong: deque[float] = deque(maxlen=_WRONG_PASSWORDS_A_MINUTE)

    def admit(
        request: Request, given: Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))]
    ) -> None:
        if not password:
            # A web site can point its own name at 127.0.0.1, and would then be able to read this page.
            if not is_loopback(request.url.hostname or ""):
                raise Problem("localhost")
        elif len(wrong) == wrong.maxlen and time.monotonic() - wrong[0] < 60:
            raise Problem("locked", 429)
        elif not (given and secrets.compare_digest(given.password.encode(), password.encode())):
            wrong.extend([time.monotonic()] if given else [])
            raise Problem("log_in", 401, {"WWW-Authenticate": 'Basic realm="fundusbox"'})

    def explain(request: Request, error: Exception) -> Response:
        known = (problem for kind, problem in _PROBLEMS.items() if isinstance(error, kind))
        problem = error if isinstance(error, Problem) else next(known)
        response = site.plain(request, "problem.html", problem=problem.code)
        response.status_code = problem.status
        response.headers.update(problem.headers or {})
        return response

    app = new_web_app("appliance.web", max_body=16 * 1024)
    app.state.site = site
    app.add_exception_handler(Problem, explain)
    for kind in _PROBLEMS:
        app.add_exception_handler(kind, explain)
    for router in (pages.router, letter.router, actions.router):
        app.include_router(router, dependencies=[Depends(admit)])
    return app
