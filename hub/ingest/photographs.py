"""Stores verdicts, and what later changes them: a new filing, or an image sent after all. Any order will do."""

import time
from collections import Counter, defaultdict
from typing import Any

from sqlalchemy import Connection, delete, select, update

from appliance.common.times import DAY
from appliance.protocol.messages import Ack, Filing, Image, Sent, Verdict
from appliance.protocol.vocabulary import Outcome, Priority, Reason, WhySent
from hub import tables as t
from hub.database import among, insert_new, put, upsert
from hub.doctor import cases, grading
from hub.doctor.tables import cases as case_table
from hub.ingest import visits
from hub.programme.periods import believed
from hub.programme.settling import VisitKey, settle_photographs

_INCIDENTAL = {"stream", "seq", "link", "timing_ms"}
Amendment = Filing | Image | Ack  # an `ack` that brings back a grade
UNANNOUNCED = Sent(why=WhySent.AUDIT, chance=1, due_days=14, image_sha256="0" * 64, image_bytes=1)
_REFERS_MILD = {Reason.ANY_DR: True, Reason.MILD_DR: False}


def _filing_columns(verdict: Verdict) -> dict[str, Any]:
    names = verdict.identifiers
    return {
        "patient": verdict.patient,
        "visit": verdict.visit,
        "eye": verdict.eye.value,
        "patient_number": names and names.patient_id,
        "accession": names and names.accession,
        "why": verdict.sent and verdict.sent.why.value,
        "chance": verdict.sent and verdict.sent.chance,
        "body": verdict.model_dump_json(),
    }


def _row(verdict: Verdict, now: float) -> dict[str, Any]:
    return _filing_columns(verdict) | {
        "id": verdict.id,
        "device": verdict.device,
        "captured": believed(verdict.captured_at, now, old=verdict.archive),
        "outcome": verdict.outcome.value,
        "result": verdict.outcome.value,
        "reason": verdict.reason.value,
        "grade": verdict.grade,
        "oedema_risk": verdict.oedema_risk,
        "referable_score": verdict.scores and verdict.scores.referable,
        "bundle": verdict.bundle,
        "twin_of": verdict.twin_of,
        "replaces": verdict.replaces,
        "archive": verdict.archive,
        "withdrawn": False,
        "urgent": verdict.outcome == Outcome.REFER and verdict.priority == Priority.URGENT,
    }


def store(connection: Connection, verdicts: list[Verdict], amendments: list[Amendment]) -> set[VisitKey]:
    """Returns the visits that gained or lost a photograph, or a grade."""
    by_id = {verdict.id: verdict for verdict in verdicts}
    known = connection.execute(select(t.verdicts).where(among(t.verdicts.c.id, by_id))).all() if by_id else []
    touched, subjects = set(), {(one.device, _subject(one)) for one in amendments}
    for row in known:
        if _screened_again(connection, row, verdict := by_id.pop(row.id)):
            touched |= {(row.device, visit) for visit in (row.visit, verdict.visit) if visit}
            subjects.add((row.device, row.id))
    new = _insert(connection, by_id)
    _hold(connection, amendments)
    touched |= {(str(verdict.device), verdict.visit) for verdict in new if verdict.visit}
    subjects |= {(one.device, one.id) for one in new}
    return touched | _amend(connection, subjects) if subjects else touched


def _subject(one: Amendment) -> str:
    if isinstance(one, Ack):
        assert one.review
        return one.review.verdict
    return one.verdict


def _screened_again(connection: Connection, row: Any, verdict: Verdict) -> bool:
    """A restored appliance screens again what it has forgotten, and may file it otherwise. Its word holds."""
    if row.device != verdict.device or (before := Verdict.model_validate_json(row.body)).stream == verdict.stream:
        return False
    if row.visit and not verdict.visit:  # the clinic has forgotten whose it is; a `filing` follows if it finds out
        return False
    if not (verdict.sent or _give_up_image(connection, before)):
        verdict = verdict.model_copy(update={"sent": before.sent})
    if not row.withdrawn and verdict.model_dump(exclude=_INCIDENTAL) == before.model_dump(exclude=_INCIDENTAL):
        return False
    filed = {"device": row.device, "verdict": row.id, "kind": Filing.kind}
    if (filing := connection.scalar(select(t.amendments.c.body).filter_by(**filed))) and (
        Filing.model_validate_json(filing).stream != verdict.stream
    ):
        connection.execute(delete(t.amendments).filter_by(**filed))
    connection.execute(update(t.verdicts).filter_by(id=row.id).values(_row(verdict, time.time())))
    if verdict.sent:
        cases.add(connection, [(verdict, row.captured)])
    cases.refile(connection, verdict, False, tell=verdict.patient != before.patient)
    settle_photographs(connection, row.device, [row.id])
    if row.visit:
        visits.drop_if_superseded(connection, (row.device, row.visit), verdict.stream)
    return True


def _give_up_image(connection: Connection, before: Verdict) -> bool:
    """Screened again, it was not drawn for a doctor. If its image had not come, it never will."""
    if not before.sent or before.sent.why in (WhySent.FELLOW, WhySent.REQUESTED):  # an `image` announces those
        return False
    awaited = delete(case_table).filter_by(id=before.id, has_image=False, grade=None)
    return bool(connection.execute(awaited).rowcount)


