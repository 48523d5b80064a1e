"""Gathers all that the doctor sees of one visit. The model's verdict is left out until the visit has been graded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from appliance.protocol.messages import Clinical, Identifiers, Review, Verdict, Visit
from appliance.protocol.vocabulary import Eye, View
from hub import orders
from hub import tables as t
from hub.database import Database
from hub.doctor import requests, search, stand_in
from hub.doctor.tables import cases, grades, in_play, of_visit

_OTHER_VISITS = 6


@dataclass(frozen=True)
class Pane:
    """The photographs that share one grade: those of an eye, or a single one whose eye is in doubt."""

    key: str
    name: str
    short: str
    remark: str
    photographs: list[str]
    latest: Any  # a row of `grades`, or None
    settled: bool  # each photograph has that grade


@dataclass(frozen=True)
class Delivery:
    text: str
    alarming: bool = False


@dataclass(frozen=True)
class Screen:
    device: str
    visit: str
    is_visit: bool
    captured: float
    identifiers: Identifiers | None
    clinical: Clinical | None
    eyes: list[Pane]
    ungraded: list[Any]  # rows of `cases`
    history: Sequence[Any]  # rows of `grades`, the newest first
    standing: list[Any]  # of those, each photograph's latest
    delivery: Delivery | None
    found: search.Found
    at_clinic: requests.AtClinic
    other_visits: list[tuple[search.Found, requests.AtClinic]]


def photographs(database: Database, device: str, visit: str) -> list[tuple[Any, Verdict]]:
    """Those that the hub holds, each as a row of `cases` and its verdict."""
    rows = database.all(
        select(cases, t.verdicts.c.body)
        .join(t.verdicts, t.verdicts.c.id == cases.c.id)
        .where(of_visit(device, visit), in_play)
        .order_by(cases.c.rank, cases.c.captured, cases.c.id)
    )
    return [(row, Verdict.model_validate_json(row.body)) for row in rows]


def _panes(held: list[tuple[Any, Verdict]], standing: dict[str, Any], clinical: Clinical | None) -> list[Pane]:
    groups: dict[str, list[Verdict]] = {Eye.RIGHT: [], Eye.LEFT: []}  # as the doctor faces the patient
    for _, verdict in held:
        certain = verdict.eye != Eye.UNKNOWN and not verdict.eye_conflict
        groups.setdefault(verdict.eye if certain else verdict.id, []).append(verdict)
    panes = []
    for place, (key, verdicts) in enumerate((key, group) for key, group in groups.items() if group):
        first = verdicts[0]
        if key in (Eye.RIGHT, Eye.LEFT):
            acuity = clinical and getattr(clinical, f"acuity_{key}")
            name, short, remark = f"{key} eye", key.capitalize(), f"acuity {acuity}" if acuity else ""
        else:
            name, short = f"unknown eye (photograph {place + 1})", f"No. {place + 1}"
            remark = f"labelled {first.eye}, which its anatomy contradicts" if first.eye_conflict else ""
        ids = [verdict.id for verdict in sorted(verdicts, key=lambda verdict: verdict.view == View.DISC)]
        given = [standing[own] for own in ids if own in standing]
        settled = len(given) == len(ids) and len({(one.grade, one.oedema) for one in given}) == 1
        panes.append(Pane(str(key), name, short, remark, ids, max(given, key=lambda one: one.n, default=None), settled))
    return panes


def _delivery(connection: Connection, device: str, graded: list[str]) -> Delivery | None:
    sent = select(t.orders).where(t.orders.c.subject.in_(graded), t.orders.c.kind == Review.kind).order_by(t.orders.c.n)
    if not (latest := {row.subject: row for row in connection.execute(sent)}.values()):
        return None
    if refusal := next((order.refused for order in latest if order.refused), None):
        return Delivery(f"The clinic refused this grade: {refusal}", alarming=True)
    arrived = all(order.state == orders.DONE for order in latest)
    state = "The clinic has this grade." if arrived else "The clinic gets this grade when it is next online."
    status = connection.scalar(select(t.appliances.c.status).where(t.appliances.c.name == device))
    warning = stand_in.warning(device, [Review.model_validate_json(order.body) for order in latest])
    if warning and stand_in.runs_first_version(status):
        return Delivery(warning if arrived else f"{warning} Nothing has reached it yet.", alarming=True)
    return Delivery(state)


def gather(database: Database, device: str, visit: str) -> Screen | None:
    held, verdict = photographs(database, device, visit), t.verdicts.c
    with database.engine.connect() as connection:
        first = connection.execute(
            select(t.verdicts)
            .where(verdict.device == device, ~verdict.withdrawn)
            .where((verdict.visit == visit) | ((verdict.id == visit) & verdict.visit.is_(None)))
            .order_by(verdict.captured)
        ).first()
        if first is None:
            return None
        body = connection.scalar(select(t.visits.c.body).where(t.visits.c.device == device, t.visits.c.id == visit))
        clinical = Visit.model_validate_json(body).clinical if body else None
        history = connection.execute(
            select(grades, cases.c.eye)
            .join(cases, cases.c.id == grades.c.verdict)
            .where(of_visit(device, visit))
            .order_by(grades.c.n.desc())
        ).all()
        # By `held`, not by `history`: a grade saved between the two queries is not on this screen.
        current = {case.grade for case, _ in held}
        standing = {row.verdict: row for row in history if row.n in current}
        others = search.of_patient(connection, device, first.patient, but=visit, limit=_OTHER_VISITS)
        return Screen(
            device=device,
            visit=visit,
            is_visit=bool(first.visit),
            captured=first.captured,
            identifiers=Verdict.model_validate_json(first.body).identifiers,
            clinical=clinical,
            eyes=_panes(held, standing, clinical),
            ungraded=[case for case, _ in held if not case.grade],
            history=list({(row.at, row.eye, row.grade): row for row in history}.values()),
            standing=list(standing.values()),
            delivery=_delivery(connection, device, list(standing)),
            found=search.describe(connection, [(device, visit, first.captured)])[0],
            at_clinic=requests.at_clinic(connection, device, visit),
            other_visits=[(other, requests.at_clinic(connection, device, other.visit)) for other in others],
        )
