"""Patients, and the history of what was done about each."""

from dataclasses import asdict, dataclass
from datetime import date
from typing import NamedTuple

from appliance.store.database import Store, searchable


@dataclass
class Patient:
    id: str  # the pseudonym
    number: str
    name: str | None = None
    telephone: str | None = None
    birth_year: int | None = None
    tagged_name: str | None = None
    birth_date: str | None = None
    issuer: str | None = None
    acuity_left: str | None = None
    acuity_right: str | None = None
    acuity_at: float | None = None

    def age(self, on: date) -> int | None:
        if self.birth_year:
            years = on.year - self.birth_year
        elif self.birth_date:
            born = date.fromisoformat(self.birth_date)
            years = on.year - born.year - ((on.month, on.day) < (born.month, born.day))
        else:
            return None
        return years if 0 <= years <= 130 else None


class Event(NamedTuple):
    made: float
    what: str
    detail: str | None
    remark: str | None


_SELECT = f"SELECT {', '.join(Patient.__dataclass_fields__)} FROM patients"


def patient_pseudonym(store: Store, number: str) -> str:
    return store.pseudonym("patient", number.strip().casefold())


def get(store: Store, patient: str | None) -> Patient | None:
    return next((Patient(*row) for row in store.run(f"{_SELECT} WHERE id = ?", patient)), None)


def by_number(store: Store, number: str) -> Patient:
    """Their record, or a new one that is not yet saved."""
    pseudonym = patient_pseudonym(store, number)
    return get(store, pseudonym) or Patient(pseudonym, number.strip())


def save(store: Store, patient: Patient) -> None:
    words = searchable(" ".join(filter(None, (patient.number, patient.name, patient.telephone))))
    store.put("patients", "id", asdict(patient) | {"words": words})


def find(store: Store, text: str, limit: int) -> list[Patient]:
    """Those whose number, name and telephone hold every word of `text`. That very number comes first."""
    words = searchable(text).split()[:8]
    exact = get(store, patient_pseudonym(store, text))
    rows = store.run(f"{_SELECT} WHERE {' AND '.join(['instr(words, ?)'] * len(words)) or 0} LIMIT ?", *words, limit)
    others = sorted((Patient(*row) for row in rows), key=lambda patient: (patient.name or "", patient.number))
    return [*filter(None, [exact]), *(patient for patient in others if patient != exact)]


def note(
    store: Store,
    what: str,
    patient: str | None,
    capture: str | None = None,
    detail: str | None = None,
    remark: str | None = None,
) -> None:
    store.run(
        "INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        *(store.clock.wall(), what, patient, capture, detail, remark or None),
    )


def hand_over_history(store: Store, wrong: str, right: str) -> None:
    store.run("UPDATE history SET patient = ? WHERE patient = ? AND capture IS NULL", right, wrong)


def history(store: Store, patient: str | None = None, capture: str | None = None) -> list[Event]:
    """Of a patient, or of one photograph. The latest comes first."""
    rows = store.run(
        "SELECT made, what, detail, remark FROM history WHERE patient = ? OR capture = ? ORDER BY n DESC LIMIT 200",
        patient,
        capture,
    )
    return [Event(*row) for row in rows]
