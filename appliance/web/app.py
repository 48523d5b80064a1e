"""The routes of the operator's page."""

import secrets
import time
from collections import deque
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.security import HTTPBasic, HTTPBasicCredentials

from appliance.common.serving import new_web_app, templates
from appliance.common.settings import is_loopback
from appliance.config import Page
from appliance.web.board import Board

_WRONG_PASSWORDS_A_MINUTE = 10


def create_app(board: Board, page: Page) -> FastAPI:
    pages = templates("appliance.web")
    wrong: deque[float] = deque(maxlen=_WRONG_PASSWORDS_A_MINUTE)

    def admit(
        request: Request, given: Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))]
    ) -> None:
        if not page.password:
            # A web site can point its own name at 127.0.0.1, and would then be able to read this page.
            if not is_loopback(request.url.hostname or ""):
                raise HTTPException(400, "Open this page as localhost.")
        elif len(wrong) == wrong.maxlen and time.monotonic() - wrong[0] < 60:
            raise HTTPException(429, "Too many wrong passwords. Wait a minute.")
        elif not (given and secrets.compare_digest(given.password.encode(), page.password.encode())):
            wrong.extend([time.monotonic()] if given else [])
            raise HTTPException(401, "Log in.", {"WWW-Authenticate": 'Basic realm="fundusbox"'})

    router = APIRouter(dependencies=[Depends(admit)], default_response_class=HTMLResponse)

    @router.get("/")
    def home() -> str:
        return pages.get_template("operator.html").render(board.live())

    @router.get("/live")
    def live() -> str:
        return pages.get_template("live.html").render(board.live())

    @router.get("/captures/{capture}.jpg")
    def picture(capture: str) -> Response:
        if jpeg := board.picture(capture):
            return Response(jpeg, media_type="image/jpeg")
        raise HTTPException(404, "Only the last capture's picture is kept.")

    @router.get("/print/{subject}")
    def printable(subject: str) -> str:
        """The result of a visit or, where the patient is unknown, of one capture."""
        patient = next(iter(board.patients("id = ?", subject)), None)
        captures = patient.captures if patient else board.captures("id = ?", subject)
        if not captures:
            raise HTTPException(404, "No such result.")
        return pages.get_template("print.html").render(
            patient=patient, captures=captures, device=board.cases.config.device
        )

    @router.post("/visits/{visit}/finish")
    def finish(visit: str) -> Response:
        board.cases.close_visit(visit)
        return RedirectResponse("/", 303)

    app = new_web_app("appliance.web", max_body=1024)
    app.include_router(router)
    return app
