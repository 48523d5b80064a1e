"""Forgets a patient, or a photograph with none, here and at the hub."""

import json
import re
from collections.abc import Collection
from itertools import batched
from pathlib import Path

from appliance.common.backup_zip import clear_scratch
from appliance.common.errors import UserError
from appliance.protocol.messages import Erase, Erased
from appliance.store import outbox, spool
from appliance.store.database import Store
from appliance.store.patients import patient_pseudonym

_IDS_IN_A_MESSAGE = 200
_TAGS_WITHIN = 1024**2  # bytes
_PATIENT_ID = re.compile(rb"\x10\0\x20\0(?:LO(.)\0|(.)\0\0\0)", re.DOTALL)  # (0010,0020), and its length
_THEIRS = "(patient = ?1 OR named = ?1 AND patient IS NULL)"
_NOBODY = "json_set({}, '$.patient', NULL, '$.visit', NULL, '$.identifiers', NULL)"


def erase_typed(store: Store, typed: str) -> int:
    """By a patient's number or pseudonym or, for a photograph with no patient, by its file's name or its id."""
    for patient in (patient_pseudonym(store, typed), typed):
        if (count := erase(store, patient)) is not None:
            return count
    typed = typed.strip()
    found = store.run(
        """SELECT id, patient, file FROM captures WHERE length(?1) >= 8 AND substr(id, 1, length(?1)) = lower(?1)
           OR ?1 != '' AND (file = ?1 OR substr(file, -length(?1) - 1) = '/' || ?1)""",
        typed,
    )
    if not (loose := [row for row in found if not row["patient"]]):
        if found:
            raise UserError(f"the photograph {typed!r} is filed under a patient: give their number to erase them")
        raise UserError(f"no patient {typed!r} is known here, and no photograph has that name or id")
    if len(shots := {_first_of(store, row["id"]) for row in loose}) > 1:
        raise UserError(f"{typed!r} fits several photographs. Give one's id: {', '.join(sorted(shots))}")
    return _erase(store, None, shots) or 0


def erase(store: Store, patient: str) -> int | None:
    """By pseudonym. Returns how many captures they had, or None if they are not known here."""
    return _erase(store, patient, ())


def obey(store: Store, order: Erase) -> bool:
    """False if the record was never here."""
    listed = json.dumps(order.ids)
    held = store.run("SELECT id, patient FROM captures WHERE id IN (SELECT value FROM json_each(?))", listed)
    owners = {row["id"]: row["patient"] for row in held}
    for lost in set(order.ids) - owners.keys():  # a grade may have come for what a restore had lost
        store.run("DELETE FROM reviews WHERE verdict = ?", lost)
    was_here = store.value("SELECT 1 FROM erased WHERE id IN (SELECT value FROM json_each(?))", listed)
    # A patient's photograph that has since been moved to another patient stays.
    photographs = [one for one, owner in owners.items() if not (order.patient and owner)]
    count = _erase(store, order.patient, photographs)
    for patient in filter(None, {owners[one] for one in photographs}):
        if not store.value("SELECT 1 FROM captures WHERE patient = ?", patient):
            erase(store, patient)
    return bool(count is not None or was_here or not order.ids)


def _erase(store: Store, patient: str | None, photographs: Collection[str]) -> int | None:
    with store.transaction():
        received = _received_files(store, patient) if patient else {}
        own = {capture for (capture,) in store.run(f"SELECT id FROM captures WHERE {_THEIRS}", patient)}
        captures = _with_kin(store, own | {*photographs, *filter(None, received.values())}, patient)
        visits = [visit for (visit,) in store.run("DELETE FROM visits WHERE patient = ? RETURNING id", patient)]
        ids = [*sorted(captures), *visits, *_drop_mistyped(store, captures)]
        for subject in ids:
            _forget(store, subject)
        for path in received:
            path.unlink(missing_ok=True)
        if patient:
            _unlink_moved(store, patient)
        store.run("DELETE FROM history WHERE patient = ?", patient)
        known = store.run("DELETE FROM patients WHERE id = ? RETURNING id", patient)
        for some in batched(ids, _IDS_IN_A_MESSAGE, strict=False):
            outbox.enqueue(store, Erased(ids=list(some)))
    clear_scratch(store.folder)
    store.run("PRAGMA wal_checkpoint(TRUNCATE)")  # the log holds the old pages
    return len(captures) if known or captures or received else None


def _received_files(store: Store, patient: str) -> dict[Path, str | None]:
    """Their DICOM files that are filed under nobody, being damaged or still unread, each with its capture if any."""
    filed = store.run("SELECT path, capture, patient FROM kept JOIN captures ON id = capture WHERE path GLOB 'inbox/*'")
    owners = {store.folder / path: (capture, owner) for path, capture, owner in filed}
    found = {}
    for path in store.inbox.iterdir():
        capture, owner = owners.get(path, (None, None))
        if not owner and patient in (patient_pseudonym(store, number) for number in _numbers_in(path)):
            found[path] = capture
    return found


def _numbers_in(path: Path) -> list[str]:
    """By the tag's bytes, since no parser reads every damaged file."""
    try:
        with path.open("rb") as file:
            head = file.read(_TAGS_WITHIN)
    except FileNotFoundError:
        return []
    values = (head[tag.end() : tag.end() + (tag[1] or tag[2])[0]] for tag in _PATIENT_ID.finditer(head))
    return [value.decode(code, "replace").strip("\0") for value in values for code in ("utf-8", "latin-1")]


def _first_of(store: Store, capture: str) -> str:
    """The same for a shot's twins, and for its unfinished first reading."""
    earlier = store.value(
        """SELECT coalesce(json_extract(verdict, '$.twin_of'), json_extract(verdict, '$.replaces'))
           FROM captures WHERE id = ?""",
        capture,
    )
    return _first_of(store, earlier) if earlier and earlier != capture else capture


def _with_kin(store: Store, own: set[str], patient: str | None) -> set[str]:
    """A twin, or an unfinished first reading, may have had no patient on it."""
    beside = store.run(
        """SELECT id FROM captures WHERE (patient = ? OR patient IS NULL)
           AND stem IN (SELECT stem FROM captures WHERE id IN (SELECT value FROM json_each(?)))""",
        *(patient, json.dumps(sorted(own))),
    )
    shots = {_first_of(store, capture) for capture in own}
    return own | {capture for (capture,) in beside if _first_of(store, capture) in shots}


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
    # If its visit stays, that is worked out again.
    store.run("UPDATE visits SET next_look = 0 WHERE id = (SELECT visit FROM captures WHERE id = ?)", subject)
    store.run("DELETE FROM captures WHERE id = ?", subject)
    store.run("DELETE FROM readings WHERE capture = ?", subject)
    store.run("DELETE FROM errands WHERE visit = ? AND request = ''", subject)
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
