"""What the operator's forms do. Each answers with the page to look at next."""

import unicodedata
from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from appliance.cameras.lenses import note_cleaning
from appliance.cases.filing import same_person
from appliance.cases.follow_up import Outdated
from appliance.protocol.vocabulary import Eye, ReferralState
from appliance.store import captures, patients, visits
from appliance.store.patients import Patient
from appliance.web import words
from appliance.web.site import Here, Problem, Site, go, go_back

router = APIRouter()
Short = Annotated[str, Form(max_length=64)]
Long = Annotated[str, Form(max_length=200)]


def _tidy(text: str) -> str:
    """A scanner can add control characters, and a paste can bring marks of direction."""
    return " ".join("".join(letter for letter in text if letter.isprintable() or letter in "\t\n\xa0").split())


def patient_number(text: str) -> str:
    """Arabic and Devanagari digits are the same number as a camera's."""
    return "".join(str(unicodedata.decimal(letter, letter)) for letter in _tidy(text))


def _by_number(site: Site, typed: str) -> Patient:
    if not (number := patient_number(typed)):
        raise Problem("no_number")
    return patients.by_number(site.store, number)


def _known(site: Site, pseudonym: str) -> Patient:
    if not (patient := patients.get(site.store, pseudonym)):
        raise Problem("not_found", 404)
    return patient


@router.post("/language")
def choose_language(site: Here, request: Request, code: Short) -> Response:
    response = go_back(request)
    if code in site.languages:
        response.set_cookie("language", code, max_age=400 * 86_400, httponly=True, samesite="lax")
    return response


@router.post("/lens")
def lens_cleaned(site: Here, request: Request) -> Response:
    note_cleaning(site.store)
    return go_back(request)


@router.post("/chair")
def seat(site: Here, number: Short = "") -> Response:
    with site.store.transaction():
        patients.save(site.store, patient := _by_number(site, number))
        site.clinic.chair.sit(patient.id)
    return go("/")


@router.post("/chair/leave")
def leave(site: Here) -> Response:
    site.clinic.chair.leave()
    return go("/")


@router.post("/patients/{pseudonym}")
def save_details(
    site: Here,
    request: Request,
    pseudonym: str,
    name: Long = "",
    telephone: Short = "",
    age: Annotated[int | None, Form(ge=0, le=130)] = None,
    visit: Annotated[str | None, Form()] = None,
    with_acuity: Annotated[bool, Form()] = False,
    acuity_left: Short = "",
    acuity_right: Short = "",
) -> Response:
    with site.store.transaction():
        patient, today = _known(site, pseudonym), site.store.clock.today()
        patient.name, patient.telephone = " ".join(name.split()) or None, _tidy(telephone) or None
        if age != patient.age(today):
            patient.birth_year = None if age is None else today.year - age
        acuity = (_tidy(acuity_left) or None, _tidy(acuity_right) or None)
        site.clinic.follow_up.save_details(patient, visit, acuity if with_acuity else None)
    return go_back(request)


@router.post("/patients/{pseudonym}/number")
def correct_number(site: Here, pseudonym: str, number: Short = "", visit: Short = "") -> Response:
    """Of the whole record or, where the mistyped number is another patient's, of one `visit`."""
    with site.store.transaction():
        wrong, right = _known(site, pseudonym), _by_number(site, number)
        if right.id == wrong.id:
            return go(f"/patients/{right.id}")
        if visit:
            if not (record := visits.get(site.store, visit)) or record.patient != wrong.id:
                raise Outdated
            site.clinic.files.move_visit(record, right)
        elif not same_person(right, wrong.name, wrong.birth_date, wrong.issuer):
            raise Problem("number_taken", 409)
        else:
            site.clinic.files.renumber(wrong, right)
        if (seat := site.clinic.chair.seat) and seat.patient == wrong.id:
            seat.patient = right.id
    return go(f"/patients/{right.id}")


@router.post("/photographs")
def assign(
    site: Here,
    request: Request,
    capture: Annotated[list[str] | None, Form()] = None,
    number: Short = "",
    at_camera: Annotated[bool, Form()] = False,
) -> Response:
    """File waiting photographs. If the last one taken is among them, its patient is in the chair."""
    if not capture:
        raise Problem("no_photographs")
    with site.store.transaction():
        for own in capture:
            found = captures.get(site.store, own)
            if found is None or found.patient not in (None, _by_number(site, number).id):
                raise Outdated
            site.clinic.files.move(own, patient := _by_number(site, number), None, "assigned")
        if at_camera and site.clinic.latest.capture in capture:
            site.clinic.chair.sit(patient.id)
    return go_back(request)


@router.post("/photographs/{capture}/move")
def move(
    site: Here, capture: str, reason: Short, eye: Annotated[Eye, Form()], number: Short = "", remark: Long = ""
) -> Response:
    with site.store.transaction():
        if not (found := captures.get(site.store, capture)) or reason not in words.REASONS:
            raise Outdated
        patient = _by_number(site, number) if number.strip() or found.patient else None
        # Only a person who has looked at the eye may overrule the anatomy.
        looked = eye != found.eye or reason == "wrong_eye"
        site.clinic.files.move(capture, patient, eye if looked else None, reason, _tidy(remark))
    return go(f"/patients/{patient.id}" if patient else f"/photographs/{capture}")


@router.post("/photographs/{capture}/withdraw")
def withdraw(site: Here, capture: str, reason: Short, remark: Long = "") -> Response:
    if not (found := captures.get(site.store, capture)) or reason not in words.REASONS:
        raise Outdated
    site.clinic.files.take_out(capture, reason, _tidy(remark))
    return go(f"/patients/{found.patient}" if found.patient else "/")


@router.post("/photographs/{capture}/confirm")
def confirm(site: Here, request: Request, capture: str) -> Response:
    site.clinic.files.confirm(capture)
    if (seat := site.clinic.chair.seat) and seat.in_doubt:
        site.clinic.chair.leave()
    return go_back(request)


@router.post("/photographs/{capture}/tell")
def tell_loose(site: Here, request: Request, capture: str, seen: Short) -> Response:
    site.clinic.follow_up.tell_loose(capture, seen)
    return go_back(request)


@router.post("/visits/{visit}/{action}")
def follow(
    site: Here,
    request: Request,
    visit: str,
    action: Literal["end", "tell", "print", "give-up"] | ReferralState,
    seen: Short,
    day: Annotated[date | None, Form()] = None,
    place: Long = "",
) -> Response:
    follow_up = site.clinic.follow_up
    if isinstance(action, ReferralState):
        if action == ReferralState.BOOKED and not (day and 2000 < day.year < 3000):
            raise Problem("bad_form")
        follow_up.step(visit, seen, action, day, _tidy(place))
    else:
        {"end": follow_up.end_visit, "give-up": follow_up.give_up}.get(action, follow_up.tell)(visit, seen)
    if (record := visits.get(site.store, visit)) and record.at > site.store.clock.now() - visits.GAP_SECONDS:
        site.clinic.chair.leave(record.patient)  # today's visit is over
    return go(f"/visits/{visit}/letter") if action == "print" else go_back(request)
