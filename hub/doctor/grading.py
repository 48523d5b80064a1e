"""Saves a doctor's answer for a visit: a grade for each photograph, and a review for the clinic."""

import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, insert, select, update

from appliance.protocol.messages import Ack, Review
from appliance.protocol.vocabulary import WhySent
from hub import log, orders
from hub import tables as t
from hub.database import Database, lock_clinics
from hub.doctor import notices, stand_in
from hub.doctor.entry import Doubt, Entry, EyeEntry, NotSaved, reviews_of
from hub.doctor.tables import cases, grades, in_play, of_visit
from hub.doctor.words import in_words
from hub.programme.settling import settle_grades
from hub.tables import access_log

SAW_MODEL = "saw the model's verdict"
_ANSWER = {"grade", "oedema", "findings", "retake", "urgent", "recall_months", "note"}


@dataclass(frozen=True)
class Saved:
    summary: str
    warning: str | None


def _differs(review: Review, standing: Any) -> bool:
    return any(getattr(review, name) != getattr(standing, name) for name in _ANSWER)


def save(database: Database, device: str, visit: str, entry: Entry) -> Saved:
    """All of it or none. Earlier grades are kept. What stands already is left alone, so a repeat does no harm."""
    with database.write() as connection:
        clinics = lock_clinics(connection, [device])
        shown = {row.id: row for row in connection.execute(select(cases).where(of_visit(device, visit), in_play))}
        latest = select(grades, cases.c.eye).join(cases, cases.c.grade == grades.c.n).where(cases.c.id.in_(shown))
        standing = {row.verdict: row for row in connection.execute(latest)}
        # A correction must win at the clinic even if this machine's clock has stepped back.
        at = max([time.time(), *(row.at + 0.001 for row in standing.values())])
        reviews = reviews_of(entry, at)
        if any(review.verdict not in shown for review in reviews):
            raise NotSaved("The clinic has moved or withdrawn one of these photographs. Load the page again.")
        new = [one for one in reviews if one.verdict not in standing or _differs(one, standing[one.verdict])]
        replaced = [(standing[one.verdict], one) for one in new if one.verdict in standing]
        if unaware := [old for old, _ in replaced if old.n not in entry.replaces]:
            lines = {f"{old.doctor} graded the {old.eye} eye: {in_words(old)}. {old.note}": 0 for old in unaware}
            doubt = Doubt("replace", list(lines), {"replaces": [*entry.replaces, *(old.n for old in unaware)]})
            raise NotSaved(f"The grade by {unaware[0].doctor} stands.", doubt)

        for review in new:
            _store(connection, shown[review.verdict], review, at)
        _tell_colleagues(connection, replaced)
        warning = None
        if stand_in.runs_first_version(clinics[device].status):
            warning = stand_in.warning(device, reviews)
        if warning and new:
            notices.add(connection, entry.doctor, new[0].verdict, warning)
        settle_grades(connection, device, [review.verdict for review in new])
    eyes = dict.fromkeys(f"{shown[review.verdict].eye} eye {in_words(review)}" for review in reviews)
    return Saved(f"{visit[:8]}: {'; '.join(eyes)}", warning)


def _store(connection: Connection, case: Any, review: Review, at: float) -> None:
    line = access_log.c
    asked = select(line.n).where(line.subject == case.id, line.user == review.doctor, line.action == SAW_MODEL)
    # The pages show the clinic's result beside a graded visit, and beside one whose photographs can be asked for.
    saw_model = bool(case.grade or case.why == WhySent.REQUESTED or connection.scalar(asked.limit(1)))
    _insert(connection, case, review, at, saw_model)
    log.note(connection, review.doctor, "graded", case.id)


def _insert(connection: Connection, case: Any, review: Review, at: float, saw_model: bool) -> None:
    fields = review.model_dump(mode="json", include={"verdict", "doctor", *_ANSWER})
    n = connection.scalar(insert(grades).values(at=at, saw_model=saw_model, **fields).returning(grades.c.n))
    connection.execute(update(cases).where(cases.c.id == case.id).values(grade=n))
    orders.add(connection, case.device, review, case.id)


def take_back(connection: Connection, ack: Ack) -> None:
    """A grade that the clinic holds, and that a restore took from this hub."""
    review = ack.review
    assert review
    query = select(cases, grades.c.at).outerjoin(grades, grades.c.n == cases.c.grade)
    if not (
        case := connection.execute(query.where(cases.c.id == review.verdict, cases.c.device == ack.device)).first()
    ):
        return
    at = review.graded_at.timestamp()
    taken = connection.scalar(select(t.orders.c.n).filter_by(id=review.id))
    if not taken and at > (case.at or 0) + 0.0001:  # times on the wire are rounded
        _insert(connection, case, review, at, saw_model=True)  # nobody knows now whether it was given blind
        log.note(connection, case.device, "gave back a grade", case.id)


def _tell_colleagues(connection: Connection, replaced: list[tuple[Any, Review]]) -> None:
    texts = {}
    for old, new in replaced:
        if old.doctor == new.doctor:
            continue
        if in_words(old) == in_words(new):
            texts[old.doctor, f"{new.doctor} changed the note to the clinic."] = old.verdict
        else:
            change = f"({in_words(old)}) with: {in_words(new)}"
            texts[old.doctor, f"{new.doctor} replaced your grade of the {old.eye} eye {change}."] = old.verdict
    for (doctor, text), verdict in texts.items():
        notices.add(connection, doctor, verdict, text)


def save_grade(database: Database, verdict: str, doctor: str, **answer: Any) -> Saved:
    """Grade one photograph from Python, over any earlier grade. `answer` holds fields of `EyeEntry` and `Entry`."""
    case = database.one(select(cases).where(cases.c.id == verdict))
    eye = EyeEntry(photographs=[verdict], **answer)
    entry = Entry(doctor=doctor, eyes=[eye], replaces={case.grade or 0}, unreferred=True, **answer)
    return save(database, case.device, case.visit, entry)