def _hold_a_place(connection: Connection, verdict: Verdict, captured: float) -> None:
    """A case for a grade that comes back, since a restored appliance may never announce its image again."""
    if not connection.scalar(select(case_table.c.id).filter_by(id=verdict.id)):
        cases.add(connection, [(verdict.model_copy(update={"sent": UNANNOUNCED}), captured)])


def _insert(connection: Connection, by_id: dict[str, Verdict]) -> list[Verdict]:
    now = time.time()
    if not by_id:
        return []
    new, rows = list(by_id.values()), [_row(verdict, now) for verdict in by_id.values()]
    insert_new(connection, t.verdicts, rows)
    if sent := [(verdict, row["captured"]) for verdict, row in zip(new, rows, strict=True) if verdict.sent]:
        cases.add(connection, sent)
    _tally(connection, rows)
    # Version 0.1.0 does not state its `refer_at`, but what it does with mild disease shows it.
    shown = {verdict.device: _REFERS_MILD[verdict.reason] for verdict in new if verdict.reason in _REFERS_MILD}
    for mild in set(shown.values()):
        names = t.appliances.c.name.in_([device for device in shown if shown[device] == mild])
        connection.execute(update(t.appliances).where(names).values(refers_mild=mild))
    return new


def _tally(connection: Connection, rows: list[dict[str, Any]]) -> None:
    counts: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for row in rows:
        if not (row["archive"] or row["twin_of"]):
            counts[row["device"], int(row["captured"] // DAY)][row["outcome"]] += 1
    if counts:
        statement, outcomes = upsert(connection, t.daily), [outcome.value for outcome in Outcome]
        summed = {outcome: t.daily.c[outcome] + statement.excluded[outcome] for outcome in outcomes}
        tallies = [
            {"device": device, "day": day} | {outcome: own[outcome] for outcome in outcomes}
            for (device, day), own in counts.items()
        ]
        connection.execute(statement.on_conflict_do_update(index_elements=["device", "day"], set_=summed), tallies)


def _hold(connection: Connection, amendments: list[Amendment]) -> None:
    for one in amendments:
        key = {"device": one.device, "verdict": _subject(one), "kind": one.kind}
        if isinstance(one, Filing) and (body := connection.scalar(select(t.amendments.c.body).filter_by(**key))):
            held = Filing.model_validate_json(body)
            if held.stream == one.stream and held.revision >= one.revision:
                continue
        put(connection, t.amendments, [key | {"body": one.model_dump_json(), "patient": getattr(one, "patient", None)}])


def _amend(connection: Connection, subjects: set[tuple[str | None, str]]) -> set[VisitKey]:
    held, verdicts = t.amendments.c, t.verdicts.c
    query = select(t.amendments).where(
        among(held.device, {device for device, _ in subjects}), among(held.verdict, {own for _, own in subjects})
    )
    touched = set()
    for amendment in connection.execute(query.order_by(held.kind == Ack.kind, held.kind)).all():
        own = (verdicts.id == amendment.verdict, verdicts.device == amendment.device)
        if not (row := connection.execute(select(t.verdicts).where(*own)).first()):
            continue
        verdict, withdrawn = Verdict.model_validate_json(row.body), row.withdrawn
        if amendment.kind == Filing.kind:
            filing = Filing.model_validate_json(amendment.body)
            verdict, withdrawn = _refiled(verdict, filing), filing.withdrawn
        elif amendment.kind == Ack.kind:
            _hold_a_place(connection, verdict, row.captured)
            grading.take_back(connection, Ack.model_validate_json(amendment.body))
            connection.execute(delete(t.amendments).filter_by(device=row.device, verdict=row.id, kind=Ack.kind))
        else:
            announced = verdict.model_copy(update={"sent": Image.model_validate_json(amendment.body).sent})
            cases.add(connection, [(announced, row.captured)])
            verdict = verdict if verdict.sent else announced  # the first reason and chance are the audit's
            connection.execute(
                delete(t.amendments).filter_by(device=amendment.device, verdict=verdict.id, kind=Image.kind)
            )
        connection.execute(update(t.verdicts).where(*own).values(withdrawn=withdrawn, **_filing_columns(verdict)))
        cases.refile(connection, verdict, withdrawn)
        settle_photographs(connection, amendment.device, [verdict.id])
        touched |= {(amendment.device, visit) for visit in (row.visit, verdict.visit) if visit}
        if amendment.kind == Filing.kind and row.visit and row.visit != verdict.visit:
            visits.drop_if_superseded(connection, (row.device, row.visit), filing.stream)
    return touched


def _refiled(verdict: Verdict, filing: Filing) -> Verdict:
    """Nothing of the earlier patient stays on it, or erasing them would leave it behind."""
    return verdict.model_copy(
        update={
            "patient": filing.patient,
            "visit": None if filing.withdrawn else filing.visit,
            "eye": filing.eye,
            "eye_conflict": verdict.eye_conflict and filing.eye == verdict.eye,
            "identifiers": filing.identifiers or (verdict.identifiers if filing.patient == verdict.patient else None),
        }
    )
