"""The pages that the operator reads."""

from datetime import date, datetime, time, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from appliance.common.times import DAY
from appliance.store import captures, patients, spool, visits
from appliance.store.captures import Capture
from appliance.store.visits import GAP_SECONDS, VisitRecord
from appliance.web.actions import patient_number
from appliance.web.cards import Photo, VisitCard
from appliance.web.site import Here, Problem, Site

router = APIRouter()
_WORKING_DAY = 0.6 * DAY  # by the steady clock; the calendar may be wrong
_PAGE = 40
_RECALL_AHEAD = timedelta(30)
Skip = Annotated[int, Query(ge=0, lt=10**9)]


def _cards(site: Site, records: list[VisitRecord]) -> list[VisitCard]:
    return [VisitCard(site.clinic, record) for record in records]


def _photos(site: Site, found: list[Capture]) -> list[Photo]:
    return [Photo.alone(site.clinic, capture) for capture in found]


def _at_the_camera(site: Site) -> dict[str, Any]:
    """Whoever was seated or photographed last."""
    store, seat, latest, now = site.store, site.clinic.chair.seat, site.clinic.latest, site.store.clock.now()
    last = captures.get(store, latest.capture)
    if last and (last.withdrawn or last.at < now - _WORKING_DAY):
        last = None
    if seat and last and last.patient != seat.patient and seat.since > latest.screened:
        last = None
    patient = patients.get(store, last.patient if last else seat.patient if seat else None)
    own = visits.of_patient(store, patient.id) if patient else []
    recent = (one for one in own if one.at > now - GAP_SECONDS and one.result.outcome != "withdrawn")
    current = visits.get(store, last.visit if last else None) or next(recent, None)
    return {
        "arriving": latest.arriving,
        "last": last and Photo.alone(site.clinic, last),
        "patient": patient,
        "noted": patient if patient and (patient.acuity_at or -DAY) > now - GAP_SECONDS else {"acuity_left": None},
        "card": current and VisitCard(site.clinic, current),
        "earlier": _cards(site, [one for one in own if one != current][:1]),
    }


@router.get("/")
def camera(site: Here, request: Request) -> Response:
    def gather() -> dict[str, Any]:
        store, shown = site.store, _at_the_camera(site)
        today = visits.since(store, store.clock.now() - _WORKING_DAY, 150)
        return shown | {
            "questions": _photos(site, captures.in_question(store, 5)),
            "waiting": _photos(site, captures.latest_waiting(store, 12)),
            "waiting_count": captures.count_waiting(store),
            "cards": _cards(site, today),
        }

    return site.page(request, "camera.html", gather)


@router.get("/todo")
def to_do(site: Here, request: Request, skip: Skip = 0) -> Response:
    def gather() -> dict[str, Any]:
        store = site.store
        return {
            "cards": _cards(site, visits.to_do(store, _PAGE, skip)),
            "questions": _photos(site, captures.in_question(store, _PAGE)),
            "waiting": _photos(site, captures.waiting(store, _PAGE, skip)),
            "waiting_count": captures.count_waiting(store),
        } | _paging("todo", skip, max(visits.count_to_do(store), captures.count_waiting(store)))

    return site.page(request, "list.html", gather)


@router.get("/booked")
def booked(site: Here, request: Request, skip: Skip = 0) -> Response:
    return site.page(request, "list.html", lambda: _by_date(site, "booked", "attend", date.max, skip))


@router.get("/due")
def due(site: Here, request: Request, skip: Skip = 0) -> Response:
    until = site.store.clock.today() + _RECALL_AHEAD
    return site.page(request, "list.html", lambda: _by_date(site, "due", "recall", until, skip))


def _by_date(site: Site, name: str, task: str, until: date, skip: int) -> dict[str, Any]:
    cards = _cards(site, visits.with_task(site.store, task, until, _PAGE, skip))
    return {"cards": cards} | _paging(name, skip, visits.count_with_task(site.store, task, until))


def _paging(name: str, skip: int, total: int) -> dict[str, Any]:
    return {
        "section": name,
        "previous": max(0, skip - _PAGE) if skip else None,
        "next": skip + _PAGE < total and skip + _PAGE,
    }


@router.get("/find")
def find(site: Here, request: Request, text: str = "", day: date | None = None, skip: Skip = 0) -> Response:
    if day and not 1970 < day.year < 3000:
        raise Problem("bad_form")

    def gather() -> dict[str, Any]:
        store = site.store
        if text.strip():
            found = patients.find(store, patient_number(text[:200]), _PAGE)
            latest = [(one, _cards(site, visits.of_patient(store, one.id)[:1])) for one in found]
            return {"text": text, "found": latest, "cut": len(found) >= _PAGE}
        shown = day or store.clock.today()
        start, end = (datetime.combine(one, time()).timestamp() for one in (shown, shown + timedelta(1)))
        cards = _cards(site, visits.on_day(store, shown, 4 * _PAGE, 4 * skip))
        loose = _photos(site, captures.outside_visits_between(store, start, end, _PAGE, skip))
        more = len(cards) == 4 * _PAGE or len(loose) == _PAGE
        return {"shown": shown, "cards": cards, "loose": loose} | _paging("find", skip, skip + _PAGE + more)

    return site.page(request, "find.html", gather)


@router.get("/patients/{pseudonym}")
def patient(site: Here, request: Request, pseudonym: str) -> Response:
    if not (found := patients.get(site.store, pseudonym)):
        raise Problem("not_found", 404)
    return site.page(
        request,
        "patient.html",
        lambda: {
            "patient": found,
            "cards": _cards(site, visits.of_patient(site.store, pseudonym)),
            "loose": _photos(site, captures.outside_visits(site.store, pseudonym, _PAGE)),
            "history": patients.history(site.store, patient=pseudonym),
        },
    )


@router.get("/photographs/{capture}.jpg")
def picture(site: Here, capture: str) -> Response:
    if not (captures.get(site.store, capture) and (jpeg := spool.picture(site.store, capture))):
        raise Problem("not_found", 404)
    return Response(jpeg, media_type="image/jpeg")


@router.get("/photographs/{capture}")
def photograph(site: Here, request: Request, capture: str) -> Response:
    if not (found := captures.get(site.store, capture)):
        raise Problem("not_found", 404)
    return site.page(
        request,
        "photograph.html",
        lambda: {"photo": Photo.alone(site.clinic, found), "history": patients.history(site.store, capture=capture)},
    )


@router.get("/lens.png")
def lens(site: Here) -> Response:
    try:
        return Response((site.store.folder / "dust/lens.png").read_bytes(), media_type="image/png")
    except FileNotFoundError:
        raise Problem("not_found", 404) from None
