"""Forgets a patient, here and at the hub."""

import json

from appliance.protocol.messages import Erased
from appliance.store import outbox, spool
from appliance.store.database import Store

_IDS_IN_A_MESSAGE = 200
_THEIRS = "(patient = ?1 OR named = ?1 AND patient IS NULL)"
_NOBODY = "json_set({}, '$.patient', NULL, '$.visit', NULL, '$.identifiers', NULL)"


def erase(store: Store, patient: str) -> int | None:
    """By pseudonym. Returns how many captures they had, or None if they are not known here."""
    with store.transaction():
        captures = _captures_of(store, patient)
        visits = [visit for (visit,) in store.run("DELETE FROM visits WHERE patient = ? RETURNING id", patient)]
        ids = [*sorted(captures), *visits, *_drop_mistyped(store, captures)]
        for subject in ids:
            _forget(store, subject)
        _unlink_moved(store, patient)
        store.run("DELETE FROM history WHERE patient = ?", patient)
        known = store.run("DELETE FROM patients WHERE id = ? RETURNING id", patient)
        for start in range(0, len(ids), _IDS_IN_A_MESSAGE):
            outbox.enqueue(store, Erased(ids=ids[start : start + _IDS_IN_A_MESSAGE]))
    store.run("PRAGMA wal_checkpoint(TRUNCATE)")  # the log holds the old pages
    return len(captures) if known or captures else None


def _captures_of(store: Store, patient: str) -> set[str]:
    """A twin, or an unfinished first reading, may have had no patient on it."""
    own = {capture for (capture,) in store.run(f"SELECT id FROM captures WHERE {_THEIRS}", patient)}
    beside = store.run(
        f"""SELECT id, verdict FROM captures WHERE stem IN (SELECT stem FROM captures WHERE {_THEIRS})
            AND (patient = ?1 OR patient IS NULL)""",
        patient,
    )
    links = {capture: {json.loads(body)[key] for key in ("twin_of", "replaces")} for capture, body in beside}
    linked = set().union(*(links[capture] for capture in own))
    return own | {capture for capture, to in links.items() if to & own or capture in linked}


def _drop_mistyped(store: Store, captures: set[str]) -> list[str]:
    """The emptied visits that these photographs left under a mistyped number, which may since be somebody's own."""
    mistyped = """SELECT patient FROM history WHERE what = 'moved_away' AND detail = 'renumbered'
                  AND capture IN (SELECT value FROM json_each(?))"""
    own = json.dumps(sorted(captures))
    emptied = store.run(
        f"DELETE FROM visits WHERE patient IN ({mistyped}) AND json_extract(body, '$.outcome') = 'withdrawn' "
        "AND told IS NULL RETURNING id",
        own,
    )
    store.run(
        f"""DELETE FROM patients WHERE id IN ({mistyped}) AND coalesce(name, telephone) IS NULL
            AND NOT EXISTS (SELECT 1 FROM captures WHERE patient = patients.id)
            AND NOT EXISTS (SELECT 1 FROM visits WHERE patient = patients.id)""",
        own,
    )
    return [visit for (visit,) in emptied]


def _forget(store: Store, subject: str) -> None:
    for (name,) in store.run("SELECT path FROM kept WHERE capture = ?", subject):
        spool.discard(store, name)
    store.run("DELETE FROM captures WHERE id = ?", subject)
    store.run("DELETE FROM readings WHERE capture = ?", subject)
    store.run("DELETE FROM reviews WHERE verdict = ?", subject)
    store.run("DELETE FROM history WHERE capture = ?", subject)
    store.run("INSERT OR IGNORE INTO erased VALUES (?)", subject)
    tombstone = Erased(ids=[subject]).model_dump_json()
    store.run("UPDATE outbox SET kind = ?, body = ? WHERE subject = ?", Erased.kind, tombstone, subject)


def _unlink_moved(store: Store, patient: str) -> None:
    """Another patient's photographs that were once misfiled under this one stay, with no trace of this one."""
    moved = store.run(
        "SELECT id FROM captures WHERE named = ?1 UNION SELECT capture FROM history WHERE patient = ?1", patient
    )
    for (capture,) in moved:
        store.run(
            """UPDATE captures SET file = '', named = NULL, patient_id = NULL, patient_name = NULL, birth_date = NULL,
               issuer = NULL, accession = NULL WHERE id = ?1 AND ?2 IN (named, json_extract(verdict, '$.patient'))
               AND coalesce(named, ?2) = ?2""",
            *(capture, patient),
        )
        for table, key, column in (("captures", "id", "verdict"), ("outbox", "subject", "body")):
            store.run(
                f"""UPDATE {table} SET {column} = {_NOBODY.format(column)}
                    WHERE {key} = ? AND coalesce(json_extract({column}, '$.patient'), ?2) = ?2
                    AND json_type({column}, '$.patient') IS NOT NULL""",
                *(capture, patient),
            )
        store.run("UPDATE history SET remark = NULL WHERE capture = ?", capture)
