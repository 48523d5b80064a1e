"""What the operator's page and the hub share as web servers."""

import threading
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import ChoiceLoader, Environment, PackageLoader
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from appliance.common.connections import LimitedListener
from appliance.common.settings import Listener
from appliance.protocol.vocabulary import GRADE_NAMES, NOT_A_DEVICE

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """Adds the security headers. Refuses a large body, and all that another site's page starts but a link."""

    def __init__(self, app: ASGIApp, max_body: int) -> None:
        self._app, self._max_body = app, max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        with suppress(ClientDisconnect):
            await (self._refusal(scope) or self._app)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        headers = Headers(scope=scope)
        if "transfer-encoding" in headers:
            return PlainTextResponse("Send a Content-Length.", 411)
        if int(headers.get("content-length", 0)) > self._max_body:
            return PlainTextResponse(f"A request may carry at most {self._max_body} bytes.", 413)
        origin, site = headers.get("origin"), headers.get("sec-fetch-site")
        foreign = site in ("cross-site", "same-site") or (origin and urlsplit(origin).netloc != headers.get("host"))
        followed_link = scope["method"] in ("GET", "HEAD") and headers.get("sec-fetch-dest", "document") == "document"
        if foreign and not followed_link:
            return PlainTextResponse("This request came from another site.", 403)
        return None


def new_web_app(package: str, max_body: int) -> FastAPI:
    """`/static` serves the package's own files, and those that both ends share."""
    # A trace would hold the request's address, and with it a search for a patient.
    app = FastAPI(
        openapi_url=None, telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False}
    )
    app.add_middleware(Guard, max_body=max_body)
    app.mount("/static", StaticFiles(packages=[(package, "static"), ("appliance.common", "static")]))
    return app


def templates(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("appliance.common")])
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, auto_reload=False)
    environment.globals |= {"notice": NOT_A_DEVICE, "grade_names": GRADE_NAMES}
    return environment


def serve(app: FastAPI, listener: Listener, stop: threading.Event, ready: Callable[[], None] = lambda: None) -> None:
    """Until `stop` is set. Raises OSError if the port is taken."""
    with LimitedListener(listener.host, listener.port) as listening:
        config = uvicorn.Config(
            app,
            ssl_certfile=listener.cert_file,
            ssl_keyfile=listener.key_file,
            loop="asyncio",  # uvloop would go round the listener's limits
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)

        def watch() -> None:
            while not stop.wait(1):
                listening.end_silent()
            server.should_exit = True

        config.load()
        threading.Thread(target=watch, daemon=True).start()
        ready()
        server.run([listening])
