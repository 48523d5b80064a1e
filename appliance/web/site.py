"""What every page needs: its language, the state of the appliance, and the way to fail in words."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from appliance.cases.advice import ASKED, NO_HUB
from appliance.cases.clinic import Clinic
from appliance.common.serving import templates
from appliance.protocol.messages import Status
from appliance.protocol.vocabulary import FINDING_NAMES, MESSAGE_OF
from appliance.store import captures, patients, visits
from appliance.web import words
from appliance.web.languages import Language, languages

_language: ContextVar[Language] = ContextVar("language")


class Problem(Exception):
    """Shown as a page. `code` is a key of `words.PROBLEMS`."""

    def __init__(self, code: str, status: int = 400, headers: dict[str, str] | None = None) -> None:
        self.code, self.status, self.headers = code, status, headers


class Site:
    def __init__(self, clinic: Clinic, status: Callable[[], Status], link: Callable[[], str]) -> None:
        self.clinic, self.store, self._status, self._link = clinic, clinic.store, status, link
        self.languages = languages(clinic.config)
        self._pages = templates("appliance.web")
        self._pages.globals |= {
            "_": lambda text, **values: _language.get().say(text, **values),
            "day": lambda day: _language.get().day(day),
            "moment": lambda moment: _language.get().moment(moment),
            "words": words,
            "config": clinic.config,
            "languages": self.languages,
            "reason_texts": MESSAGE_OF,
            "finding_names": FINDING_NAMES,
            "asked_text": ASKED,
            "no_hub_text": NO_HUB,
        }
        for template in self._pages.list_templates():  # now, so that the first page is as quick as the rest
            self._pages.get_template(template)
        self.languages[clinic.config.language].day(self.store.clock.today())

    def plain(self, request: Request, template: str, code: str | None = None, **values: Any) -> HTMLResponse:
        """A page that shows nothing but its `values`, in the language of that `code` or else the operator's."""
        wanted = (code, request.cookies.get("language"), self.clinic.config.language)
        language = next(self.languages[one] for one in wanted if one in self.languages)
        _language.set(language)
        return HTMLResponse(self._pages.get_template(template).render(language=language, **values))

    def page(self, request: Request, template: str, gather: Callable[[], dict[str, Any]]) -> Response:
        """A live page. Its script asks again and again, and gets no content while nothing has changed."""
        status, link, seat = self._status(), self._link(), self.clinic.chair.seat
        state = (self.store.changes(), status.model_dump_json(exclude={"disk_free_mb"}), link, repr(seat))
        edition = str(hash((*state, self.clinic.latest.arriving, self.store.clock.wall() // 60)))
        if request.headers.get("x-edition") == edition:
            return Response(status_code=204)
        count = (
            visits.count_to_do(self.store) + captures.count_waiting(self.store) + captures.count_questions(self.store)
        )
        response = self.plain(
            request,
            template,
            status=status,
            link=link,
            to_do_count=count,
            seated=seat and patients.get(self.store, seat.patient),
            today=self.store.clock.today(),
            **gather(),
        )
        response.headers["X-Edition"] = edition
        return response


def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


Here = Annotated[Site, Depends(_site)]


def go(path: str) -> Response:
    return RedirectResponse(path, 303)


def go_back(request: Request) -> Response:
    came_from = urlsplit(request.headers.get("referer", ""))
    return go(f"/{came_from.path.lstrip('/')}{'?' * bool(came_from.query)}{came_from.query}")
